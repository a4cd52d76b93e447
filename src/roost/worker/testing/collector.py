"""Decides when to look for a job's test results.

A look follows each step, since a later one may remove a report. The files that a checkout, a cache
or a download brings are only noted, so that they never count.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.testing.finder import Finder

if TYPE_CHECKING:
    from roost.worker.testing.step_reader import StepReader

MAX_OUTPUT_BYTES = 32 * 1024**2  # of a step, from its end, that are searched for pytest's
_WALKS_SHARE = 0.02  # of the time of steps that show no sign of tests
_SHORTEST_TIMED_WALK = 0.01  # A quicker one follows every step.
_SIGN_OF_TESTS = r"test|[jx]unit|\.xml|\b(?:tox|nox|make|mvnw?|gradlew?|jest)\b"


class Collector:
    """Watches one attempt's steps. Those in the background use it from their own threads."""

    def __init__(self, job: JobContext) -> None:
        self._job = job
        self._finder = Finder(job)
        self._lock = Lock()
        self._running = 0
        self._has_foreign_files = job.spec.takes_over is not None
        self._unsearched: StepProcess | None = None  # the last step, if no walk has followed it
        self._next_walk = 0.0

    @cached_property
    def _reader(self) -> "StepReader":
        from roost.worker.testing.step_reader import StepReader

        return StepReader(self._job, self._finder)

    @contextmanager
    def bringing_files(self) -> Iterator[None]:
        """Surrounds a step whose files come from elsewhere."""
        self._catch_up()
        try:
            yield
        finally:
            self._has_foreign_files = True

    @contextmanager
    def watching(self, process: StepProcess, key: tuple[str, ...], command: str) -> Iterator[None]:
        """Surrounds a step that may run tests. `command` is its script, or its inputs."""
        if self._job.spec.mode.inherits_environment:  # It runs in the user's own folder.
            yield
            return
        log, start = self._job.spec.record_folder.log(process.log.number), 0
        with suppress(OSError):
            start = log.stat().st_size  # The steps of a composite action share a log.
        with self._lock:
            self._running += 1
            self._note_foreign_files()
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                self._note_foreign_files()
                output = _pytests_output(log, start)
                is_due = output or time.monotonic() >= self._next_walk
                if is_due or process.exit_code or re.search(_SIGN_OF_TESTS, command.lower()):
                    self._look(process, "/".join(key), command, output)
                else:
                    self._unsearched = process

    def finish(self) -> None:
        """Takes the last look. A preparation also hands on which trees it has checked out."""
        self._catch_up()
        spec = self._job.spec
        if spec.logged_before or (spec.is_preparation and self._job.trees):
            self._reader.hand_on()

    def _catch_up(self) -> None:
        with self._lock:
            if self._unsearched:
                self._look(self._unsearched, "", "", b"")

    def _note_foreign_files(self) -> None:
        if self._has_foreign_files:
            self._has_foreign_files = False
            self._finder.new_files()

    def _look(self, process: StepProcess, step: str, command: str, output: bytes) -> None:
        began, self._unsearched = time.monotonic(), None
        files = self._finder.new_files(self._finder.named_by(process, command, output))
        if (took := time.monotonic() - began) > _SHORTEST_TIMED_WALK:
            self._next_walk = began + took / _WALKS_SHARE
        if files or output:
            self._reader.read(process, step, files, output, is_alone=not self._running)


def _pytests_output(log: Path, start: int) -> bytes:
    """What a step has printed, if pytest may have had a part in it."""
    with suppress(OSError), open(log, "rb") as file:
        file.seek(max(start, log.stat().st_size - MAX_OUTPUT_BYTES))
        output = file.read()
        has_banner = b"= test session starts" in output or b"short test summary info" in output
        if has_banner or (b" passed" in output and re.search(rb" in \d+\.\d+s", output)):
            return output
    return b""
