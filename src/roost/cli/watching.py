"""Shows a run while it goes, and turns its end into an exit code."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, TextIO

from roost.cli import streams
from roost.cli.arguments import print_json
from roost.cli.display.lines import LineDisplay
from roost.cli.display.process import STOP_SIGNALS, Display, DisplayProcess
from roost.cli.display.style import Pen, is_terminal
from roost.cli.display.summary import heading, nothing_ran, print_summary
from roost.errors import INTERRUPTED
from roost.executors.path_limits import caveat_for_scripts
from roost.storage.pruning import prune_to_budget
from roost.store.lease import LeaseLostError
from roost.store.report import run_report
from roost.store.view import RunView

if TYPE_CHECKING:
    from roost.runs.lifecycle import OwnedRun

_FOLLOW_SECONDS = 0.1
_PATIENCE_SECONDS = 3  # how long a run that a signal has ended waits for its reader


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
    pen.line(pen.paint(heading(run.record), "bold"))
    if args.detach and owned.loaded.workflows:
        detach(owned, pen)
        if args.json:
            print_json(run_report(run))
        return 0
    interrupted = coordinate(owned, run, partial(open_display, args, run))
    code = report(run, args)
    if run.status == "failure" and (caveat := caveat_for_scripts(Path(run.record.scratch).parent)):
        pen.indented(f"Note: {caveat}; scratch under [storage] names another folder.", 0, "yellow")
    prune_to_budget(owned.home, owned.config.storage, Pen(sys.stderr).line)
    return INTERRUPTED if interrupted else code


def detach(owned: "OwnedRun", pen: Pen) -> None:
    """Hand the run to a process in the background, and say how to follow it."""
    owned.detach()
    pen.line(f"It goes on in the background. Follow it with: roost attach {owned.record.id}")


def coordinate(owned: "OwnedRun", run: RunView, open_display: Callable[[], Display]) -> bool:
    """Drive the run to its end, and show it. True if a signal cancelled it; a second kills it."""
    coordinator = owned.coordinator()
    cancel: Callable[[str, bool], None] = coordinator.interrupt
    received: list[int] = []

    def on_signal(number: int, _: FrameType | None) -> None:
        cancel("the run was interrupted", bool(received))
        received.append(number)

    _outlive_terminal()
    _on_stop_signals(on_signal)
    display = DisplayProcess(run, open_display)
    try:
        coordinator.drive(display.attend)
    except LeaseLostError:
        cancel = run.folder.ask_to_cancel
        if received:  # It may have come while this process was suspended.
            cancel("the run was interrupted", len(received) > 1)
        while run.status == "running":
            display.attend()
            time.sleep(_FOLLOW_SECONDS)
            run.refresh()
    finally:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        is_needed = display.has_started or received
        if is_needed and not display.finish(lambda: bool(received) and time.monotonic() > give_up):
            print(f"\nThe rest of the output: roost logs {run.record.id}", file=sys.stderr)
        _on_stop_signals(signal.default_int_handler)
    if not display.has_started:  # The run is over, so this process can wait for the reader.
        follow(run, open_display())
    run.refresh(wait=False)
    return bool(received)


def _outlive_terminal() -> None:
    """Let this process's terminal, if it has one, neither end it by closing nor suspend it."""
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # A pager in the background brings these on its whole pipeline. Steps would inherit SIG_IGN.
    for number in (signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, lambda *_: None)


def _on_stop_signals(handler: Callable[[int, FrameType | None], None]) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def follow(run: RunView, display: Display, only: str | None = None) -> None:
    """Show a run that this process does not drive, until it ends or loses its coordinator."""
    with closing(display), streams.waiting_for_readers():
        while True:
            status = run.status
            run.refresh()
            display.update(run.find_jobs(only) if only else run.jobs)
            if status != "running" or run.conclusion:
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
