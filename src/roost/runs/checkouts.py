"""What a run's workflows will read of its snapshot, as far as their text shows."""

import re

from msgspec import Struct

from roost.coordinator.loading import LoadedWorkflows
from roost.workflow.model import Step, flatten
from roost.workflow.nodes import fields, written
from roost.workflow.references import RemoteReference

_COMPARING_ACTIONS = ("paths-filter", "changed-files")


class Checkouts(Struct, frozen=True):
    """The steps that read the snapshot. `path` and `line` are the first one's."""

    path: str
    line: int
    all_files: bool
    history: bool


def checkouts_of(loaded: LoadedWorkflows) -> Checkouts:
    """The workflows must use some action."""
    steps = [
        (workflow.path, step)
        for workflow in loaded.all()
        for job in workflow.jobs.values()
        for step in flatten(job.steps)
    ]
    own = [
        (path, step)
        for path, step in steps
        if _action(step) == "actions/checkout" and "repository" not in fields(step.inputs)
    ]
    path, first = own[0] if own else next((path, step) for path, step in steps if step.action)
    all_files = any("sparse-checkout" not in fields(step.inputs) for _, step in own)
    return Checkouts(path, first.span.line, all_files, any(_reads_history(s) for _, s in steps))


def _action(step: Step) -> str:
    return step.action.repository.lower() if isinstance(step.action, RemoteReference) else ""


def _reads_history(step: Step) -> bool:
    if _action(step) == "actions/checkout":
        inputs = fields(step.inputs)
        return "ref" in inputs or written(inputs.get("fetch-depth")) not in ("", "1")
    script = written(step.run)
    return _action(step).endswith(_COMPARING_ACTIONS) or any(
        re.search(r"\b(fetch|pull)\b", line) for line in script.splitlines() if "git " in line
    )
