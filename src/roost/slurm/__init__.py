"""Slurm's commands. No other package runs one."""
