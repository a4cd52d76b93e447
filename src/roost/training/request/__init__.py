"""What the user asked `roost train` for: the program, and its settings."""
