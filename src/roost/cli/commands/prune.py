"""`roost prune`: deletes old runs and caches."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain

from roost.config import load_config
from roost.errors import RoostError
from roost.remote.pruning import prune_mirrors
from roost.sizes import size
from roost.storage.deletion import Removal, planned
from roost.storage.inventory import Inventory
from roost.storage.plan import Plan, Request
from roost.storage.pruning import prune, pruning
from roost.storage.shortfall import shortfalls
from roost.store.files import list_folder
from roost.store.home import Home
from roost.times import parse_age

_PATIENCE_SECONDS = 600
_SHORTEST_NAME = 6  # so that a slip like `roost prune 30d` matches the end of no id


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no option, it prunes to the budgets under [storage] in roost.toml. It never deletes "
        "a run that is at work or kept. Checkpoints go only with RUN, --checkpoints or --all."
    )
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help="delete just these runs, with their checkpoints")
    add("--keep", type=_count, metavar="N", help="keep only the newest N runs")
    add("--older-than", type=_age, metavar="AGE", help="delete runs older than, say, 12h or 30d")
    add("--all", action="store_true", help="delete every cache, run and mirror, checkpoints too")
    add("--checkpoints", action="store_true", help="do not spare the runs that have checkpoints")
    add("-n", "--dry-run", action="store_true", help="only say what would be deleted")


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]+", text):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number')
    return int(text)


def _age(text: str) -> float:
    if (seconds := parse_age(text)) is None:
        raise argparse.ArgumentTypeError(f'write an age such as 12h or 30d, not "{text}"')
    return seconds


def main(args: argparse.Namespace) -> int:
    home, settings = Home.locate(), load_config().storage
    request = _request(home, args)
    if args.dry_run or not home.root.exists():
        plan = Plan(Inventory(home, settings), request)
        return _report(plan, chain(planned(plan), _mirrors(plan, args)), args)
    with pruning(home, _patience()):
        plan = Plan(Inventory(home, settings), request)
        return _report(plan, chain(prune(plan, "roost prune"), _mirrors(plan, args)), args)


def _mirrors(plan: Plan, args: argparse.Namespace) -> Iterable[Removal]:
    """A mirror may hold checkpoints, so only --all takes it."""
    return prune_mirrors(plan, args.dry_run) if args.all else ()


def _request(home: Home, args: argparse.Namespace) -> Request:
    if args.runs and (args.all or args.keep is not None or args.older_than is not None):
        raise RoostError("name runs, or choose them with --keep, --older-than or --all; not both")
    return Request(
        keep=0 if args.all else args.keep,
        max_age=args.older_than,
        caches=args.all,
        checkpoints=args.checkpoints or args.all or bool(args.runs),
        runs=frozenset(_run_id(home, name) for name in args.runs),
    )


def _run_id(home: Home, name: str) -> str:
    if len(name) < _SHORTEST_NAME and name != "last":
        hint = f"give {_SHORTEST_NAME} characters of its id, or use --keep or --older-than"
        raise RoostError(f'"{name}" is too short to name a run to delete; {hint}')
    is_only_scratch = name in list_folder(home.work)  # It may hold a lost run's checkpoints.
    return name if is_only_scratch else home.find_run(name).id


def _patience() -> Callable[[str], None]:
    give_up = time.monotonic() + _PATIENCE_SECONDS

    @cache
    def announce(holder: str) -> None:
        print(f"Waiting for another prune to end: {holder}", file=sys.stderr)

    def wait(holder: str) -> None:
        announce(holder)
        if time.monotonic() > give_up:
            raise RoostError(f"{holder} is still pruning; try again later")

    return wait


def _report(plan: Plan, removals: Iterable[Removal], args: argparse.Namespace) -> int:
    freed, has_failed = [], False
    for removal in removals:
        if removal.error:
            print(f"roost: cannot delete {removal}: {removal.error}", file=sys.stderr)
            has_failed = True
        else:
            print(f"{'Would delete' if args.dry_run else 'Deleted'} {removal}")
            freed.append(removal.size)
    for run, why in plan.refused:
        print(f"Run {run.id} stays: {why}")
    if freed:
        print(f"{'Would free' if args.dry_run else 'Freed'} {size(sum(freed))}.")
    elif not has_failed:
        print("Nothing to prune.")
    for line in [] if args.runs else shortfalls(plan):
        print(line, file=sys.stderr)
    return int(has_failed or bool(args.runs and plan.refused))
