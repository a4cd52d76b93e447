"""`roost cancel`: cancels a run, and ends its holds."""

import argparse
from functools import partial

from roost.ansi import printable
from roost.cli import arguments
from roost.config import load_config
from roost.runs.cancellation import Cancellation, clear_killed_holds, end_holds
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    add = parser.add_argument
    add("--force", action="store_true", help="kill at once, without always() and post steps")
    add("--no-wait", action="store_true", help="return before the run has stopped")


def main(args: argparse.Namespace) -> int:
    home, run = Home.locate(), arguments.open_run(args)
    if run.conclusion:
        print(f"Run {run.record.id} had ended already: {run.status}", flush=True)
    else:
        cancellation = Cancellation(home, load_config(), run, args.force)
        print(f"Cancelling run {run.record.id}", flush=True)
        if not args.no_wait:
            cancellation.wait(partial(print, flush=True))
            print(f"Run {run.record.id}: {run.status}")
    for hold in end_holds(home, run, waits=not args.no_wait):
        print(printable(f"Ended the hold of {hold.key.partition('/')[2]}"))
    if run.record.options.hold_seconds:
        clear_killed_holds(load_config(), run)
    return int(run.status == "interrupted")
