"""One rule a module, named for the rule and listed in `roost.check.engine.catalog`.

Its docstring is what users read: a one-line summary, then an explanation in Markdown. It defines
`check(file)`, and sets `REPAIRS` if its findings can have edits for `--fix`.
"""
