"""`roost check`: the rules in `engine` are pure, and `driver` does their I/O."""
