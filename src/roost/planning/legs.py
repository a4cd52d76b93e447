"""Resolves what must be known about one leg of a job before it goes to a runner."""

import math

from msgspec import Struct

from roost.expressions.tree import Context, walk
from roost.expressions.values import Value, lookup, to_string
from roost.planning.matrix import Leg
from roost.planning.runners import RunnerRequest
from roost.workflow import schema
from roost.workflow.model import Job
from roost.workflow.nodes import Expression, Mapping, Node
from roost.workflow.resolver import Resolver
from roost.workflow.shapes import Shape

DEFAULT_TIMEOUT_MINUTES = 360.0
MAX_GROUP_CHARACTERS = 400
DEFAULT_CANCEL_MINUTES = 5.0
NO_LIMIT_MINUTES = 365 * 24 * 60
_MAX_NAME_LENGTH = 100


class Concurrency(Struct, frozen=True):
    group: str
    cancel_in_progress: bool = False
    queue_all: bool = False  # rather than keep only the newest waiter


class LegPlan(Struct, frozen=True):
    """One leg's runner request, image and limits, with their expressions evaluated."""

    request: RunnerRequest
    image: str
    has_services: bool
    environment: str
    timeout_minutes: float
    cancel_timeout_minutes: float
    continue_on_error: bool


def leg_name(job: Job, leg: Leg, resolver: Resolver) -> str:
    name = resolver.text(job.name, "name") or job.id
    names_itself = isinstance(job.name, Expression) and any(
        isinstance(node, Context) and node.name in ("matrix", "strategy")
        for node in walk(job.name.tree)
    )
    if not leg.label or names_itself:
        return name
    name = f"{name} ({leg.label})"
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 3] + "..."


def resolve_concurrency(node: Node | None, resolver: Resolver) -> Concurrency | None:
    value = resolver.value(node, schema.CONCURRENCY, "concurrency") if node else None
    group = to_string(value["group"] if isinstance(value, dict) else value)
    if node and len(group) > MAX_GROUP_CHARACTERS:
        message = f"a group's name may have at most {MAX_GROUP_CHARACTERS} characters"
        raise resolver.error(node.span, message, "shorten it")
    if isinstance(value, dict):
        cancels, queue_all = value.get("cancel-in-progress") is True, value.get("queue") == "max"
        return Concurrency(group, cancels, queue_all)
    return Concurrency(group) if value else None


def runner_request(job: Job, resolver: Resolver) -> RunnerRequest:
    runs_on = resolver.value(job.runs_on, schema.RUNS_ON, "runs-on") if job.runs_on else None
    group = to_string(lookup(runs_on, "group"))
    listed = lookup(runs_on, "labels") if isinstance(runs_on, dict) else runs_on
    labels = [to_string(label) for label in (listed if isinstance(listed, list) else [listed])]
    labels = [label for label in (*labels, group and f"group:{group}") if label]
    if not labels:
        raise resolver.error((job.runs_on or job).span, '"runs-on" is empty', "name a runner")
    options = _part(job.container, "options", schema.CONTAINER, resolver, "container")
    return RunnerRequest(tuple(labels), resolver.source.path, job.id, options)


def environment_name(job: Job, resolver: Resolver) -> str:
    return _part(job.environment, "name", schema.ENVIRONMENT, resolver, "environment")


def plan_leg(job: Job, resolver: Resolver) -> LegPlan:
    cancel_minutes = resolver.number(job.cancel_timeout_minutes, "cancel-timeout-minutes")
    return LegPlan(
        request=runner_request(job, resolver),
        image=_part(job.container, "image", schema.CONTAINER, resolver, "container"),
        has_services=job.services is not None,
        environment=environment_name(job, resolver),
        timeout_minutes=_minutes(resolver.number(job.timeout_minutes, "timeout-minutes"))
        or DEFAULT_TIMEOUT_MINUTES,
        cancel_timeout_minutes=_minutes(cancel_minutes) or DEFAULT_CANCEL_MINUTES,
        continue_on_error=resolver.flag(job.continue_on_error, "continue-on-error"),
    )


def has_own_timeout(job: Job, plan: LegPlan) -> bool:
    """Whether the job says how long it may take."""
    return job.timeout_minutes is not None and plan.timeout_minutes < NO_LIMIT_MINUTES


def _minutes(number: float | None) -> float | None:
    return number if number and math.isfinite(number) and number > 0 else None


def _part(node: Node | None, key: str, shape: Shape, resolver: Resolver, name: str) -> str:
    """One key of a container or environment, leaving the keys that only a runner can resolve."""
    if isinstance(node, Mapping):
        return resolver.text(node.get(key), key)
    value: Value = resolver.value(node, shape, name) if node else None
    if isinstance(value, dict):
        return to_string(value.get(key))
    return to_string(value) if key in ("image", "name") else ""  # what the short form gives
