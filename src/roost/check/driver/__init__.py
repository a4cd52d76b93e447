"""The I/O environment the rules: finding files, running shellcheck, repairing and caching."""
