"""`roost cancel`: cancels a run."""

import argparse
from functools import partial

from roost.cli import arguments
from roost.config import load_config
from roost.runs.cancellation import Cancellation
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    add = parser.add_argument
    add("--force", action="store_true", help="kill at once, without always() and post steps")
    add("--no-wait", action="store_true", help="return before the run has stopped")


def main(args: argparse.Namespace) -> int:
    run = arguments.open_run(args)
    if run.conclusion:
        print(f"Run {run.record.id} had ended already: {run.status}")
        return 0
    cancellation = Cancellation(Home.locate(), load_config(), run, args.force)
    print(f"Cancelling run {run.record.id}", flush=True)
    if not args.no_wait:
        cancellation.wait(partial(print, flush=True))
        print(f"Run {run.record.id}: {run.status}")
    return int(run.status == "interrupted")
