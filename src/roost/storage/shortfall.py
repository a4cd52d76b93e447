"""Explains a budget that pruning cannot meet: what takes the space, and what the user can do."""

from collections import defaultdict

from roost.sizes import size
from roost.storage.inventory import Budget, Part
from roost.storage.plan import Plan

_MOST_CAUSES = 3
# By a run's protection, or else by the kind of part. The largest of them fills in the blanks.
_CAUSES = {
    "checkpoints": "checkpoints; copy out what you need, then: roost prune {run}",
    "requeued": "checkpoints of requeued Slurm jobs; delete those you are done with, like {path}",
    "kept": "kept runs; to let one go: roost keep --undo {run}",
    "at work": "runs that are at work, like {run}",
    "unfinished": "runs that were interrupted; attach to one, or: roost prune {run}",
    "unreadable": "runs that this Roost cannot read, like {run}",
    "unreported": "runs that roost serve has yet to report, like {run}",
    "latest": "the latest run; to delete it: roost prune {run}",
    "workspaces": "the latest run's workspaces, for roost shell; to delete them: roost prune",
    "runs": "older runs; deleting them would not meet the budget",
    "sources": "the frozen sources of runs, most in {path}",
    "serve": "the mirrors and state of roost serve, in {path}",
    "leftovers": "what killed processes left, like {path}",
    "other": "files that Roost does not delete, most in {path}",
    "caches in use": "caches, which stay while any run is at work",
    "caches": "files that Roost does not delete, in {path}",
}


def shortfalls(plan: Plan) -> list[str]:
    """A warning of several lines for each budget that is still exceeded after the plan."""
    lines = []
    for budget in (plan.inventory.cache_budget, plan.inventory.runs_budget):
        if (used := plan.remaining(budget)) > budget.limit:
            lines.append(
                f"roost: warning: cannot meet {budget.name} = {budget.setting}: {size(used)} stay. "
                "Raise it under [storage] in roost.toml, or look with roost du and free space:"
            )
            lines += _causes(plan, budget, used)
    return lines


def _causes(plan: Plan, budget: Budget, used: int) -> list[str]:
    going = set(map(id, plan.going(budget)))
    protections = {run.id: plan.protection(run) for run in plan.inventory.runs}
    caches = "caches in use" if plan.inventory.caches_are_in_use else "caches"
    groups: dict[str, list[tuple[int, Part]]] = defaultdict(list)
    for part in (part for part in budget.parts if id(part) not in going):
        cause = protections.get(part.run_id) or part.kind
        if part.kind == "checkpoints" and cause in ("latest", "checkpoints"):
            cause = "checkpoints" if part.run_id else "requeued"
        elif part.kind == "workspaces" and cause == "latest":
            cause = "workspaces"
        elif part.kind == "caches":
            cause = caches
        garbage = plan.garbage.get(part.paths[0])
        groups[cause].append((part.size - (garbage.size if garbage else 0), part))
    totals = {cause: sum(amount for amount, _ in group) for cause, group in groups.items()}
    lines = []
    for cause in sorted(totals, key=lambda cause: -totals[cause])[:_MOST_CAUSES]:
        if 20 * totals[cause] >= used:
            _, largest = max(groups[cause], key=lambda entry: entry[0])
            text = _CAUSES[cause].format(run=largest.run_id, path=largest.paths[0])
            lines.append(f"  {size(totals[cause]):>7}  {text}")
    return lines
