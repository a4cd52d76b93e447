"""`roost du`: shows what takes the disk space."""

import argparse
import os
import sys
from collections import Counter

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.config import load_config
from roost.expressions.values import Object
from roost.sizes import size
from roost.storage.inventory import Budget, Inventory, Part
from roost.store.home import Home

_KINDS = {
    "checkpoints": "of training, which no budget deletes",
    "workspaces": "of failed jobs, for roost shell, and of running ones",
    "runs": "logs and artifacts",
    "sources": "copies of your repositories, for runs and reruns",
    "serve": "the mirrors and state of roost serve",
    "mirrors": "checkouts that --remote has sent here, with what trainings wrote in them",
    "leftovers": "of killed processes, for the next prune",
    "other": "whatever else is in ROOST_HOME and the scratch folder",
    "caches": "actions, images, packages and actions/cache",
}
_PRUNES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--limit",
        type=arguments.positive,
        default=10,
        metavar="N",
        help="how many of the largest things to list (default: 10)",
    )
    arguments.add_json(parser)


def main(args: argparse.Namespace) -> int:
    home = Home.locate()
    inventory = Inventory(home, load_config().storage)
    budgets = (inventory.runs_budget, inventory.cache_budget)
    parts = [part for budget in budgets for part in budget.parts if part.size]
    largest = sorted(parts, key=lambda part: -part.size)[: args.limit]
    kept = {run.id for run in inventory.runs if run.facts.is_kept}
    total, pruned = sum(budget.used for budget in budgets), home.prune_log.latest(_PRUNES_SHOWN)
    if args.json:
        arguments.print_json(
            {
                "total": total,
                "budgets": {budget.name: _budget_report(budget) for budget in budgets},
                "largest": [_part_report(part, part.run_id in kept) for part in largest],
                "pruned": list(pruned),
            }
        )
        return 0
    pen = Pen(sys.stdout)
    for budget in budgets:
        _print_budget(pen, budget)
    pen.line(pen.paint(f"{size(total):>7} in all", "bold"))
    if largest:
        pen.line(f"\n{pen.paint('Largest', 'bold')}")
    for part in largest:
        mark = " [kept]" if part.run_id in kept else ""
        pen.line(f"{size(part.size):>7}  {part.kind:12} {printable(_place(part))}{mark}")
    if pruned:
        pen.line(f"\n{pen.paint('Pruned last', 'bold')} (see {home.prune_log.file})")
        pen.indented("\n".join(pruned), 2)
    return 0


def _print_budget(pen: Pen, budget: Budget) -> None:
    title = f"{size(budget.used):>7} of {size(budget.limit)} ({budget.name} = {budget.setting})"
    is_over = budget.used > budget.limit
    pen.line(pen.paint(f"{title}: over it", "yellow") if is_over else pen.paint(title, "bold"))
    for kind, amount in _by_kind(budget).most_common():
        pen.line(f"  {size(amount):>7}  {kind:12} {pen.paint(_KINDS[kind], 'dim')}")


def _by_kind(budget: Budget) -> Counter[str]:
    sizes = Counter[str]()
    for part in budget.parts:
        sizes[part.kind] += part.size
    return +sizes


def _place(part: Part) -> str:
    """A path that holds the part: a run's workspaces or checkpoints may be several folders."""
    if part.kind == "runs":
        return str(part.paths[0])
    own = [path for path in part.paths if part.run_id in path.parts]  # These link to its slots.
    return os.path.commonpath(own or part.paths)


def _budget_report(budget: Budget) -> Object:
    return {"limit": budget.limit, "used": budget.used, "kinds": dict(_by_kind(budget))}


def _part_report(part: Part, is_kept: bool) -> Object:
    return {
        "kind": part.kind,
        "size": part.size,
        "path": printable(_place(part)),
        "run": part.run_id or None,
        "kept": is_kept,
    }
