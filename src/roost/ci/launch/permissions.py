"""What a job's token may do, from its `permissions:` and the site's ceiling."""

from collections.abc import Mapping

from roost.forges.base import Access
from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import Node, fields, written

_DEFAULT: dict[str, Access] = {"contents": "write", "issues": "write", "pull-requests": "write"}


def job_permissions(
    workflow: Workflow, job: Job, ceiling: Mapping[str, Access]
) -> dict[str, Access]:
    ceiling = ceiling or _DEFAULT
    asked = _asked(job.permissions or workflow.permissions, ceiling)
    return {
        scope: "write" if asked[scope] == most == "write" else "read"
        for scope, most in ceiling.items()
        if asked.get(scope) in ("read", "write")
    }


def _asked(node: Node | None, ceiling: Mapping[str, Access]) -> Mapping[str, str]:
    if node is None:
        return ceiling
    if everything := written(node):
        return dict.fromkeys(ceiling, everything.removesuffix("-all"))
    return {scope: written(access) for scope, access in fields(node).items()}
