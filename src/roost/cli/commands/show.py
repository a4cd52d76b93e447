"""`roost show`: shows a run's jobs and steps."""

import argparse
import sys

from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.cli.display.summary import heading, print_summary
from roost.store.report import run_report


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
        pen.line(pen.paint(heading(run.record) + mark, "bold"))
        print_summary(pen, run, detailed=True)
    return 0
