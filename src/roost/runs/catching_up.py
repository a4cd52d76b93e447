"""Brings a run that goes on through Slurm alone up to date, before it is shown.

Its journal is behind if a job has ended and the follow-up has not run: that is still queued, or was
cancelled too.
"""

from collections.abc import Iterable

from roost.backends.slurm.follow_up import has_started
from roost.runs.turns import has_requests, take_turn_aside
from roost.slurm.cluster import Cluster
from roost.slurm.commands import QueueEntry, SlurmError, list_queue, recorded_state
from roost.store.home import Home
from roost.store.journal import FollowUpChanged
from roost.store.view import JournalView
from roost.worker.spec import attempt_marker


def catch_up(home: Home, runs: Iterable[JournalView]) -> None:
    """Take a turn at each of these unattended runs that needs one. Slurm is asked once."""
    try:
        entries = list_queue()
        live = {entry.id: entry.name for entry in entries if not entry.has_ended}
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
        if not has_jobs and _was_cancelled(run, seen, entries):
            run.folder.ask_to_cancel("its jobs were cancelled in Slurm", force=True)
        take_turn_aside(home, run.folder)
        run.refresh()


def _is_behind(run: JournalView, live: dict[str, str]) -> bool:
    if has_requests(run.folder):
        return True
    launched = (job for job in run.jobs if job.attempts and not job.conclusion)
    names = {attempt_marker(run.folder.id, job.key, job.attempt_number) for job in launched}
    follow_up = run.follow_up.job if run.follow_up else ""
    return not (names <= set(live.values()) and (follow_up in live if follow_up else names))


def _was_cancelled(run: JournalView, seen: FollowUpChanged, entries: list[QueueEntry]) -> bool:
    """Whether a job that would have taken the run over has left Slurm's queue without running.

    One that Slurm remembers otherwise may have failed to start, as on a full disk.
    """
    unrun = [seen.job] if seen.job and not has_started(run.folder, seen.job) else []
    for booking in seen.bookings.values():
        if not run.folder.attempt(booking.key, booking.attempt).worker_output.exists():
            unrun.append(booking.id)
    states = {entry.id: entry.state for entry in entries}
    return any((states.get(id) or recorded_state(id)) in ("", "CANCELLED") for id in unrun)
