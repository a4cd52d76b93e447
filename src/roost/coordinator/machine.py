"""A run as a state machine: events in, decisions out, and no I/O.

There are three events: a job's worker has ended, a concurrency group has been entered, and
someone has asked to cancel. Everything else follows from those and the frozen workflows, so a
journal of the three rebuilds the state after a crash.

A job waits for its needs, is decided by its condition, and expands into legs. A leg waits for
`max-parallel`, then for its group, then runs: on a worker, or as the workflow that it calls.
Consequences go on an agenda rather than the stack, which a long chain of skips would overflow.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from roost.coordinator.deadlocks import GroupWaits
from roost.coordinator.decisions import Decision, JoinGroup, LeaveGroup, Start, Stop
from roost.coordinator.tree import JobState, LegState, WorkflowState, worst
from roost.errors import RoostError
from roost.expressions.evaluator import Scope
from roost.expressions.values import Object
from roost.planning.conditions import (
    Conclusion,
    JobResult,
    job_resolver,
    upstream_results,
    why_skipped,
)
from roost.planning.inputs import call_inputs, call_secrets, callee_contexts
from roost.planning.legs import Concurrency, leg_name, plan_leg, resolve_concurrency
from roost.planning.matrix import expand_strategy
from roost.planning.runners import count_of
from roost.planning.selection import NO_LEG_SELECTED, is_selected, selected_jobs
from roost.store.journal import JobConcluded, JobWaiting, RunConcluded
from roost.store.record import RunOptions
from roost.workflow.calls import Callees, callee_path
from roost.workflow.nodes import Node
from roost.workflow.resolver import Resolver


class Machine:
    """The state of one run. Each public method takes an event and returns the decisions."""

    def __init__(
        self,
        workflows: Sequence[WorkflowState],
        callees: Callees,
        options: RunOptions,
        kept: Mapping[str, dict[str, str]],
        left: Mapping[str, Conclusion] = {},
    ) -> None:
        """`kept` has the outputs of jobs that succeeded in the run that this one repeats.

        `left` has the results of those that did not, and are not to run again either.
        """
        self._left = left
        self._roots = workflows
        self._callees = callees
        self._options = options
        self._kept = kept
        self._workflows: dict[str, WorkflowState] = {}
        self._legs: dict[str, LegState] = {}
        self._agenda: deque[Callable[[], None]] = deque()
        self._decisions: list[Decision] = []
        self._waits = GroupWaits()

    def begin(self) -> list[Decision]:
        for workflow in self._roots:
            self._open(workflow, self._options.jobs)
        if not self._roots:
            self._decisions.append(RunConcluded("skipped"))
        return self._settle()

    def entered(self, key: str) -> list[Decision]:
        if (
            (workflow := self._workflows.get(key))
            and not workflow.entered
            and workflow.status is None
        ):
            self._enter(workflow)
        elif (leg := self._legs.get(key)) and leg.stage == "gated":
            self._run(leg)
        return self._settle()

    def ended(self, conclusion: JobConcluded) -> list[Decision]:
        leg = self._legs.get(conclusion.key)
        if leg and leg.stage == "running" and leg.callee is None:
            self._end_leg(leg, conclusion.status, conclusion.reason, conclusion.outputs)
        return self._settle()

    def cancel(self, key: str, reason: str, force: bool = False) -> list[Decision]:
        """Cancel a leg, a workflow, or with an empty key the whole run."""
        if key in self._legs:
            self._cancel_leg(self._legs[key], reason, force)
        elif key in self._workflows:
            self._cancel_workflow(self._workflows[key], reason, force)
        elif not key:
            for root in self._roots:
                self._cancel_workflow(root, reason, force)
        return self._settle()

    def _settle(self) -> list[Decision]:
        while self._agenda:
            self._agenda.popleft()()
        decisions, self._decisions = self._decisions, []
        return decisions

    def _group(
        self, node: Node | None, resolver: Resolver, waiter: LegState | WorkflowState
    ) -> Concurrency | None:
        """The group to wait for. Raises if that wait would never end."""
        if not (node and (concurrency := resolve_concurrency(node, resolver))):
            return None
        workflow = waiter.owner.workflow if isinstance(waiter, LegState) else waiter
        held = list(workflow.groups_held())
        if cause := self._waits.deadlock(concurrency, held):
            message = f"this would wait for ever, in a deadlock: {cause}"
            raise resolver.error(node.span, message, "give each level its own group")
        self._waits.add(waiter, held)
        return concurrency

    # Workflows

    def _open(self, workflow: WorkflowState, job_ids: Sequence[str] = ()) -> None:
        self._workflows[workflow.key] = workflow
        model = workflow.model
        for job in selected_jobs(model, job_ids):
            state = workflow.jobs[job.id] = JobState(
                workflow, job, {n.id for n in model.needed_by(job)}
            )
            state.follows_new_work = bool(
                workflow.caller and workflow.caller.owner.follows_new_work
            )
            for need in state.unmet:
                workflow.jobs[need].dependents.append(state)
            self._decisions.append(state.listing())
        try:
            resolver = Resolver(model.source, Scope(workflow.contexts))
            workflow.concurrency = self._group(model.concurrency, resolver, workflow)
        except RoostError as error:
            self._end_unentered(workflow, "failure", str(error))
            return
        if workflow.concurrency:
            self._decisions.append(JoinGroup(workflow.key, workflow.concurrency))
        else:
            self._enter(workflow)

    def _enter(self, workflow: WorkflowState) -> None:
        workflow.entered = True
        self._agenda += (
            partial(self._decide, job) for job in workflow.jobs.values() if not job.unmet
        )

    def _end_unentered(self, workflow: WorkflowState, status: Conclusion, reason: str) -> None:
        for job in workflow.jobs.values():
            self._decisions.append(JobConcluded(job.key, status, reason))
            workflow.results[job.job.id] = JobResult(status)
        self._agenda.append(partial(self._close, workflow))

    def _cancel_workflow(self, workflow: WorkflowState, reason: str, force: bool) -> None:
        if workflow.status or len(workflow.results) == len(workflow.jobs):
            return
        workflow.cancelled, workflow.forced = workflow.cancelled or reason, workflow.forced or force
        if not workflow.entered:
            self._end_unentered(workflow, "cancelled", reason)
        for job in (job for job in workflow.jobs.values() if job.legs):
            try:
                goes_on = not force and self._resolver(job).holds(job.job.condition)
            except RoostError:
                goes_on = False
            for leg in () if goes_on else job.legs:
                self._cancel_leg(leg, reason, force)

    def _close(self, workflow: WorkflowState) -> None:
        status = worst(result.result for result in workflow.results.values())
        workflow.status = status = "cancelled" if workflow.cancelled else status
        if workflow.concurrency:
            self._decisions.append(LeaveGroup(workflow.key))
        if workflow.caller is None:
            if all(root.status for root in self._roots):
                self._decisions.append(RunConcluded(worst(root.status for root in self._roots)))
            return
        workflow.caller.owner.did_new_work |= any(
            job.did_new_work for job in workflow.jobs.values()
        )
        try:
            self._end_leg(workflow.caller, status, "", _call_outputs(workflow))
        except RoostError as error:
            self._end_leg(workflow.caller, "failure", str(error), {})

    # Jobs

    def _resolver(self, job: JobState) -> Resolver:
        workflow = job.workflow
        return job_resolver(
            workflow.model, job.job, workflow.contexts, workflow.results, bool(workflow.cancelled)
        )

    def _decide(self, job: JobState) -> None:
        workflow, resolver = job.workflow, self._resolver(job)
        try:
            if workflow.forced or not resolver.holds(job.job.condition):
                reason = workflow.cancelled or why_skipped(
                    workflow.model, job.job, resolver, workflow.results
                )
                self._end_unexpanded(job, "cancelled" if workflow.cancelled else "skipped", reason)
                return
            job.strategy = strategy = expand_strategy(job.job, resolver)
            legs = []
            for index, leg in enumerate(strategy.legs):
                if is_selected(leg, self._options.matrix):
                    scoped = resolver.plus(matrix=leg.matrix, strategy=strategy.context(index))
                    key = job.key if leg.matrix is None else f"{job.key}.{index}"
                    listing = job.listing(leg_name(job.job, leg, scoped), key, leg.matrix)
                    legs.append(LegState(job, listing, scoped))
        except RoostError as error:
            self._end_unexpanded(job, "failure", str(error))
            return
        if not legs:
            self._end_unexpanded(job, "skipped", NO_LEG_SELECTED)
        job.legs = legs
        for state in legs:
            self._legs[state.key] = state
            self._decisions.append(state.listing)
        self._fill(job)
        self._agenda.append(partial(self._say_held_back, job))

    def _say_held_back(self, job: JobState) -> None:
        limit = count_of((job.strategy and job.strategy.max_parallel) or 0, "job")
        reason = f"waiting for another job of its matrix to end: max-parallel allows {limit}"
        for leg in (leg for leg in job.legs if leg.stage == "queued"):
            leg.is_held_back = True
            self._decisions.append(JobWaiting(leg.key, reason, cause="max-parallel"))

    def _end_unexpanded(self, job: JobState, status: Conclusion, reason: str) -> None:
        self._decisions.append(JobConcluded(job.key, status, reason))
        self._end_job(job, status)

    def _fill(self, job: JobState) -> None:
        """Lets legs go until `max-parallel` are under way."""
        limit = (job.strategy and job.strategy.max_parallel) or len(job.legs)
        room = limit - sum(leg.stage in ("gated", "running") for leg in job.legs)
        for leg in [leg for leg in job.legs if leg.stage == "queued"][:room]:
            if leg.stage == "queued":  # A sibling may have failed fast just now.
                self._gate(leg)

    def _end_job(self, job: JobState, result: Conclusion) -> None:
        workflow = job.workflow
        upstream = upstream_results(workflow.model, job.job, workflow.results)
        workflow.results[job.job.id] = JobResult(result, dict(job.outputs), upstream)
        for dependent in job.dependents:
            dependent.follows_new_work |= job.follows_new_work or job.did_new_work
            dependent.unmet.remove(job.job.id)
            if not dependent.unmet:
                self._agenda.append(partial(self._decide, dependent))
        if len(workflow.results) == len(workflow.jobs):
            self._agenda.append(partial(self._close, workflow))

    # Legs

    def _gate(self, leg: LegState) -> None:
        job = leg.owner
        leg.stage = "gated"
        if leg.is_held_back:
            self._decisions.append(JobWaiting(leg.key, ""))
        if leg.key in self._kept and not job.follows_new_work:
            self._end_leg(leg, "success", "kept from the earlier run", self._kept[leg.key])
            return
        try:
            leg.plan = None if job.job.uses else plan_leg(job.job, leg.resolver)
            if self._is_left(leg):
                self._end_leg(leg, self._left[leg.key], "left as it was in the earlier run", {})
                return
            leg.concurrency = self._group(job.job.concurrency, leg.resolver, leg)
        except RoostError as error:
            self._end_leg(leg, "failure", str(error), {})
            return
        if leg.concurrency:
            self._decisions.append(JoinGroup(leg.key, leg.concurrency))
        else:
            self._run(leg)

    def _is_left(self, leg: LegState) -> bool:
        return leg.key in self._left and not leg.owner.follows_new_work

    def _run(self, leg: LegState) -> None:
        job, workflow = leg.owner.job, leg.owner.workflow
        leg.stage = "running"
        if leg.plan:
            leg.owner.did_new_work = True
            name, contexts = leg.listing.name, dict(leg.resolver.scope.contexts)
            job = replace(job, cache_mode=workflow.cache_mode(job))
            start = Start(leg.key, name, workflow.model, job, contexts, workflow.secrets, leg.plan)
            self._decisions.append(replace(start, follows_new_work=leg.owner.follows_new_work))
            return
        try:
            path = callee_path(workflow.model, job) or ""
            if not (callee := self._callees.workflows.get(path)):
                raise RoostError(self._callees.unreachable[path])
            contexts = callee_contexts(leg.resolver, call_inputs(job, leg.resolver, callee))
            secrets = call_secrets(job, leg.resolver, workflow.secrets)
        except RoostError as error:
            self._end_leg(leg, "failure", str(error), {})
            return
        leg.callee = WorkflowState(f"{leg.key}/", callee, contexts, secrets, leg)
        self._open(leg.callee)

    def _cancel_leg(self, leg: LegState, reason: str, force: bool) -> None:
        if leg.callee:
            self._cancel_workflow(leg.callee, reason, force)
        elif leg.stage == "running":
            self._decisions.append(Stop(leg.key, reason, force))
        elif leg.stage != "ended":
            self._end_leg(leg, "cancelled", reason, {})

    def _end_leg(
        self, leg: LegState, status: Conclusion, reason: str, outputs: dict[str, str]
    ) -> None:
        job = leg.owner
        excused = status == "failure" and leg.plan and leg.plan.continue_on_error
        leg.stage, leg.result = "ended", "success" if excused else status
        job.outputs |= {name: value for name, value in outputs.items() if value}
        self._decisions.append(JobConcluded(leg.key, status, reason, outputs))
        if leg.concurrency:
            self._decisions.append(LeaveGroup(leg.key))
        if all(other.stage == "ended" for other in job.legs):
            self._end_job(job, worst(other.result for other in job.legs))
            return
        fails_fast = job.strategy and job.strategy.fail_fast and not self._is_left(leg)
        if leg.result == "failure" and fails_fast:
            for other in job.legs:
                self._cancel_leg(other, f'fail-fast: "{leg.listing.name}" failed', False)
        self._agenda.append(partial(self._fill, job))


def _call_outputs(workflow: WorkflowState) -> dict[str, str]:
    jobs: Object = {job_id: result.context() for job_id, result in workflow.results.items()}
    resolver = Resolver(workflow.model.source, Scope(workflow.contexts | {"jobs": jobs}))
    declared = workflow.model.triggers["workflow_call"].outputs
    return {name: resolver.text(node, name) for name, node in declared.items()}
