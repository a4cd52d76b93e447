"""Keeps a run whose coordinator is dead or suspended from holding up a concurrency group."""

import time
from collections.abc import Callable
from contextlib import suppress

from roost.admission.groups import Group, is_for, run_of
from roost.backends.activity import is_at_work, jobs_at_work
from roost.errors import RoostError
from roost.store import lease
from roost.store.home import Home
from roost.store.run_folder import RunFolder
from roost.store.view import JournalView

_LOOK_SECONDS, _SLURM_LOOK_SECONDS = 0.5, 10.0
# Ctrl-Z and then `bg` should not cost a run its place.
_PATIENCE_SECONDS = 2 * lease.HEARTBEAT_SECONDS


def keys_above(key: str) -> list[str]:
    """The keys of the workflows and calling jobs that a job or workflow belongs to."""
    ends = (end for at, character in enumerate(key) if character == "/" for end in (at, at + 1))
    return [key[:end] for end in ends if end < len(key)]


def displacement(group: Group, run_id: str) -> str:
    return f'run {run_id} took its place in the concurrency group "{group.name}"'


class AbsentRuns:
    """Acts for other runs' coordinators. `revive` gives a run a new one."""

    def __init__(self, home: Home, revive: Callable[[RunFolder], None]) -> None:
        self._home, self._revive = home, revive
        self._next_look: dict[str, float] = {}

    def clear_away(self, group: Group, ticket: str) -> bool:
        """Remove another run's ticket, if it has no coordinator and no job at work. True if so.

        A displaced run needs a coordinator to cancel it, so that is resumed or replaced.
        """
        if time.monotonic() < self._next_look.get(ticket, 0):
            return False
        self._next_look[ticket] = time.monotonic() + _LOOK_SECONDS
        with suppress(RoostError, FileNotFoundError):  # The run was pruned, or is damaged.
            if self._is_in_use(group, ticket):
                return False
        group.remove(ticket)
        return True

    def call_next(self, group: Group, own_run: str) -> None:
        """Tell the run that now holds the group, if that goes on through Slurm alone."""
        for ticket in group.tickets()[:1]:
            run = self._home.run(run_of(ticket))
            with suppress(RoostError, FileNotFoundError):
                if run.id != own_run and not lease.has_coordinator(run):
                    self._rouse_if_unattended(JournalView.read(run))

    def _rouse_if_unattended(self, view: JournalView) -> bool:
        if goes_on := view.is_unattended and is_at_work(view.folder):
            self._revive(view.folder)
        return goes_on

    def _is_in_use(self, group: Group, ticket: str) -> bool:
        run, displacer = self._home.run(run_of(ticket)), group.displacer(ticket)
        if _is_present(run, displacer):
            return True
        view = JournalView.read(run)
        keys = {key for job in view.by_key for key in (job, *keys_above(job))}
        key = next((key for key in keys if is_for(ticket, key)), None)
        if key is None or view.conclusion:
            return False
        under = {job for job in view.jobs if key in (job.key, *keys_above(job.key))}
        at_work = under.intersection(jobs_at_work(view))
        if _is_present(run, displacer):  # It came back while Slurm was being asked.
            return True
        if not at_work and self._rouse_if_unattended(view):
            self._next_look[ticket] = time.monotonic() + _SLURM_LOOK_SECONDS
            return True
        unfinished = {job for job in view.jobs if not job.is_over}
        if displacer and at_work:
            self._rouse(run)
        elif displacer and unfinished & under:
            run.ask_to_cancel(displacement(group, displacer), key=key)
            group.remove(ticket)  # First, or its always() jobs might start beside the new holder.
            if unfinished <= under:  # So it only has to end. Other work waits for `roost attach`.
                self._rouse(run)
        if any(job.runner and job.runner.backend == "slurm" for job in at_work):
            self._next_look[ticket] = time.monotonic() + _SLURM_LOOK_SECONDS
        return bool(at_work)

    def _rouse(self, run: RunFolder) -> None:
        if lease.has_coordinator(run):
            lease.wake_coordinator(run)
        else:
            self._revive(run)


def _is_present(run: RunFolder, displacer: str) -> bool:
    """Whether the run's coordinator is at work, or is suspended and still waited for."""
    if not (coordinator := lease.coordinator_of(run)):
        return False
    is_waited_for = not displacer and lease.seconds_silent(run) < _PATIENCE_SECONDS
    return is_waited_for or not lease.is_suspended(coordinator)
