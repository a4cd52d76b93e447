"""What a run would do, if every job that runs succeeds. It executes nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.expressions.values import UNKNOWN, Object, Unknown, Value, lookup, to_string
from roost.planning.conditions import (
    Conclusion,
    JobResult,
    explain,
    job_resolver,
    upstream_results,
    why_skipped,
)
from roost.planning.environments import Protection, awaited_review
from roost.planning.inputs import call_inputs, callee_contexts
from roost.planning.legs import LegPlan, environment_name, leg_name, plan_leg, runner_request
from roost.planning.matrix import Leg, expand_strategy
from roost.planning.planned_steps import steps_resolver
from roost.planning.preparation import Split, split_job
from roost.planning.runners import OtherSystemError, Placement, Placer
from roost.planning.selection import NO_LEG_SELECTED, is_selected, selected_jobs
from roost.workflow.calls import Callees, callee_path
from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import Scalar, fields, written
from roost.workflow.resolver import NotYetKnownError, Resolver

Verdict = Literal["run", "maybe", "skip", "fail"]
_MAX_JOBS = 5000


class JobPreview(Struct, frozen=True):
    """What would become of one leg of a job, and why."""

    workflow: Workflow
    job: Job
    id: str  # with the ids of the jobs that call it
    name: str
    # The secrets that reach it, by upper-case name. None if those are the run's own.
    passed_secrets: frozenset[str] | None
    verdict: Verdict = "run"
    reason: str = ""
    matrix: Object | None = None
    plan: LegPlan | None = None
    runner: Placement | None = None
    contexts: Mapping[str, Value] = {}
    index: int = 0  # its place in its matrix
    caller: "JobPreview | None" = None
    split: Split | str = ""  # where it is prepared, or else any reason why it is not
    review: str = ""  # which it would or may wait for
    is_refused: bool = False  # by its environment, as it would be on GitHub

    def steps_resolver(self) -> Resolver:
        return steps_resolver(self.workflow, self.job, self.contexts)


class Previewer(Struct, frozen=True):
    """Walks a workflow and those that it calls, as a run would."""

    callees: Callees
    placer: Placer
    matrix: Mapping[str, Sequence[str]]
    environments: Mapping[str, Protection] = {}  # by name, in lower case
    expects_success: bool = True  # Without it, a job that runs only after a failure may run.

    def preview(
        self,
        workflow: Workflow,
        contexts: Object,
        ids: Sequence[str],
        caller: JobPreview | None = None,
    ) -> list[JobPreview]:
        previews: list[JobPreview] = []
        results: dict[str, JobResult] = {}
        for job in selected_jobs(workflow, ids):
            name = job.name.text if isinstance(job.name, Scalar) else job.id
            base = JobPreview(workflow, job, job.id, name, None)
            if caller:
                base = _called(base, caller)
            resolver = job_resolver(workflow, job, contexts, results)
            try:
                legs = self._job(base, resolver, results)
            except RoostError as error:
                legs = [replace(base, verdict="fail", reason=str(error))]
            result = _expected_result(job, legs, upstream_results(workflow, job, results))
            is_open = result.result == "success" and not self.expects_success
            results[job.id] = replace(result, result=UNKNOWN) if is_open else result
            previews += legs
            if len(previews) > _MAX_JOBS:
                break
        return previews

    def _job(
        self, base: JobPreview, resolver: Resolver, results: dict[str, JobResult]
    ) -> list[JobPreview]:
        job, holds = base.job, resolver.holds(base.job.condition)
        if holds is False:
            reason = why_skipped(base.workflow, job, resolver, results)
            return [replace(base, verdict="skip", reason=reason)]
        if holds is None:
            reason = "it depends on whether the jobs that it needs run"
            if job.condition and resolver.holds(None):
                reason = explain(job.condition, resolver, "is decided as the run goes")
            base = replace(base, verdict="maybe", reason=reason)
        try:
            strategy = expand_strategy(job, resolver)
        except NotYetKnownError:
            base = replace(base, reason=base.reason or "its matrix is decided as the run goes")
            return self._leg(base, Leg(None, ""), resolver.plus(matrix=UNKNOWN, strategy=UNKNOWN))
        previews: list[JobPreview] = []
        for index, leg in enumerate(strategy.legs):
            if is_selected(leg, self.matrix) and len(previews) <= _MAX_JOBS:
                scoped = resolver.plus(matrix=leg.matrix, strategy=strategy.context(index))
                previews += self._leg(replace(base, index=index), leg, scoped)
        return previews or [replace(base, verdict="skip", reason=NO_LEG_SELECTED)]

    def _leg(self, base: JobPreview, leg: Leg, resolver: Resolver) -> list[JobPreview]:
        job = base.job
        base = replace(base, matrix=leg.matrix, contexts=resolver.scope.contexts)
        try:
            with suppress(NotYetKnownError):
                callers = base.name.rpartition(" / ")[0] if "/" in base.id else ""
                name = " / ".join(filter(None, (callers, leg_name(job, leg, resolver))))
                base = replace(base, name=name)
            if job.uses:
                return self._call(base, resolver)
            base = replace(base, plan=(plan := plan_leg(job, resolver)))
            runner, note = self.placer.place(plan.request)
            split: Split | str = ""
            if runner.prepare_on:
                split = split_job(job.steps, base.steps_resolver(), runner, self.placer.runners)
            base = replace(base, runner=runner, reason=base.reason or note, split=split)
            return [self._protected(base, resolver)]
        except NotYetKnownError:
            return [self._protected(self._placed_if_known(base, resolver), resolver)]
        except OtherSystemError as error:
            return [replace(base, verdict="skip", reason=str(error))]
        except RoostError as error:
            return [replace(base, verdict="fail", reason=str(error))]

    def _protected(self, base: JobPreview, resolver: Resolver) -> JobPreview:
        """Adds what the job's environment would say to it."""
        if base.verdict in ("skip", "fail"):
            return base
        ref = to_string(lookup(base.contexts.get("github"), "ref"))
        try:
            name = environment_name(base.job, resolver)
        except NotYetKnownError:
            if all(rules.is_open_to(ref) for rules in self.environments.values()):
                return base
            review = "its environment is decided as the run goes, and may be a protected one"
            return replace(base, review=review)
        rules = self.environments.get(name.lower(), Protection())
        if refusal := rules.refusal(name, ref):
            return replace(base, verdict="fail", reason=refusal, is_refused=base.verdict == "run")
        if not rules.reviewers:
            return base
        others = ", but not by whoever starts the run" if rules.prevent_self_review else ""
        return replace(base, review=f"it waits for {awaited_review(name, rules.reviewers)}{others}")

    def _placed_if_known(self, base: JobPreview, resolver: Resolver) -> JobPreview:
        """Places a job by `runs-on` alone, which is often known when its image is not."""
        try:
            return replace(base, runner=self.placer.place(runner_request(base.job, resolver))[0])
        except NotYetKnownError:
            return replace(base, reason=base.reason or "its runner is decided as the run goes")
        except RoostError as error:
            verdict: Verdict = "skip" if isinstance(error, OtherSystemError) else "fail"
            return replace(base, verdict=verdict, reason=str(error))

    def _call(self, base: JobPreview, resolver: Resolver) -> list[JobPreview]:
        path = callee_path(base.workflow, base.job) or ""
        if not (callee := self.callees.workflows.get(path)):
            return [replace(base, verdict="maybe", reason=self.callees.unreachable[path])]
        contexts = callee_contexts(resolver, call_inputs(base.job, resolver, callee))
        return self.preview(callee, contexts, (), base)


def _called(preview: JobPreview, caller: JobPreview) -> JobPreview:
    inherits = written(caller.job.secrets) == "inherit"
    passed = frozenset(map(str.upper, fields(caller.job.secrets)))
    return replace(
        preview,
        id=f"{caller.id}/{preview.id}",
        name=f"{caller.name} / {preview.name}",
        passed_secrets=caller.passed_secrets if inherits else passed,
        verdict=caller.verdict,
        reason=caller.reason,
        caller=caller,
    )


def _expected_result(job: Job, legs: list[JobPreview], upstream: frozenset[Value]) -> JobResult:
    verdicts = {leg.verdict for leg in legs}
    result: Conclusion | Unknown = "skipped"
    if any(leg.is_refused and not (leg.plan and leg.plan.continue_on_error) for leg in legs):
        result = "failure"
    # A job that no runner here serves would run elsewhere, so it does not hide its dependents.
    elif "run" in verdicts or any(leg.verdict == "fail" and leg.plan for leg in legs):
        result = "success"
    elif verdicts & {"maybe", "fail"}:
        result = UNKNOWN
    has_outputs = result != "skipped" and (job.outputs or job.uses)
    return JobResult(result, UNKNOWN if has_outputs else {}, upstream)
