"""Backends start, watch and signal workers, and do nothing else."""
