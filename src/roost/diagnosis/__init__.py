"""What `roost doctor` and `roost init` find out about a machine and its cluster."""
