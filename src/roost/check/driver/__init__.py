"""The I/O around the rules: finding files, running shellcheck, repairing and remembering."""
