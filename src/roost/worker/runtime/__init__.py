"""What every step of a job works with: its contexts, its variables and its process."""
