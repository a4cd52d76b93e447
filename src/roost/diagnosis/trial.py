"""Tries Slurm runners with a real run, which has one job of one step for each.

The run has a ROOST_HOME of its own inside the user's, so that it leaves no run behind, and a
mistake in a `health` script gets no node avoided.
"""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.config import Config
from roost.diagnosis.exchange import Exchange, Order
from roost.planning.runners import Runner
from roost.runs.command import freeze_jobs
from roost.runs.lifecycle import OwnedRun
from roost.runs.request import Grant, RunRequest
from roost.runs.start import start
from roost.slurm.commands import SlurmError, list_queue
from roost.store.avoided import AvoidList
from roost.store.files import remove_tree
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.view import JobView, RunView
from roost.worker.spec import attempt_marker

_JOB_MINUTES = 5  # A short job finds a gap in the queue sooner.
_CANCEL_SECONDS, _LINGER_SECONDS = 30, 5
_QUIET_SECONDS = 10  # A shorter wait is not worth a line.


class Trial(Struct):
    """One runner's job."""

    runner: Runner
    exchange: Exchange
    job: JobView | None = None
    waited_for: str = ""  # what held it when the doctor gave up
    was_silent: bool = False  # Slurm had started it by then, but its worker was not heard from.
    was_stuck: bool = False  # Its worker had started, but did not reach the step in time.


class _UnansweredError(Exception):
    """Slurm does not confirm that the run's jobs are cancelled."""


@contextmanager
def trial_home(home: Home) -> Iterator[Home]:
    """A temporary ROOST_HOME that avoids the same nodes as the user's."""
    own = replace(home, root=Path(tempfile.mkdtemp(dir=home.root, prefix=".doctor-")))
    try:
        for entry in AvoidList(home).read():
            AvoidList(own).add(entry)
        yield own
    finally:
        remove_tree(own.cache)
        remove_tree(own.root)


def run_trials(
    home: Home,
    config: Config,
    runners: Sequence[Runner],
    minutes: float,
    say: Callable[[str], None],
) -> list[Trial]:
    """Run the jobs to their ends. Each has `minutes` to start, and as many to reach its step."""
    trials = {
        f"runner-{number}": Trial(runner, Exchange(home.root / f"exchange-{number}"))
        for number, runner in enumerate(runners)
    }
    with ExitStack() as cleanup:
        marker = ""
        if scratch := home.scratch:
            marker = cleanup.enter_context(
                tempfile.NamedTemporaryFile(dir=scratch, prefix=".")
            ).name
        owned = _start(home, config, trials)
        cleanup.callback(remove_tree, Path(owned.record.scratch))
        with suppress(_UnansweredError):
            _TrialRun(owned, trials, marker, minutes, say).drive()
    return list(trials.values())


def _start(home: Home, config: Config, trials: dict[str, Trial]) -> OwnedRun:
    jobs, runners = {}, []
    for name, trial in trials.items():
        trial.exchange.create()
        steps = [trial.exchange.step()]
        jobs[name] = {"runs-on": name, "timeout-minutes": _JOB_MINUTES, "steps": steps}
        # The step needs Roost, which no image has.
        only_this = replace(trial.runner, labels=(name,), workflows=("*",), jobs=("*",), image="")
        runners.append(replace(only_this, container_gpus=None))
    frozen = freeze_jobs(home, str(home.root), "roost doctor", jobs, RunOptions())
    return start(
        home, replace(config, runner=tuple(runners)), RunRequest(frozen), lambda _: Grant()
    )


class _TrialRun:
    """Coordinates the run, talks to its steps, and gives up on the jobs that do not start."""

    def __init__(
        self,
        owned: OwnedRun,
        trials: dict[str, Trial],
        marker: str,
        minutes: float,
        say: Callable[[str], None],
    ) -> None:
        self._run = RunView(owned.lease.run, owned.record)
        self._coordinator = owned.coordinator(may_go_on_alone=False)
        self._trials, self._marker, self._say = trials, marker, say
        self._began, self._patience = time.monotonic(), 60 * minutes
        self._cancelled: dict[str, float] = {}  # when, by key; no key stands for the run
        self._said: set[str] = set()

    def drive(self) -> None:
        """Run to the end. A signal cancels the jobs, and then raises KeyboardInterrupt."""
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._interrupt) for number in heeded}
        try:
            self._coordinator.drive(self._attend)
            self._outwait_slurm()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            if "" in self._cancelled:
                raise KeyboardInterrupt
        self._attend()
        while any(trial.exchange.is_timing for trial in self._trials.values()):
            time.sleep(0.1)
            self._attend()

    def _outwait_slurm(self) -> None:
        """Wait for Slurm to see the jobs' ends. Until then they count against the user's limits."""
        names = {self._name(job) for job in self._run.jobs}
        give_up = time.monotonic() + _LINGER_SECONDS
        with suppress(SlurmError):
            while time.monotonic() < give_up:
                if all(entry.has_ended for entry in list_queue() if entry.name in names):
                    break
                time.sleep(0.5)
                self._attend()

    def _name(self, job: JobView) -> str:
        """That of its last attempt in Slurm's queue."""
        return attempt_marker(self._run.record.id, job.key, job.attempt_number)

    def _interrupt(self, *_: object) -> None:
        self._cancelled.setdefault("", time.monotonic())
        self._coordinator.interrupt("the doctor was interrupted", force=True)

    def _attend(self) -> None:
        self._run.refresh()
        for job in self._run.jobs:
            trial = self._trials[job.key.partition("/")[2]]
            trial.job = job
            if job.attempt and job.attempt.claim:
                order = Order(str(job.attempt.folder.spec), self._marker, trial.runner.image)
                trial.exchange.attend(order)
                if not (trial.exchange.has_begun or job.conclusion):
                    self._watch_start(trial, job, time.time() - job.attempt.claim.time)
            elif not job.conclusion:
                self._watch_pending(trial, job)
        going = [job for job in self._run.jobs if not job.conclusion]
        since = [self._cancelled.get(job.key) or self._cancelled.get("") for job in going]
        if since and all(at and time.monotonic() - at > _CANCEL_SECONDS for at in since):
            raise _UnansweredError

    def _watch_pending(self, trial: Trial, job: JobView) -> None:
        waited = time.monotonic() - self._began
        if waited > self._patience and job.key not in self._cancelled:
            trial.waited_for = job.reason or "Slurm has not started it"
            trial.was_silent = self._has_left_the_queue(job)
            self._give_up(job)
        elif waited > _QUIET_SECONDS and job.reason:
            self._tell(trial, job.reason)

    def _watch_start(self, trial: Trial, job: JobView, waited: float) -> None:
        if waited > self._patience and job.key not in self._cancelled:
            trial.was_stuck = True
            self._give_up(job)
        elif waited > _QUIET_SECONDS:
            self._tell(trial, "its job is still in the node's profile, setup or checks")

    def _give_up(self, job: JobView) -> None:
        self._cancelled[job.key] = time.monotonic()
        self._run.folder.ask_to_cancel("the doctor gave up", force=True, key=job.key)

    def _tell(self, trial: Trial, reason: str) -> None:
        if (line := f"Waiting for the runner {trial.runner.name}: {reason}") not in self._said:
            self._said.add(line)
            self._say(line)

    def _has_left_the_queue(self, job: JobView) -> bool:
        with suppress(SlurmError):
            states = {entry.state for entry in list_queue() if entry.name == self._name(job)}
            return bool(states & {"RUNNING", "FAILED"})
        return False
