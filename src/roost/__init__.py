"""Check and run GitHub Actions workflows on a laptop, a GPU server or a Slurm cluster."""

__version__ = "0.1.0"
