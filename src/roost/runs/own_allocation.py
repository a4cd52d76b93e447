"""Requeues the user's own batch job, after a `roost train` in it that should go on."""

import os
import signal

from roost.slurm import allocation, commands
from roost.store.view import RunView


def requeue_if_due(run: RunView, limit: int, was_asked: bool) -> str:
    """Requeue after a stop, a bad node or a lost one. Returns what to tell the user."""
    attempts = [job.attempt for job in run.jobs if job.attempt and job.status != "success"]
    bad = sorted({fault.node for attempt in attempts for fault in attempt.faults})
    is_the_sites = bad or any(not attempt.end or attempt.end.disrupted for attempt in attempts)
    if not (was_asked or (limit and is_the_sites and not run.cancelling)):
        return ""
    # Slurm ends the job as it requeues it, and only then lets its nodes be changed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    told = allocation.requeue(os.environ, limit)
    if not (bad and "is requeued" in told):
        return told
    job = os.environ["SLURM_JOB_ID"]
    try:
        commands.exclude_also(job, bad)
    except commands.SlurmError as error:
        return f"{told}, but may get {', '.join(bad)} again: {error}"
    return f"{told}, without {', '.join(bad)}"
