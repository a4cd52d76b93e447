"""Whether a run has anything at work, for a process that does not coordinate it."""

from roost.store.run_folder import RunFolder
from roost.store.view import is_active


def is_at_work(run: RunFolder) -> bool:
    """Whether the run has a coordinator, or a job on any machine or in Slurm's queue."""
    return is_active(run)
