"""Brings a run that goes on through Slurm alone up to date, before it is shown.

Its journal is behind if a job has ended and the follow-up has not run: that is still queued, or was
cancelled too.
"""

from collections.abc import Iterable

from roost.backends.slurm.follow_up import has_started
from roost.runs.turns import take_turn_aside
from roost.slurm.cluster import Cluster
from roost.slurm.commands import SlurmError, list_queue
from roost.store.home import Home
from roost.store.view import JournalView
from roost.worker.spec import attempt_marker


def catch_up(home: Home, runs: Iterable[JournalView]) -> None:
    """Take a turn at each of these unattended runs that needs one. Slurm is asked once."""
    try:
        live = {entry.id: entry.name for entry in list_queue() if not entry.has_ended}
        behind = [run for run in runs if _is_behind(run, live)]
        cluster = Cluster().name if behind else ""
    except SlurmError:
        return
    for run in behind:
        seen = run.follow_up
        # It may have moved on since the list was made, or be on a cluster that shares ROOST_HOME.
        if not (run.is_unattended and seen and seen is run.follow_up and seen.cluster == cluster):
            continue
        has_jobs = any(name.startswith(f"roost-{run.folder.id}-") for name in live.values())
        if not (has_jobs or has_started(run.folder, seen.job)):
            run.folder.ask_to_cancel("its jobs were cancelled in Slurm", force=True)
        take_turn_aside(home, run.folder)
        run.refresh()


def _is_behind(run: JournalView, live: dict[str, str]) -> bool:
    launched = (job for job in run.jobs if job.attempts and not job.conclusion)
    names = {attempt_marker(run.folder.id, job.key, len(job.attempts)) for job in launched}
    return not (run.follow_up and run.follow_up.job in live and names <= set(live.values()))
