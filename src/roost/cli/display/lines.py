"""Shows a run as plain lines, each behind its job's name."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from msgspec import Struct

from roost.ansi import printable
from roost.cli.display.style import SYMBOLS, duration, is_terminal
from roost.store.events import SET_UP
from roost.store.line_times import labelled_parts, time_label
from roost.store.logs import LogFollower, without_marks
from roost.store.view import AttemptView, JobView, StepView

_UPDATE = re.compile(rb"\r(?=[^\r\n])")  # of a progress bar


def with_times(follower: LogFollower, blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The follower's blocks, split into runs of lines, each after the label of its time."""
    for block in blocks:
        yield from labelled_parts(follower.path, follower.offset - len(block), block)


def after_each_line_break(block: bytes, prefix: bytes) -> bytes:
    """The block with `prefix` before each line but the first, and before each update of a bar."""
    if b"\r" in block:
        block = _UPDATE.sub(lambda _: b"\r" + prefix, block)
    return block[:-1].replace(b"\n", b"\n" + prefix) + block[-1:]


class _Progress(Struct):
    attempts_done: int = 0
    steps_begun: int = 0
    open_steps: list[tuple[StepView, LogFollower]] = []
    waiting_for: str = ""
    notes: set[str] = set()  # those that have been shown
    concluded: bool = False


def _new_notes(job: JobView, attempt: AttemptView, progress: _Progress) -> list[str]:
    """The notes to show before an attempt's output: why it was made, and at the last the rest."""
    notes = job.notes if attempt is job.attempt else [attempt.note]
    new = [note for note in notes if note and note not in progress.notes]
    progress.notes.update(new)
    return new


class LineDisplay:
    """Prints what is new of each job. With `bare`, it prints no names or headings.

    With `wait`, it holds a job's output back at bytes that have yet to arrive. `is_command` says
    that the run is a `roost train`, which has no steps to tell apart, and one job unless it sweeps.
    With `timestamps`, each line of a log, each heading and each result starts with its time.
    """

    def __init__(
        self,
        stream: TextIO,
        bare: bool = False,
        wait: bool = True,
        is_command: bool = False,
        timestamps: bool = False,
    ) -> None:
        stream.flush()
        self._output, self._can_erase = stream.buffer, is_terminal(stream)
        self._bare, self._wait, self._is_command = bare, wait, is_command
        self._timestamps = timestamps
        self._progress: dict[str, _Progress] = {}
        self._unfinished_line: bytes | None = None  # its prefix

    def update(self, jobs: list[JobView]) -> None:
        for job in jobs:
            progress = self._progress.setdefault(job.key, _Progress())
            if not (progress.concluded or job.children):
                self._show_job(job, progress)

    def close(self) -> None:
        self._write(b"\n" if self._unfinished_line is not None else b"")

    def _show_job(self, job: JobView, progress: _Progress) -> None:
        is_alone = self._bare or (self._is_command and not job.listing.matrix)
        prefix = b"" if is_alone else f"[{printable(job.name)}] ".encode(errors="replace")
        if job.status == "queued" and job.waiting_for not in ("", progress.waiting_for):
            progress.waiting_for = job.waiting_for
            self._say(prefix, f"{SYMBOLS['queued']} {job.waiting_for}")
        for attempt in job.attempts[progress.attempts_done :]:
            for note in _new_notes(job, attempt, progress):
                self._say(prefix, f"! {note}")
            self._show_steps(prefix, attempt, progress)
            if attempt is not job.attempt:
                progress.attempts_done, progress.steps_begun = progress.attempts_done + 1, 0
        if job.conclusion:
            progress.concluded = True
            took = f" in {duration(job.started, job.ended)}" if job.started else ""
            if not self._bare:
                self._say(prefix, f"{SYMBOLS[job.status]} {job.status}{took}", job.ended)

    def _show_steps(self, prefix: bytes, attempt: AttemptView, progress: _Progress) -> None:
        progress.open_steps = [pair for pair in progress.open_steps if self._drain(prefix, *pair)]
        for step in list(attempt.steps.values())[progress.steps_begun :]:
            progress.steps_begun += 1
            if step.number != SET_UP and not (self._bare or self._is_command):
                skipped = step.status == "skipped"
                heading = f"- {step.name} (skipped)" if skipped else f"▶ {step.name}"
                heading = f"- {step.name} (reused)" if step.reused else heading
                self._say(prefix, heading, step.started)
            follower = LogFollower(attempt.folder.log(step.number))
            if self._drain(prefix, step, follower):
                progress.open_steps.append((step, follower))

    def _drain(self, prefix: bytes, step: StepView, follower: LogFollower) -> bool:
        """Print what the step has written. True if it may write more."""
        is_whole = self._wait and step.ended is not None
        blocks = follower.rest() if is_whole else follower.blocks(self._wait)
        parts = with_times(follower, blocks) if self._timestamps else ((b"", b) for b in blocks)
        for label, lines in parts:
            self._emit(prefix, without_marks(lines), label=label)
        return step.ended is None

    def _say(self, prefix: bytes, text: str, at: float | None = None) -> None:
        label = time_label(int(at * 1000)) if at and self._timestamps else b""
        line = printable(text).encode(errors="replace") + b"\n"
        self._emit(prefix, line, own_line=True, label=label)

    def _emit(
        self, prefix: bytes, block: bytes, own_line: bool = False, label: bytes = b""
    ) -> None:
        if not block:
            return
        continues = self._unfinished_line == prefix and not own_line
        line_break = b"" if self._unfinished_line is None else b"\n"
        start = b"" if continues else line_break + label + prefix
        self._unfinished_line = None if block.endswith(b"\n") else prefix
        if self._can_erase:  # An update may be shorter than the one that it covers.
            block = _UPDATE.sub(b"\r\x1b[K", block)
        self._write(start + after_each_line_break(block, label + prefix))

    def _write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()
