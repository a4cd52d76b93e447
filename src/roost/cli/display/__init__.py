"""How runs look on a terminal and in a pipe."""
