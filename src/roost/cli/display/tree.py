"""Shows a run on a terminal as a tree of jobs that is redrawn in place."""

import time
from collections import Counter
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from roost.ansi import printable
from roost.cli.display.lines import without_marks
from roost.cli.display.style import COLOURS, SYMBOLS, duration
from roost.store.logs import last_lines
from roost.store.view import JobView, RunView

_REDRAW_SECONDS = 0.1
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class TreeDisplay:
    """Redraws the run's jobs, each running one with its step and last lines."""

    def __init__(self, stream: TextIO, run: RunView) -> None:
        self._run = run
        self._console = Console(file=stream)
        # No refresh thread: the coordinator forks, and so must have only one.
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._next_redraw = 0.0

    def update(self, jobs: list[JobView]) -> None:
        if time.monotonic() >= self._next_redraw:
            self._next_redraw = time.monotonic() + _REDRAW_SECONDS
            self._live.update(Group(*self._rows()), refresh=True)

    def close(self) -> None:
        self._live.stop()

    def _rows(self) -> list[Text]:
        jobs, height = self._run.jobs, self._console.height - 3
        running = sum(job.status == "running" for job in jobs)
        tail = max(0, min(6, (height - len(jobs)) // max(1, running) - 1))
        shown = jobs
        if len(jobs) + running > height:  # Too many to list: keep those that need watching.
            shown = [job for job in jobs if job.status in ("running", "failure")][: height // 2]
        rows = [row for job in shown for row in _job_rows(job, tail)]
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


def _job_rows(job: JobView, tail: int) -> list[Text]:
    spinner = _SPINNER[int(time.time() * 10) % len(_SPINNER)]
    symbol = spinner if job.status == "running" else SYMBOLS[job.status]
    detail = " ".join([duration(job.started, job.ended), job.reason.partition("\n")[0]])
    name, colour = printable(job.name), COLOURS[job.status]
    rows = [Text.assemble((symbol, colour), f" {name} ", (printable(detail), "dim"))]
    for step in job.steps if job.attempt and job.status == "running" else ():
        if step.ended is None and job.attempt:
            took = duration(step.started, None)
            rows.append(Text.assemble(f"  └ {printable(step.name)} ", (took, "dim")))
            for line in last_lines(job.attempt.folder.log(step.number), tail) if tail else ():
                text = without_marks(f"{line}\n".encode()).decode().rstrip()
                rows.append(Text(f"      {printable(text).expandtabs()}", "dim"))
    return rows
