"""Cancels a run, whether its coordinator is at work, suspended, stuck or dead."""

import signal
import time
from collections.abc import Callable

from roost.config import Config
from roost.errors import RoostError
from roost.runs.failures import read_spec
from roost.runs.lifecycle import secrets_after_run, take_over
from roost.store.holds import Hold, Holds
from roost.store.home import Home
from roost.store.lease import SILENCE_SECONDS, coordinator_of, seconds_silent, wake_coordinator
from roost.store.view import RunView
from roost.user import login_name
from roost.worker.clearing import clear_held_containers

_SECONDS_TO_ANSWER = 10
_FOR_HOLD_SECONDS = 300  # Its keeper may have a container's files to save.
_MOST_TAKEOVERS = 3  # A coordinator that dies at once, as on a full disk, would do so again.


class Cancellation:
    """A request to cancel a run. Making one asks; `wait` sees it through."""

    def __init__(self, home: Home, config: Config, run: RunView, force: bool) -> None:
        self._home, self._config, self._run, self._force = home, config, run, force
        self._takeovers = 0
        run.folder.ask_to_cancel("the run was cancelled", force, by=login_name())
        self._asked = time.monotonic()
        self._rouse()

    def wait(self, say: Callable[[str], None]) -> None:
        """Wait until the run has ended, or no coordinator will stay."""
        said = False
        while self._is_coordinated() or self._rouse():
            time.sleep(0.1)
            self._run.refresh()
            wake_coordinator(self._run.folder)
            is_late = time.monotonic() - self._asked > _SECONDS_TO_ANSWER
            if is_late and not said and seconds_silent(self._run.folder) > _SECONDS_TO_ANSWER:
                say(self._deal_with_silence())
                said = True

    def _is_coordinated(self) -> bool:
        return not (self._run.lacks_coordinator or self._run.conclusion)

    def _rouse(self) -> bool:
        """Resume the coordinator, or replace a dead one. True if the run then has one."""
        wake_coordinator(self._run.folder)
        if self._run.lacks_coordinator and self._takeovers < _MOST_TAKEOVERS:
            self._takeovers += 1
            if owned := take_over(self._home, self._config, self._run.folder, None):
                owned.detach()
        return self._is_coordinated()

    def _deal_with_silence(self) -> str:
        """Kill a stuck coordinator, if the user allowed that. Returns what to tell them."""
        if not (process := coordinator_of(self._run.folder)):
            return "Its coordinator has died; a new one takes over."
        silent = f"Its coordinator, process {process.pid} on {process.host}, does not answer"
        if process.is_alive() is None:
            return f"{silent}; a new one takes over after {SILENCE_SECONDS} s of silence."
        if not self._force:
            return f"{silent}; --force would kill it and take over."
        process.signal(signal.SIGKILL)
        return f"{silent}; it is killed, and a new one takes over."


def end_holds(home: Home, run: RunView, waits: bool) -> list[Hold]:
    """End the holds of the run, of those that it resumes and of those that resume it."""
    holds = Holds(home)
    found = holds.of_runs([run.record.id, *run.record.resumes])
    ended = [hold for hold in found if holds.end(hold)]
    for hold in ended if waits else ():
        if not holds.wait_for_end(hold, _FOR_HOLD_SECONDS):
            raise RoostError(f"the keeper of its hold, on {hold.claim.node}, has yet to let go")
    return ended


def clear_killed_holds(config: Config, run: RunView) -> None:
    """Remove the containers of the run's holds whose keepers were killed on this host."""
    for attempt in filter(None, (job.attempt for job in run.jobs)):
        is_dead = attempt.claim and attempt.claim.keeper.is_alive() is False
        if is_dead and attempt.folder.can_be_resumed:
            spec = read_spec(attempt.folder)
            clear_held_containers(spec, secrets_after_run(spec, {}, config))
