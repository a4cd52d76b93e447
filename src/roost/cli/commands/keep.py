"""`roost keep`: protects a run from pruning."""

import argparse

from roost.cli import arguments
from roost.errors import RoostError
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "No prune deletes a kept run, or its artifacts, workspaces or source."
    arguments.add_run(parser)
    parser.add_argument("--undo", action="store_true", help="let the run be pruned again")


def main(args: argparse.Namespace) -> int:
    run = Home.locate().find_run(args.run)
    try:
        run.set_kept(not args.undo)
    except FileNotFoundError:
        raise RoostError(f"run {run.id} has just been pruned") from None
    if args.undo:
        print(f"Run {run.id} may be pruned again.")
    else:
        print(f"Run {run.id} is kept. To let it go: roost keep --undo {run.id}")
    return 0
