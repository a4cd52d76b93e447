"""Runs one step of any kind: its condition, its time limit and `continue-on-error`."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from roost.errors import RoostError
from roost.expressions.values import Object, to_string
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import SKIPPED, Limits, Prepared, Result, Task, prepare
from roost.worker.runtime.training_status import RequeuedError, TrainingError
from roost.worker.steps.run_script import run_script
from roost.worker.stopping import Interruption, StepStoppedError, Watch
from roost.worker.testing.collector import Collector
from roost.workflow.model import Step, flatten

if TYPE_CHECKING:
    from roost.worker.steps.action_stages import ActionStages

_ACTION_VARIABLES = ("action", "action_path", "action_ref", "action_repository")
_LONGEST_TIMEOUT_MINUTES = 1_000_000


class StepRunner:
    """Runs single steps, and remembers their actions' state and post stages."""

    def __init__(self, job: JobContext) -> None:
        self.training_error: TrainingError | None = None
        self._job = job
        self.tests = Collector(job)
        self.posts: dict[tuple[str, ...], Task] = {}  # by the key of their step
        self.states: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)

    @cached_property
    def _actions(self) -> "ActionStages":
        from roost.worker.steps.action_stages import ActionStages

        return ActionStages(self._job, self, self.posts, self.tests)

    def pre_tasks(self, steps: tuple[Step, ...], scope: StepScope, log: StepLog) -> list[Task]:
        if not any(step.action for step in flatten(steps)):
            return []  # without importing what only actions need
        return list(self._actions.pre_tasks(steps, scope, log))

    def register_post(self, task: Task) -> None:
        """Queues the post stage of a step that ran in an earlier attempt."""
        self._actions.register_post(task)

    def post_tasks(self, scope: StepScope) -> Iterator[Task]:
        """The post stages, last first. Those of background steps now see the job's own scope."""
        for task in reversed(self.posts.values()):
            yield replace(task, scope=task.scope.rejoined(scope))

    def begin(self, task: Task) -> Prepared | Result:
        """The task made ready to run, or its result if it is not to run."""
        if task.step.is_skipped:
            return replace(SKIPPED, reason=f"this step {task.step.adaptation}")
        try:
            prepared = prepare(task, self._job)
            return _with_stoppable_hashing(prepared) if task.holds(prepared.resolver) else SKIPPED
        except (RoostError, OSError) as error:
            return Result("failure", "failure", str(error))

    def perform(self, prepared: Prepared, log: StepLog, limits: Limits) -> Result:
        task, scope = prepared.task, prepared.task.scope
        if task.step.timeout_minutes and (minutes := _timeout_minutes(prepared, log)):
            limits = Limits(limits.outer, min(limits.deadline, time.time() + 60 * minutes))
        if prepared.own_env:
            self._job.traces.mention("\n".join(prepared.own_env.values()), self._job.workspace)
        process = StepProcess(
            job=self._job,
            log=log,
            exports=scope.exports,
            env=prepared.env,
            variables=_variables(prepared, min(limits.deadline, scope.stop.deadline)),
            watch=_watch(prepared, limits),
            state=self.states[task.key],
            files=prepared.files,
        )
        try:
            if task.stage:
                task.stage.work(process, prepared.resolver)
            elif task.step.action:
                self._actions.run_main(prepared, process, limits)
            else:
                run_script(task, process, prepared.resolver, self.tests)
            return Result("success", "success", process=process)
        except StepStoppedError as stopped:
            outcome, reason = stopped.interruption.outcome, str(stopped)
        except RequeuedError as error:
            return self._stop_for_requeue(task, Result("failure", "failure", str(error), process))
        except (RoostError, OSError) as error:
            outcome, reason = "failure", str(error)
            if isinstance(error, TrainingError):
                self.training_error = error
            scope.stop.take_exit_code(process.exit_code)
        return self.conclude(task, Result(outcome, outcome, reason, process))

    def _stop_for_requeue(self, task: Task, result: Result) -> Result:
        """Winds the job up as a cancel does, unless `continue-on-error` lets it go on."""
        if self.conclude(task, result).conclusion == "success":
            return replace(result, outcome="cancelled", conclusion="success")
        task.scope.stop.cancel(result.reason)
        return replace(result, outcome="cancelled", conclusion="cancelled")

    def conclude(self, task: Task, result: Result) -> Result:
        """Applies `continue-on-error`, which may read the step's own outputs."""
        if result.outcome != "failure":
            return result
        if task.step.continue_on_error is not None:
            steps: Object = {task.step.id: {"outputs": result.outputs}}
            try:
                resolver = prepare(task, self._job).resolver.plus(steps=steps | task.scope.steps)
                if resolver.flag(task.step.continue_on_error, "continue-on-error"):
                    return replace(result, conclusion="success")
            except (RoostError, OSError) as error:
                return replace(result, reason=f"{result.reason}\n{error}")
        if task.stage and task.caller:  # On GitHub, it is part of the caller's pre or post step.
            return self.conclude(replace(task.caller, stage=task.stage), result)
        return result


def _timeout_minutes(prepared: Prepared, log: StepLog) -> int:
    """The step's limit, or 0. As on GitHub, a useless value is reported, and the step runs."""
    try:
        minutes = prepared.resolver.number(prepared.task.step.timeout_minutes, "timeout-minutes")
    except (RoostError, OSError) as error:
        log.warn(f"The step has no time limit: {error}")
        return 0
    if minutes and minutes >= 1:
        return int(min(minutes, _LONGEST_TIMEOUT_MINUTES))
    log.warn("The step has no time limit: timeout-minutes must be 1 or more.")
    return 0


def _watch(prepared: Prepared, limits: Limits) -> Watch:
    """What tells whether the step must end."""
    task, outlasts_cancel = prepared.task, prepared.after_cancel

    def watch() -> Interruption | None:
        nonlocal outlasts_cancel
        if interruption := limits.reached():
            return interruption
        if outlasts_cancel or not (reason := task.scope.stop.reason):
            return None
        # GitHub asks the condition once more when the job is cancelled, so always() steps go on.
        with suppress(RoostError, OSError):
            resolver = task.scope.resolver(prepared.env, prepared.github, bool(task.stage))
            outlasts_cancel = task.holds(resolver)
        return None if outlasts_cancel else Interruption(reason)

    return watch


def _with_stoppable_hashing(prepared: Prepared) -> Prepared:
    """The same, with a `hashFiles` that raises StepStoppedError if a cancel ends the step."""
    task, resolver = prepared.task, prepared.resolver
    watch = _watch(prepared, Limits(task.scope.stop.forced))

    def check() -> None:
        if interruption := watch():
            raise StepStoppedError(interruption)

    hash_files = partial(task.scope.hash_files, check=check)
    scope = replace(resolver.scope, functions={**resolver.scope.functions, "hashfiles": hash_files})
    return replace(prepared, resolver=replace(resolver, scope=scope))


def _variables(prepared: Prepared, deadline: float) -> dict[str, str]:
    github = prepared.task.scope.github | prepared.github
    names = (name for name in _ACTION_VARIABLES if name in github)
    variables = {f"GITHUB_{name.upper()}": to_string(github[name]) for name in names}
    return variables | {"ROOST_DEADLINE": str(int(deadline))}
