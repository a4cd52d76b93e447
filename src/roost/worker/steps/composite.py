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


class Runner(Protocol):
    def begin(self, task: Task) -> Prepared | Result: ...

    def perform(self, prepared: Prepared, log: StepLog, limits: Limits) -> Result: ...


def inner_frame(
    task: Task,
    prepared: Prepared | None,
    found: FoundAction,
    inputs: dict[str, str],
    site: JobContext,
) -> StepScope:
    """Without `prepared`, as before the job's first step, the caller adds nothing to the scope."""
    outer = task.frame
    github = outer.github | (prepared.github if prepared else {})
    return replace(
        outer,
        source=found.action.source,
        contexts=outer.contexts | {"inputs": dict(inputs)},
        github=github | {"action_path": site.executor.inside(found.folder)},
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
    call: StepProcess,
    limits: Limits,
) -> None:
    """When the job is cancelled, each inner step's own condition decides whether it goes on."""
    if len(prepared.task.key) > MAX_NESTING:
        raise RoostError(f"composite actions nest more than {MAX_NESTING} deep")
    frame = inner_frame(prepared.task, prepared, found, inputs, call.site)
    fault = None
    for step in found.action.steps:
        if interruption := limits.reached():
            fault = fault or interruption
            break
        begun = runner.begin(Task(step, frame, prepared.task))
        result = begun if isinstance(begun, Result) else runner.perform(begun, call.log, limits)
        frame.record(step, result.outputs, result.outcome, result.conclusion)
        reason = f"{result.reason} at {frame.source.path}:{step.span.line}"
        if result.conclusion in ("failure", "cancelled") and fault is None:
            fault = Interruption(reason, "failure" if result.outcome == "failure" else "cancelled")
            frame.result = fault.outcome
            if result.call:
                call.env, call.cwd = result.call.env, result.call.cwd
        elif result.outcome == "failure":
            call.log.say(f"##[error]{reason}")
        if result is begun and result.outcome == "failure":
            break  # On GitHub, not even always() steps follow a condition that cannot be evaluated.
    resolver = frame.resolver(frame.environment(), {})
    for name, value in found.action.outputs.items():
        if value:
            call.outputs[name] = resolver.text(value, name)
    if frame.status == "cancelled" and not (fault and fault.outcome == "cancelled"):
        fault = Interruption(frame.stop.reason)
    if fault:
        raise StepStoppedError(fault)
