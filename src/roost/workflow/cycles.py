"""Finds the cycles among jobs' needs, with Kosaraju's two searches and no recursion."""

from collections.abc import Iterator

from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import Scalar


def cyclic_needs(workflow: Workflow) -> Iterator[tuple[Job, Scalar]]:
    """Each need that is a link of some cycle."""
    dependents: dict[str, list[Job]] = {job.id: [] for job in workflow.jobs.values()}
    for job in workflow.jobs.values():
        for needed in workflow.needed_by(job):
            dependents[needed.id].append(job)
    groups: dict[str, str] = {}  # Jobs that need each other, however indirectly, share a group.
    for first in reversed(_needs_first(workflow)):
        pending = [first]
        while pending:
            if (job := pending.pop()).id not in groups:
                groups[job.id] = first.id
                pending += dependents[job.id]
    for job in workflow.jobs.values():
        for need in job.needs:
            target = workflow.jobs.get(need.text.lower())
            if target and groups[target.id] == groups[job.id]:
                yield job, need


def _needs_first(workflow: Workflow) -> list[Job]:
    """The jobs in the order in which a depth-first search along `needs` finishes them."""
    finished, entered = [], set()
    pending = [(job, False) for job in workflow.jobs.values()]
    while pending:
        job, is_done = pending.pop()
        if is_done:
            finished.append(job)
        elif job.id not in entered:
            entered.add(job.id)
            pending += [(job, True), *((needed, False) for needed in workflow.needed_by(job))]
    return finished
