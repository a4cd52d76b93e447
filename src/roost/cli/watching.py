"""Shows a run while it goes, and turns its end into an exit code."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from roost.cli import streams
from roost.cli.arguments import catch_up, print_json
from roost.cli.display.lines import LineDisplay
from roost.cli.display.process import Display, DisplayProcess
from roost.cli.display.style import Pen, is_terminal
from roost.cli.display.summary import heading, nothing_ran, print_summary
from roost.cli.signals import StopSignals
from roost.errors import INTERRUPTED
from roost.executors.path_limits import caveat_for_scripts
from roost.storage.pruning import prune_to_budget
from roost.store.lease import LeaseLostError
from roost.store.report import run_report
from roost.store.view import RunView
from roost.user import login_name

if TYPE_CHECKING:
    from roost.runs.lifecycle import OwnedRun

_FOLLOW_SECONDS = 0.1
_CATCH_UP_SECONDS = 30
_PATIENCE_SECONDS = 3  # how long a run that a signal has ended waits for its reader


def messages_stream(args: argparse.Namespace) -> TextIO:
    """Where messages go. With --json, standard output holds the JSON alone."""
    return sys.stderr if args.json else sys.stdout


def open_display(args: argparse.Namespace, run: RunView) -> Display:
    stream = messages_stream(args)
    is_command = run.record.options.direct is not None
    if args.verbose or not is_terminal(stream) or is_command:
        return LineDisplay(stream, is_command=is_command)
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


def detach(owned: "OwnedRun", pen: Pen) -> bool:
    """Hand the run to a process in the background, and say so. False if it has failed already.

    The user may log out next, so this waits until a run on Slurm can do without that process.
    """
    run, uses_slurm = RunView(owned.lease.run, owned.record), owned.uses_slurm()
    owned.detach()
    try:
        if uses_slurm:
            from roost.cli.detaching import wait_for_slurm

            wait_for_slurm(owned.home, run, pen)
    finally:
        if run.conclusion:
            print_summary(pen, run)
        else:
            pen.line(f"It goes on in the background. Follow it with: roost attach {run.record.id}")
    return not run.failure_kind


class _HangUpError(Exception):
    """The terminal is gone, and the run is to go on without it."""


def coordinate(owned: "OwnedRun", run: RunView, open_display: Callable[[], Display]) -> bool:
    """Drive the run to its end, and show it. True if a signal cancelled it.

    After a hang-up, this process hands a run on Slurm on and exits, once no job is its child.
    """
    coordinator = owned.coordinator()
    is_training, uses_slurm = owned.record.options.direct is not None, coordinator.uses_slurm
    signals = StopSignals(coordinator.interrupt, is_training, uses_slurm)
    display = DisplayProcess(run, open_display)

    def on_tick() -> None:
        signals.attend()
        if signals.has_hung_up and uses_slurm and not (signals.count or coordinator.has_children):
            raise _HangUpError
        display.attend()

    try:
        coordinator.drive(on_tick)
    except _HangUpError:
        owned.detach()
        print(f"\nThe run goes on. Follow it with: roost attach {run.record.id}", file=sys.stderr)
        os._exit(128 + signal.SIGHUP)  # The display goes with it.
    except LeaseLostError:
        signals.cancel = partial(run.folder.ask_to_cancel, by=login_name())
        if signals.count:  # It may have come while this process was suspended.
            signals.cancel("the run was interrupted", signals.count > 1)
        for _ in takewhile(bool, looks(run)):
            signals.attend()
            display.attend()
            run.refresh()
    finally:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        is_needed = display.has_started or signals.count
        if is_needed and not display.finish(
            lambda: signals.count > 0 and time.monotonic() > give_up
        ):
            print(f"\nThe rest of the output: roost logs {run.record.id}", file=sys.stderr)
        signals.restore()
    if not display.has_started:  # The run is over, so this process can wait for the reader.
        follow(run, open_display())
    run.refresh(wait=False)
    return signals.count > 0


def follow(run: RunView, display: Display, only: str | None = None) -> None:
    """Show a run that this process does not drive, until it ends or is interrupted."""
    with closing(display), streams.waiting_for_readers():
        for is_running in looks(run):
            run.refresh()
            display.update(run.find_jobs(only) if only else run.jobs)
            if not is_running or run.conclusion:
                return


def looks(run: RunView) -> Iterator[bool]:
    """Yield, at the pace at which to follow the run, whether it is running."""
    next_catch_up = time.monotonic() + _CATCH_UP_SECONDS
    while True:
        yield run.status == "running"
        time.sleep(_FOLLOW_SECONDS)
        if time.monotonic() >= next_catch_up:
            catch_up([run])
            next_catch_up = time.monotonic() + _CATCH_UP_SECONDS


def report(run: RunView, args: argparse.Namespace) -> int:
    pen = Pen(messages_stream(args))
    pen.line()
    print_summary(pen, run)
    if args.json:
        print_json(run_report(run))
    if nothing_ran(run):
        return int(getattr(args, "strict", False))
    return int(run.status not in ("success", "skipped"))
