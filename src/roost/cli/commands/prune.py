"""`roost prune`: deletes old runs and caches."""

import argparse
import re

from msgspec.structs import replace

from roost.cli.display.style import size
from roost.config import load_config
from roost.storage.pruning import Policy, removals
from roost.store.home import Home

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no option, it prunes to the budgets under [storage] in roost.toml."
    add = parser.add_argument
    add("--keep", type=_count, metavar="N", help="keep only the newest N runs")
    add("--older-than", type=_age, metavar="AGE", help="delete runs older than, say, 12h or 30d")
    add("--all", action="store_true", help="delete every cache, and every run that is not at work")
    add("-n", "--dry-run", action="store_true", help="only say what would be deleted")


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]+", text):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number')
    return int(text)


def _age(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]+)([mhdw]?)", text)):
        raise argparse.ArgumentTypeError(f'write an age such as 12h or 30d, not "{text}"')
    return int(match[1]) * _SECONDS[match[2] or "d"]


def main(args: argparse.Namespace) -> int:
    policy = replace(Policy.of(load_config().storage), keep=args.keep, max_age=args.older_than)
    if args.all:
        policy = replace(policy, keep=0, cache_budget=-1)
    found = removals(Home.locate(), policy)
    for removal in found:
        verb = "Would delete" if args.dry_run else "Deleting"
        print(f"{verb} {removal.name} ({size(removal.size)})")
        if not args.dry_run:
            removal.carry_out()
    total = size(sum(removal.size for removal in found))
    print(f"{'Would free' if args.dry_run else 'Freed'} {total}." if found else "Nothing to prune.")
    return 0
