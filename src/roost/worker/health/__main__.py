"""One node's check as a program, which is how srun starts it on each of a job's nodes."""

from roost.worker.health.cluster import answer

if __name__ == "__main__":
    answer()
