"""Whether a stranger's pull request can reach a job."""

import re
from itertools import product

from roost.checks.analysis.events import can_hold, payload_variants
from roost.checks.analysis.legs import ALL_UNKNOWN
from roost.checks.subject import Subject
from roost.expressions.evaluator import Scope, calls_status_function
from roost.expressions.tree import Literal, walk
from roost.expressions.values import Object, PartlyKnownObject, Value
from roost.workflow.model import Job
from roost.workflow.nodes import Expression, fields, written

_ACCESS_LOOKUP = re.compile(r"(?i)collaborator|author_association|user-permission|membership")


def fork_can_run(
    subject: Subject, job: Job, event: str, condition: Expression | None = None
) -> bool:
    """Whether a stranger's pull request gets past the job's gates and `condition`."""
    is_vetted = any(gate.environment or _looks_up_access(gate) for gate in _gates(subject, job))
    return not is_vetted and fork_meets_conditions(subject, job, event, condition)


def fork_meets_conditions(
    subject: Subject, job: Job, event: str, condition: Expression | None
) -> bool:
    """The same, where an approval or a look-up of the author's access does not count."""
    conditions = [c for c in (condition, *(gate.condition for gate in _gates(subject, job))) if c]
    texts = {
        node.value
        for c in conditions
        for node in walk(c.tree)
        if isinstance(node, Literal) and isinstance(node.value, str)
    }
    # The repository's own name is not known, but a condition that tests it spells it out.
    names = {"owner/repository", *(text for text in texts if "/" in text)}
    causes = {"pull_request", *(text for text in texts if text.startswith("pull_request"))}
    variants = payload_variants(subject.triggers[event])
    payloads = [payload for payload in variants if payload.get("action") != "labeled"]
    scopes = (_fork_scope(event, *variant) for variant in product(names, causes, payloads))
    return any(all(can_hold(c, scope) for c in conditions) for scope in scopes)


def _gates(subject: Subject, job: Job) -> list[Job]:
    """The job, and those that must have run before it."""
    runs_anyway = job.condition and calls_status_function(job.condition.tree)
    if subject.workflow is None or runs_anyway:
        return [job]
    return [job, *subject.workflow.ancestors(job)]


def _looks_up_access(job: Job) -> bool:
    """Whether a step seems to ask GitHub what the author is allowed to do."""
    texts = (
        written(node)
        for step in job.steps
        for node in (step.run, step.uses, fields(step.inputs).get("script"))
    )
    return any(map(_ACCESS_LOOKUP.search, texts))


def _fork_scope(event: str, repository: str, cause: str, known: Object) -> Scope:
    """`cause` is the event of the run that a `workflow_run` follows."""

    def some(**members: Value) -> Value:
        return PartlyKnownObject(members)

    stranger = some(login="a stranger")
    author: Object = {"user": stranger, "author_association": "NONE"}
    fork = some(full_name="a stranger/fork", fork=True, owner=stranger, id=2.0)
    own = some(full_name=repository, id=1.0)
    payload = some(
        pull_request=some(
            head=some(repo=fork), base=some(repo=own), labels=[], merged=False, **author
        ),
        workflow_run=some(head_repository=fork, event=cause, actor=stranger),
        comment=some(**author),
        repository=own,
        sender=stranger,
        label=None,
        **known,
    )
    github = some(
        event_name=event,
        event=payload,
        repository=repository,
        repository_id="1",
        actor="a stranger",
        triggering_actor="a stranger",
        **({"ref": "refs/pull/1/merge"} if event == "pull_request" else {}),
    )
    return ALL_UNKNOWN.plus(github=github, inputs={})
