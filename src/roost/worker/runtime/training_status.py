"""What `roost train` tells its worker, and what that makes of its step's exit code.

It exits with 1 whenever it has not finished, but a stop that a requeue follows is no failure, and
a lost node is not the program's.
"""

import re
import signal
from contextlib import suppress
from typing import Protocol

from msgspec import Struct

from roost.errors import RoostError
from roost.store.attempts import attempts_before, spent_by
from roost.worker.output.recorder import StepLog
from roost.worker.spec import JobSpec

_FATAL = {128 + number: number for number in (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS)}


class Health(Protocol):
    """What a training needs of the checks of its job's nodes."""

    def before_restart(self) -> str:
        """Check the nodes while the step waits. Return the first fault, or nothing."""

    def blame(self, name: str, reason: str, is_doubtful: bool) -> None:
        """Note a node that failed the training's own check, which other nodes passed."""


class RequeuedError(RoostError):
    """The step has stopped as planned, and its job will run again."""


class TrainingError(RoostError):
    """Why a training did not finish, in words that serve as its job's reason too."""

    def __init__(self, reason: str, is_disruption: bool = False) -> None:
        super().__init__(reason)
        self.is_disruption = is_disruption


class TrainingStatus(Struct):
    """Follows the training of one step's process, if that runs any."""

    spec: JobSpec
    log: StepLog
    health: Health
    _status: str = ""  # "running", or how it ended
    _error: RoostError | None = None

    def begin(self, limit: int) -> None:
        self._status, self._error = "running", None
        if limit and self.spec.trusted:
            self.log.allow_requeues(limit)

    def end(self, status: str, reason: str) -> None:
        self._status = status
        if status == "disrupted" and self.spec.trusted:
            self._error = TrainingError(reason, is_disruption=True)
        elif status == "requeued" and self.spec.mode.inherits_environment:
            self._error = RequeuedError(reason)  # with the user's own allocation

    @property
    def has_finished(self) -> bool:
        return self._status == "success"

    def ask_for_requeue(self, limit: int, reason: str) -> None:
        if not (spec := self.spec).trusted:
            raise RoostError("a fork's job may not be requeued")
        self.log.ask_for_requeue(limit, reason)
        used = spent_by(attempts_before(spec.run, spec.key, spec.attempt), spec.retries).requeues
        if used < limit:
            self._error = RequeuedError(reason)
        else:
            self._error = TrainingError(f"{reason}, and has used up --requeue {limit}")

    def check_nodes(self, request: str) -> None:
        """Answers in the run's file of that name, if the training still waits for that."""
        if not re.fullmatch(r"check-[0-9a-f]{16}", request):
            raise RoostError("it needs the name of a request")
        with suppress(FileNotFoundError), open(self.spec.run.path / request, "r+b", 0) as answer:
            answer.write(b"checking\n")
            answer.write(b"bad\n" if self.health.before_restart() else b"good\n")

    def error_for(self, exit_code: int) -> RoostError | None:
        """What stands in place of the exit code, which is not 0."""
        is_whole_step = self.spec.mode.inherits_environment
        was_at_work = self._status == "running" or (
            is_whole_step and self._status in ("", "success")
        )
        if exit_code in _FATAL and was_at_work and not self._error and self.spec.trusted:
            return TrainingError(f"roost train was killed by {_FATAL[exit_code].name}", True)
        has_explained = is_whole_step and exit_code == 1 and self._status not in ("", "running")
        return self._error or (RoostError("") if has_explained else None)
