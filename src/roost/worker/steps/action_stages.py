"""`uses:` steps, in the three stages of an action: pre, main and post."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Literal

from msgspec.structs import replace

from roost.errors import RoostError
from roost.worker.actions import builtins
from roost.worker.actions.inputs import action_inputs, input_variables
from roost.worker.actions.resolver import ActionResolver, FoundAction, walk_uses
from roost.worker.actions.toolchain import provide_tools
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import Limits, Prepared, Stage, Task, absolute_reference, prepare
from roost.worker.services.access import ServiceAccess
from roost.worker.services.cache_mode import announce_cache_mode
from roost.worker.services.package_caches import unshare_for_action
from roost.worker.services.relay import is_mounted
from roost.worker.steps import composite
from roost.worker.testing.collector import Collector
from roost.workflow.action import Hook
from roost.workflow.model import Step
from roost.workflow.nodes import Expression, written
from roost.workflow.references import ImageReference, LocalReference, RemoteReference
from roost.workflow.resolver import Resolver

_FETCHES_FILES = r"checkout|cache|download|upload-artifact/merge"  # in an action's name


class ActionStages:
    """Runs a job's actions, and puts each step's post stage in `posts`, under the step's key."""

    def __init__(
        self,
        job: JobContext,
        runner: composite.Runner,
        posts: dict[tuple[str, ...], Task],
        tests: Collector,
    ) -> None:
        self._job = job
        self._runner = runner
        self._posts = posts
        self._tests = tests
        self._resolver = ActionResolver(job)
        self._service = ServiceAccess()

    def pre_tasks(self, steps: tuple[Step, ...], scope: StepScope, log: StepLog) -> Iterator[Task]:
        """Fetches every published action, as GitHub does first, and yields their pre stages."""
        announce_cache_mode(self._job.spec, log)
        levels: list[tuple[StepScope, Task | None]] = [(scope, None)]  # scope and caller, by depth
        for use in walk_uses(steps, scope.origin, self._resolver.find):
            task, found = Task(use.step, *levels[use.depth]), use.found
            if use.error:
                if task.step.condition is None and not task.caller:
                    raise use.error
                log.warn(f"Line {task.line} will fail if it is reached: {use.error}")
            elif found and found.action.pre:
                yield self._staged(task, "Pre", found, found.action.pre)
            elif found and any(step.action for step in found.action.steps):
                try:
                    prepared = prepare(task, self._job)
                    inputs = _inputs(task, found, prepared.resolver)[0]
                except RoostError:  # They may rest on steps that have yet to run.
                    prepared, inputs = None, {}
                inner = composite.inner_scope(task, prepared, found, inputs, self._job)
                levels[use.depth + 1 :] = [(inner, task)]

    def run_main(self, prepared: Prepared, process: StepProcess, limits: Limits) -> None:
        task, resolver = prepared.task, prepared.resolver
        reference = absolute_reference(task.step, task.scope.origin)
        assert reference
        if task.step.adaptation:
            process.log.say(f"In place of {written(task.step.uses)}, this {task.step.adaptation}.")
        if isinstance(reference, ImageReference):
            from roost.worker.containers.actions import run_image

            given = resolver.variables(task.step.inputs, "with")
            with self._watching(process, task, given):
                run_image(process, self._service, reference.image, given)
            return
        if isinstance(reference, RemoteReference) and builtins.is_built_in(reference):
            given = resolver.variables(task.step.inputs, "with")
            locked = self._job.spec.pins.commit(reference)
            self.register_post(task)
            with self._watching(process, task, given):
                builtins.run(reference, process, given, task.scope.source, locked)
            return
        found = self._resolver.find(reference)
        self._register_post(task, found)
        inputs, warnings = _inputs(task, found, resolver)
        if found.action.pre and isinstance(reference, LocalReference):
            warnings.append("GitHub does not run the pre script of a local action.")
        self._trace(found, inputs)
        for warning in warnings:
            process.log.warn(warning)
        if found.action.using == "composite":
            composite.run_composite(self._runner, prepared, found, inputs, process, limits)
        else:
            with self._watching(process, task, inputs):
                self._run_entry_point(process, found, found.action.main, inputs, True)

    def _watching(
        self, process: StepProcess, task: Task, inputs: dict[str, str]
    ) -> AbstractContextManager[None]:
        """Looks for an action's test results, unless it fetches files, which may be old reports."""
        if re.search(_FETCHES_FILES, written(task.step.uses).partition("@")[0].lower()):
            return self._tests.bringing_files()
        return self._tests.watching(process, task.key, "\n".join(inputs.values()))

    def register_post(self, task: Task) -> None:
        """Queues the step's post stage, if its action has one."""
        reference = absolute_reference(task.step, task.scope.origin)
        if isinstance(reference, RemoteReference) and builtins.is_built_in(reference):
            self._register_built_in_post(task, reference)
        elif reference and not isinstance(reference, ImageReference):
            self._register_post(task, self._resolver.find(reference))

    def _trace(self, found: FoundAction, inputs: dict[str, str]) -> None:
        """Notes the files that the step may read: its inputs', and a local action's own."""
        job, action = self._job, found.action
        job.traces.mention("\n".join(inputs.values()), job.workspace)
        if not found.origin:
            folder = os.path.dirname(action.source.path)
            own = [folder, action.source.path, os.path.join(folder, action.main)]
            job.traces.mention(shlex.join(own), job.workspace)

    def _staged(
        self, task: Task, name: Literal["Pre", "Post"], found: FoundAction, hook: Hook
    ) -> Task:
        def work(process: StepProcess, resolver: Resolver) -> None:
            if name == "Pre":
                self._register_post(task, found)
            inputs = _inputs(task, found, resolver)[0]
            self._run_entry_point(process, found, hook.entry, inputs, False)

        return replace(task, stage=Stage(name, hook.condition, work))

    def _register_post(self, task: Task, found: FoundAction) -> None:
        """Queues the post stage. If pre did so already, it keeps its place, with a newer scope."""
        if found.action.post:
            self._posts[task.key] = self._staged(task, "Post", found, found.action.post)

    def _register_built_in_post(self, task: Task, reference: RemoteReference) -> None:
        def work(process: StepProcess, resolver: Resolver) -> None:
            builtins.run_post(reference, process, resolver.variables(task.step.inputs, "with"))

        if builtins.has_post(reference):
            succeeded = Expression(task.step.span, "success()", bare=True)
            self._posts[task.key] = replace(task, stage=Stage("Post", succeeded, work))

    def _run_entry_point(
        self,
        process: StepProcess,
        found: FoundAction,
        entry: str,
        inputs: dict[str, str],
        is_main: bool,
    ) -> None:
        """Runs one stage of a JavaScript or container action."""
        if found.action.using == "docker":
            from roost.worker.containers.actions import run_container_action

            run_container_action(process, self._service, found, entry, inputs, is_main)
            return
        job, executor = process.job, process.job.executor
        node, inputs = provide_tools(process, found, inputs, is_main)
        script = executor.inside(found.folder / entry)
        if found.origin:
            unshare_for_action(process, found.origin.repository.lower(), inputs)
        env = input_variables(inputs, process.state)
        env |= self._service.variables(process, executor.env)
        options = self._service.relay_options(process) if is_mounted(job) else []
        process.run([node, *options, script], job.workspace, env)


def _inputs(task: Task, found: FoundAction, resolver: Resolver) -> tuple[dict[str, str], list[str]]:
    return action_inputs(found, resolver.variables(task.step.inputs, "with"), resolver)
