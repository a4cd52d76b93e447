"""The backend that runs each job as a Slurm batch job."""
