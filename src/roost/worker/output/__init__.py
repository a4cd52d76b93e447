"""The way from a process's output to the stored log."""
