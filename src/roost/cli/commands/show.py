"""`roost show`: shows a run's jobs and steps."""

import argparse
import sys

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.cli.display.summary import heading, print_summary
from roost.store.report import cancelled_by, run_report
from roost.store.view import RunView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
    run = arguments.open_run(args)
    if args.json:
        arguments.print_json(run_report(run))
    else:
        pen = Pen(sys.stdout)
        mark = " [kept]" if run.folder.is_kept else ""
        people = pen.paint(printable(_who_did_what(run)), "dim")
        pen.line(pen.paint(heading(run.record) + mark, "bold") + people)
        print_summary(pen, run, detailed=True)
    return 0


def _who_did_what(run: RunView) -> str:
    record = run.record
    people = {
        "started": record.event.actor,
        "approved": record.approved_by,
        "rerun": record.rerun_of and record.event.triggering_actor,
        "cancelled": cancelled_by(run),
    }
    return "".join(f", {deed} by {name}" for deed, name in people.items() if name)
