"""Shows a run on a terminal as a tree of jobs that is redrawn in place."""

import os
import signal
import time
from collections import Counter
from typing import TextIO

from rich.console import Console, Group
from rich.text import Text

from roost.ansi import printable
from roost.cli.display.style import COLOURS, SYMBOLS, duration
from roost.store.logs import last_shown_lines
from roost.store.view import JobView, RunView

_REDRAW_SECONDS = 0.1
_MOST_NOTES = 2
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class TreeDisplay:
    """Redraws the run's jobs, each running one with its step and last lines."""

    def __init__(self, stream: TextIO, run: RunView) -> None:
        self._run = run
        self._console = Console(file=stream)
        self._stream = stream
        self._next_redraw = 0.0
        self._drawn = 0  # the lines above the cursor that are the tree's
        # While this process was stopped, the shell wrote below the tree.
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "_drawn", 0))

    def update(self, jobs: list[JobView]) -> None:
        if time.monotonic() >= self._next_redraw:
            self._next_redraw = time.monotonic() + _REDRAW_SECONDS
            with self._console.capture() as frame:
                self._console.print(Group(*self._rows()))
            self._draw(frame.get())

    def close(self) -> None:
        self._draw("")

    def _draw(self, frame: str) -> None:
        if _is_in_background(self._stream):
            self._drawn = 0
            return
        erase = f"\r\x1b[{self._drawn}A\x1b[J" if self._drawn else ""
        self._drawn = frame.count("\n")
        self._stream.write(erase + frame)
        self._stream.flush()

    def _rows(self) -> list[Text]:
        jobs, height = self._run.jobs, self._console.height - 3
        running = sum(job.status == "running" for job in jobs)
        tail = max(0, min(6, (height - len(jobs)) // max(1, running) - 1))
        shown = jobs
        if len(jobs) + running > height:  # Too many to list: keep those that need watching.
            watched = (j for j in jobs if j.status in ("running", "failure") or j.awaited_review)
            shown = list(watched)[: height // 2]
        rows = [row for job in shown for row in _job_rows(job, tail, self._console)]
        counts = ", ".join(f"{n} {s}" for s, n in Counter(job.status for job in jobs).items())
        hint = (
            "stopping; Ctrl-C again to kill"
            if self._run.cancelling
            else "roost logs -f has all output"
        )
        footer = f"{counts} · {duration(self._run.record.created, None)} · {hint}"
        rows = [*rows[:height], Text(footer, "dim")]
        for row in rows:
            row.no_wrap, row.overflow = True, "ellipsis"
        return rows


def _is_in_background(terminal: TextIO) -> bool:
    try:
        return os.tcgetpgrp(terminal.fileno()) != os.getpgrp()
    except OSError:  # It is not this process's controlling terminal.
        return False


def _job_rows(job: JobView, tail: int, console: Console) -> list[Text]:
    spinner = _SPINNER[int(time.time() * 10) % len(_SPINNER)]
    symbol = spinner if job.status == "running" else SYMBOLS[job.status]
    # A review is for the reader to act on, so none of its reason may be cut off.
    reason, notes = ("", [job.reason]) if job.awaited_review else (job.reason, job.notes)
    detail = " ".join([duration(job.started, job.ended), reason.partition("\n")[0]])
    name, colour = printable(job.name), COLOURS[job.status]
    rows = [Text.assemble((symbol, colour), f" {name} ", (printable(detail), "dim"))]
    for note in notes[-_MOST_NOTES:] if not job.conclusion else ():
        lines = Text(printable(note), "yellow").wrap(console, max(console.width - 4, 1))
        rows += [Text("    ") + line for line in lines]
    for step in job.steps if job.attempt and job.status == "running" else ():
        if step.ended is None and job.attempt:
            took = duration(step.started, None)
            rows.append(Text.assemble(f"  └ {printable(step.name)} ", (took, "dim")))
            for line in last_shown_lines(job.attempt.folder.log(step.number), tail) if tail else ():
                rows.append(Text(f"      {printable(line.rstrip()).expandtabs()}", "dim"))
    return rows
