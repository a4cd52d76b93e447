"""A job's `if`: the status functions over its ancestors, and why it came out false."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from roost.expressions.evaluator import Scope, calls_status_function, evaluate, operands
from roost.expressions.parser import template_spans
from roost.expressions.tree import ExpressionError
from roost.expressions.values import UNKNOWN, Object, Unknown, Value, describe, to_string
from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import Expression
from roost.workflow.resolver import Resolver

Conclusion: TypeAlias = Literal["success", "failure", "cancelled", "skipped"]


class JobResult(Struct, frozen=True):
    """A job as its dependents see it."""

    result: Conclusion | Unknown
    outputs: Object | Unknown = {}
    upstream: frozenset[Value] = frozenset()  # from `upstream_results`

    def context(self) -> Object:
        return {"result": self.result, "outputs": self.outputs}


def upstream_results(
    workflow: Workflow, job: Job, results: Mapping[str, JobResult]
) -> frozenset[Value]:
    """The results that occur among all the jobs that `job` needs, directly or through others."""
    needs = (results[need.id] for need in workflow.needed_by(job))
    return frozenset(result for need in needs for result in (need.result, *need.upstream))


def job_resolver(
    workflow: Workflow,
    job: Job,
    contexts: Mapping[str, Value],
    results: Mapping[str, JobResult],
    cancelled: bool = False,
) -> Resolver:
    """The scope of a job whose needs have all ended. `results` is by job id."""

    def outcomes(names: tuple[Value, ...]) -> Collection[Value]:
        if not names:
            return upstream_results(workflow, job, results)
        wanted = {to_string(name).lower() for name in names}
        return [results[a.id].result for a in workflow.ancestors(job) if a.id.lower() in wanted]

    def success(*names: Value) -> Value:
        found = outcomes(names)
        if cancelled or any(outcome not in ("success", UNKNOWN) for outcome in found):
            return False
        return UNKNOWN if UNKNOWN in found else True

    def failure(*names: Value) -> Value:
        found = outcomes(names)
        return "failure" in found or (UNKNOWN if UNKNOWN in found else False)

    functions: dict[str, Callable[..., Value]] = {
        "always": lambda: True,
        "cancelled": lambda: cancelled,
        "failure": failure,
        "success": success,
    }
    needs: Object = {need.id: results[need.id].context() for need in workflow.needed_by(job)}
    return Resolver(workflow.source, Scope({**contexts, "needs": needs}, functions))


def why_skipped(
    workflow: Workflow, job: Job, resolver: Resolver, results: Mapping[str, JobResult]
) -> str:
    if not (job.condition and calls_status_function(job.condition.tree)):
        for need in workflow.ancestors(job):
            if (result := results[need.id].result) not in ("success", UNKNOWN):
                verb = "failed" if result == "failure" else f"was {result}"
                return f'it needs "{need.id}", which {verb}'
    return explain(job.condition, resolver, "is false") if job.condition else "it was cancelled"


def explain(condition: Expression, resolver: Resolver, verdict: str) -> str:
    """The condition, then the value of each of its operands on a line of its own."""
    text = condition.text
    whole = template_spans(text) == [(0, len(text))]
    shown = " ".join((text[3:-2] if whole else text).split())
    lines = {f"if: {shown} {verdict}": None}
    for operand in operands(condition.tree):
        try:
            value = describe(evaluate(operand, resolver.scope))
        except ExpressionError:  # Evaluation had stopped short of this operand.
            continue
        lines[f"  {text[operand.start : operand.end]} is {value}"] = None
    return "\n".join(lines)
