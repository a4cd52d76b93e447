"""`roost nodes`: lists the nodes and GPUs that jobs avoid, or lets them be used again."""

import argparse
import sys
import time

from msgspec.structs import asdict

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import Pen, duration
from roost.errors import RoostError, suggest
from roost.store.avoided import Avoided, AvoidList
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A node or GPU that fails a check is avoided for a day."
    parser.add_argument(
        "--clear",
        nargs="*",
        metavar="NAME",
        help="use these again, or with no name all; NAME is a node, or NODE:GPU",
    )
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
    avoided = AvoidList(Home.locate())
    entries = avoided.read()
    if args.clear is not None:
        for entry in _named(entries, args.clear):
            avoided.remove(entry)
            told = printable(f"{_name(entry)} may be used again.")
            print(told, file=sys.stderr if args.json else sys.stdout)
        entries = avoided.read()
    if args.json:
        arguments.print_json([asdict(entry) | {"until": entry.until} for entry in entries])
        return 0
    pen = Pen(sys.stdout)
    for entry in entries:
        found = time.strftime("%b %d %H:%M", time.localtime(entry.since))
        left = duration(time.time(), entry.until)
        story = printable(f"found {found} by {entry.job} of run {entry.run}; {left} left")
        pen.line(f"{pen.paint(printable(_name(entry)), 'bold')}  {pen.paint(story, 'dim')}")
        pen.indented(entry.reason, 4)
    hint = "To use one again: roost nodes --clear NAME"
    pen.line(hint if entries else "No node or GPU is avoided.")
    return 0


def _name(entry: Avoided) -> str:
    return f"{entry.node}:{entry.gpu}" if entry.gpu else entry.node


def _named(entries: list[Avoided], names: list[str]) -> list[Avoided]:
    known = dict.fromkeys(name for entry in entries for name in (entry.node, _name(entry)))
    for name in (name for name in names if name not in known):
        raise RoostError(f'"{name}" is not avoided; {suggest(name, known) or "nothing is"}')
    return [e for e in entries if not names or e.node in names or _name(e) in names]
