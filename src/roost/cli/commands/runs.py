"""`roost runs`: lists the stored runs."""

import argparse
import sys
import time
from itertools import islice

from msgspec.structs import asdict

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import COLOURS, Pen, duration
from roost.store.history import RunSummary, summaries, summaries_with
from roost.store.home import Home
from roost.store.view import JournalView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--limit", type=arguments.positive, default=20, metavar="N", help="default: 20"
    )
    parser.add_argument(
        "--status", choices=("success", "failure", "cancelled", "skipped", "running", "interrupted")
    )
    parser.add_argument("--here", action="store_true", help="only those of this repository")
    arguments.add_folder(parser)
    arguments.add_json(parser)


def _listed(home: Home, args: argparse.Namespace) -> list[RunSummary]:
    matching = summaries_with(home, args.status) if args.status else summaries(home)
    if args.here:
        from roost.runs.failures import is_of_checkout
        from roost.sources.repository import find_root

        root = find_root(args.folder)
        matching = (run for run in matching if is_of_checkout(home.run(run.id), root))
    return list(islice(matching, args.limit))


def main(args: argparse.Namespace) -> int:
    home = Home.locate()
    runs = _listed(home, args)
    seen = summaries_with(home, "running") if args.status else runs
    if going := [JournalView.read(home.run(run.id)) for run in seen if run.status == "running"]:
        arguments.catch_up(going)
        if any(run.status != "running" for run in going):
            runs = _listed(home, args)
    kept = {run.id for run in runs if home.run(run.id).is_kept}
    for line in home.prune_log.take_news():
        print(line, file=sys.stderr)
    if args.json:
        arguments.print_json([asdict(run) | {"kept": run.id in kept} for run in runs])
        return 0
    pen = Pen(sys.stdout)
    for run in runs:
        began = time.strftime("%b %d %H:%M", time.localtime(run.created))
        took = "" if run.status == "interrupted" else duration(run.created, run.ended)
        event = f" ({run.event}, {run.repository} {run.ref.split('/', 2)[-1]})"
        about = printable(run.title if run.direct else run.title + event)
        status = pen.paint(f"{run.status:11}", COLOURS[run.status])
        mark = pen.paint(" [kept]", "bold") if run.id in kept else ""
        if run.resumed_from:
            mark += pen.paint(" [resumed]", "yellow")
        if run.failure_kind == "infrastructure":
            mark += pen.paint(" [infrastructure]", "yellow")
        pen.line(f"{run.id}  {status} {began} {took:>7}  {about}{mark}")
    if not runs:
        hint = f" have the status {args.status}." if args.status else ". Start one with: roost run"
        pen.line(f"No runs{hint}")
    return 0
