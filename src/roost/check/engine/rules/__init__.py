"""One rule a file. Each defines `RULE`, and is listed in `roost.checks.catalog`."""
