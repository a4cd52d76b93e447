"""Composite actions, whose steps share one log and have a scope and a status of their own."""

from typing import Protocol

from msgspec.structs import replace

from roost.errors import RoostError
from roost.worker.actions.resolver import MAX_NESTING, FoundAction
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import Limits, Prepared, Result, Task
from roost.worker.stopping import Interruption, StepStoppedError
from roost.workflow.nodes import written


class Runner(Protocol):
    """What a composite action needs of the `StepRunner` that called it."""

    def begin(self, task: Task) -> Prepared | Result:
        """Make the task ready to run, or return its result if it is not to run."""

    def perform(self, prepared: Prepared, log: StepLog, limits: Limits) -> Result:
        """Run the task to its end. Return a failure rather than raise it."""


def inner_scope(
    task: Task,
    prepared: Prepared | None,
    found: FoundAction,
    inputs: dict[str, str],
    job: JobContext,
) -> StepScope:
    """The scope of the action's steps. Without `prepared`, its caller adds nothing to it."""
    outer = task.scope
    github = outer.github | (prepared.github if prepared else {})
    return replace(
        outer,
        source=found.action.source,
        contexts=outer.contexts | {"inputs": dict(inputs)},
        github=github | {"action_path": job.executor.inside(found.folder)},
        origin=found.origin,
        run_defaults={},
        env=outer.env | (prepared.own_env if prepared else {}),
        parent=outer,
        after_cancel=bool(prepared and prepared.after_cancel),
        steps={},
        result="success",
    )


def run_composite(
    runner: Runner,
    prepared: Prepared,
    found: FoundAction,
    inputs: dict[str, str],
    process: StepProcess,
    limits: Limits,
) -> None:
    """Runs the action's steps. After a cancel, each one's condition decides whether it goes on."""
    if len(prepared.task.key) > MAX_NESTING:
        raise RoostError(f"composite actions nest more than {MAX_NESTING} deep")
    scope = inner_scope(prepared.task, prepared, found, inputs, process.job)
    fault = None
    for step in found.action.steps:
        if interruption := limits.reached():
            fault = fault or interruption
            break
        begun = runner.begin(Task(step, scope, prepared.task))
        result = begun if isinstance(begun, Result) else runner.perform(begun, process.log, limits)
        scope.record(step, result.outputs, result.outcome, result.conclusion)
        reason = f"{result.reason} at {scope.source.path}:{step.span.line}"
        if result.conclusion in ("failure", "cancelled") and fault is None:
            fault = Interruption(reason, "failure" if result.outcome == "failure" else "cancelled")
            scope.result = fault.outcome
            if result.process:
                process.env, process.cwd = result.process.env, result.process.cwd
        elif result.outcome == "failure":
            process.log.say(f"##[error]{reason}")
        elif step.is_skipped:
            process.log.warn(f"Inside this action, {written(step.uses)} {step.adaptation}.")
        if result is begun and result.outcome == "failure":
            break  # On GitHub, not even always() steps follow a condition that cannot be evaluated.
    resolver = scope.resolver(scope.environment(), {})
    for name, value in found.action.outputs.items():
        if value:
            process.outputs[name] = resolver.text(value, name)
    if scope.status == "cancelled" and not (fault and fault.outcome == "cancelled"):
        fault = Interruption(scope.stop.reason)
    if fault:
        raise StepStoppedError(fault)
