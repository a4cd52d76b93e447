"""`--job` and `--matrix`: running a part of a workflow."""

from collections.abc import Mapping, Sequence

from roost.expressions.values import find_key, loosely_equal, to_string
from roost.planning.matrix import Leg
from roost.workflow.model import Job, Workflow


def selected_jobs(workflow: Workflow, ids: Sequence[str]) -> list[Job]:
    """The named jobs and all that they need, each after its needs. With no names, every job."""
    named = [job for name in ids if (job := workflow.jobs.get(name.lower()))]
    wanted = {other.id for job in named for other in (job, *workflow.ancestors(job))}
    return [job for job in workflow.in_order() if not ids or job.id in wanted]


def is_selected(leg: Leg, wanted: Mapping[str, Sequence[str]]) -> bool:
    """Whether `--matrix` keeps the leg. One without the key stays, so other jobs still run."""
    matrix = leg.matrix or {}
    for name, texts in wanted.items():
        if (key := find_key(matrix, name)) is not None:
            value = matrix[key]
            if not any(text == to_string(value) or loosely_equal(text, value) for text in texts):
                return False
    return True


NO_LEG_SELECTED = "no combination of its matrix matches --matrix"
