"""Shows a run while it goes, and turns its end into an exit code."""

import argparse
import signal
import sys
import time
from contextlib import closing, suppress
from types import FrameType
from typing import TYPE_CHECKING, Protocol, TextIO

from roost.cli.arguments import print_json
from roost.cli.display.lines import LineDisplay
from roost.cli.display.style import Pen, is_terminal
from roost.cli.display.summary import heading, nothing_ran, print_summary
from roost.errors import INTERRUPTED
from roost.storage.pruning import prune_to_budget
from roost.store.report import run_report
from roost.store.view import JobView, RunView

if TYPE_CHECKING:
    from roost.runs.lifecycle import OwnedRun

_FOLLOW_SECONDS = 0.1


class Display(Protocol):
    """A way to show a run while it goes."""

    def update(self, jobs: list[JobView]) -> None:
        """Show what is new. `jobs` are those that may have changed."""

    def close(self) -> None:
        """Leave the stream ready for other output."""


def messages_stream(args: argparse.Namespace) -> TextIO:
    """Where messages go. With --json, standard output holds the JSON alone."""
    return sys.stderr if args.json else sys.stdout


def open_display(args: argparse.Namespace, run: RunView) -> Display:
    stream = messages_stream(args)
    if args.verbose or not is_terminal(stream):
        return LineDisplay(stream)
    from roost.cli.display.tree import TreeDisplay

    return TreeDisplay(stream, run)


def watch(owned: "OwnedRun", args: argparse.Namespace) -> int:
    """Coordinate the run here and show it, or with --detach hand it on. Returns the exit code."""
    run, pen = RunView(owned.lease.run, owned.record), Pen(messages_stream(args))
    with suppress(BrokenPipeError):
        pen.line(pen.paint(heading(run.record), "bold"))
        messages_stream(args).flush()
    if args.detach and owned.loaded.workflows:
        owned.detach()
        pen.line(f"It goes on in the background. Follow it with: roost attach {run.record.id}")
        if args.json:
            print_json(run_report(run))
        return 0
    interrupted = coordinate(owned, run, open_display(args, run))
    code = report(run, args)
    prune_to_budget(owned.home, owned.config.storage, Pen(sys.stderr).line)
    return INTERRUPTED if interrupted else code


def coordinate(owned: "OwnedRun", run: RunView, display: Display) -> bool:
    """Drive the run to its end. True if a signal cancelled it; a second signal kills it."""
    coordinator = owned.coordinator()
    received: list[int] = []

    def on_signal(number: int, _: FrameType | None) -> None:
        coordinator.interrupt("the run was interrupted", force=bool(received))
        received.append(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, on_signal)
    with closing(display):
        coordinator.drive(lambda: display.update(run.refresh()))
        display.update(run.refresh())
    return bool(received)


def follow(run: RunView, display: Display, only: str | None = None) -> None:
    """Show another process's run, until it ends or loses its coordinator."""
    with closing(display):
        while True:
            status = run.status
            run.refresh()
            display.update(run.find_jobs(only) if only else run.jobs)
            if status != "running":
                return
            time.sleep(_FOLLOW_SECONDS)


def report(run: RunView, args: argparse.Namespace) -> int:
    pen = Pen(messages_stream(args))
    pen.line()
    print_summary(pen, run)
    if args.json:
        print_json(run_report(run))
    if nothing_ran(run):
        return int(getattr(args, "strict", False))
    return int(run.status not in ("success", "skipped"))
