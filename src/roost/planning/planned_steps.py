"""Which of a job's steps may run, and what they are given, as far as a plan can tell."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from roost.errors import RoostError
from roost.expressions.evaluator import Scope
from roost.expressions.values import UNKNOWN, Object, Value
from roost.workflow.action import Action
from roost.workflow.model import Job, Step, Workflow, flatten
from roost.workflow.nodes import Node, entries
from roost.workflow.resolver import NotYetKnownError, Resolver

_OF_THE_RUN = ("success", "failure", "cancelled", "hashfiles")


def steps_resolver(workflow: Workflow, job: Job, known: Mapping[str, Value]) -> Resolver:
    """The scope of the job's steps. What only a running job has is unknown."""
    contexts: dict[str, Value] = dict.fromkeys(("steps", "job", "secrets"), UNKNOWN)
    contexts |= {"runner": UNKNOWN, "env": {}, **known}
    functions = {name: lambda *_: UNKNOWN for name in _OF_THE_RUN}
    scope = Scope(contexts, {**functions, "always": lambda: True})
    resolver = Resolver(workflow.source, scope)
    return _with_env(_with_env(resolver, workflow.env), job.env)


def composite_resolver(action: Action, given: Object, caller: Resolver) -> Resolver:
    """The scope of a composite action's steps."""
    resolver = Resolver(action.source, caller.scope)
    defaults = {one.name.lower(): _text(resolver, one.default) for one in action.inputs}
    return resolver.plus(inputs=defaults | given)


def action_steps(
    steps: tuple[Step, ...], resolver: Resolver
) -> Iterator[tuple[Step, Object, Resolver]]:
    """Yields each `uses:` step that may run, its inputs by lower-case name, and its scope."""
    for step in flatten(steps):
        if step.action and _may_run(step, own := _with_env(resolver, step.env)):
            given = {key.text.lower(): _text(own, node) for key, node in entries(step.inputs)}
            yield step, given, own


def _may_run(step: Step, resolver: Resolver) -> bool:
    with suppress(RoostError):
        # An earlier step may add to `env`.
        return resolver.plus(env=UNKNOWN).holds(step.condition) is not False
    return True


def _with_env(resolver: Resolver, env: Node | None) -> Resolver:
    outer = resolver.scope.contexts["env"]
    own = {key.text: _text(resolver, node) for key, node in entries(env)}
    return resolver.plus(env=(outer if isinstance(outer, dict) else {}) | own)


def _text(resolver: Resolver, node: Node | None) -> Value:
    try:
        return resolver.text(node, "value")
    except (NotYetKnownError, RoostError):
        return UNKNOWN
