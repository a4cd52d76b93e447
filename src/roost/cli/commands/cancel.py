"""`roost cancel`: cancels a run."""

import argparse
import time

from roost.cli import arguments
from roost.config import load_config
from roost.runs.lifecycle import take_over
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
    run.folder.ask_to_cancel("the run was cancelled", args.force)
    if owned := take_over(Home.locate(), load_config(), run.folder, needs_secrets=False):
        owned.detach()
    print(f"Cancelling run {run.record.id}", flush=True)
    while not args.no_wait and run.status == "running":
        time.sleep(0.1)
        run.refresh()
    if not args.no_wait:
        print(f"Run {run.record.id}: {run.status}")
    return int(run.status == "interrupted")
