"""A step, or one stage of its action: what its expressions see, its limits and its result."""

import time
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from roost.expressions.values import Object
from roost.planning.conditions import Conclusion
from roost.worker.runtime import env_files
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.step_scope import StepScope
from roost.worker.stopping import Interruption, Watch
from roost.workflow.model import Step
from roost.workflow.nodes import Expression
from roost.workflow.references import Reference, RemoteReference, SiblingReference
from roost.workflow.resolver import Resolver


class Stage(Struct, frozen=True):
    name: Literal["Pre", "Post"]
    condition: Expression | None  # none means always()
    work: Callable[[StepProcess, Resolver], None]


class Task(Struct, frozen=True):
    """A step, or its pre or post stage, in the scope where it runs."""

    step: Step
    scope: StepScope
    caller: "Task | None" = None  # the step that uses the composite action that this is in
    stage: Stage | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """Names the step in the job, and is the same for all its stages."""
        return (*self.caller.key, self.step.id) if self.caller else (self.step.id,)

    @property
    def line(self) -> int:
        """Its line in the workflow, also for a step inside a composite action."""
        return self.caller.line if self.caller else self.step.span.line

    def holds(self, resolver: Resolver) -> bool:
        if self.stage:
            return self.stage.condition is None or bool(resolver.holds(self.stage.condition))
        return bool(resolver.holds(self.step.condition))


class Prepared(Struct, frozen=True):
    """A task that is about to run, with what its expressions see."""

    task: Task
    resolver: Resolver
    env: dict[str, str]
    own_env: dict[str, str]  # the part of `env` that the step itself sets
    github: Object  # the step's own part of that context
    files: str  # how the paths of GITHUB_ENV and its siblings start
    after_cancel: bool


class Limits(Struct, frozen=True):
    """What ends a step, whatever its condition says."""

    outer: Watch
    deadline: float = float("inf")

    def reached(self) -> Interruption | None:
        if interruption := self.outer():
            return interruption
        if time.time() >= self.deadline:
            return Interruption("the step ran past its timeout-minutes", "failure")
        return None


class Result(Struct, frozen=True):
    outcome: Conclusion
    conclusion: Conclusion
    reason: str = ""
    process: StepProcess | None = None

    @property
    def outputs(self) -> Object:
        """The step's outputs. Names ignore case, so the last of several spellings counts."""
        given = self.process.outputs if self.process else {}
        return dict({name.lower(): (name, value) for name, value in given.items()}.values())


SKIPPED = Result("skipped", "skipped")


def absolute_reference(step: Step, origin: RemoteReference | None) -> Reference | None:
    if isinstance(step.action, SiblingReference) and origin:
        return replace(origin, path=step.action.path)
    return step.action


def prepare(task: Task, job: JobContext) -> Prepared:
    step, scope, job_wide = task.step, task.scope, bool(task.stage)
    after_cancel = bool(scope.stop.reason)
    files = job.temporary_name("")
    github: Object = {name.lower(): files + name for name in env_files.NAMES}
    if not task.caller:
        github["action"] = step.id
    if isinstance(action := absolute_reference(step, scope.origin), RemoteReference):
        github |= {"action_repository": action.repository, "action_ref": action.ref}
    elif isinstance(action, SiblingReference):
        own = job.spec.github
        github |= {"action_repository": own("repository"), "action_ref": own("sha")}
    elif action:
        github |= {"action_repository": "", "action_ref": ""}
    env = scope.environment()
    resolver = scope.resolver(env, github, job_wide)
    if own_env := resolver.variables(step.env, "env"):
        env |= own_env
        resolver = scope.resolver(env, github, job_wide)
    return Prepared(task, resolver, env, own_env, github, files, after_cancel)
