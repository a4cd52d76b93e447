"""Brings a job that has taken a workspace over to the step at which it goes on."""

from collections.abc import Iterator

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.host.executor import HostExecutor
from roost.planning.runners import count_of
from roost.planning.step_names import step_name
from roost.worker.output.masking import Masker
from roost.worker.output.recorder import Recorder, StepLog
from roost.worker.resuming.edits import bring_in_edits, point_at_run
from roost.worker.resuming.staleness import Doubt, find_doubts, first_unfinished
from roost.worker.resuming.state import Effects, JobState, Post, unseal
from roost.worker.resuming.trail import Trail
from roost.worker.runtime.git_credentials import log_in_again
from roost.worker.runtime.job_context import Exports, JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import Task
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.steps.runner import StepRunner
from roost.workflow.model import flatten


def read_state(spec: JobSpec, secrets: JobSecrets, masker: Masker) -> JobState:
    """The state in the job's folder, whose masks hold from now on."""
    state = JobState.read(spec)
    if state.fixed_path != spec.fixed_path:
        fault = f"the job's folder was at {state.fixed_path or 'a container'}, and cannot be now"
        raise RoostError(f"{fault}; start a new run")
    own = Masker(secrets.masks)
    for sealed in state.masks:
        masker.add(unseal(sealed, str, own) or "")
    return state


class Restoration:
    """Applies the edits, decides how many steps are reused, and restores what those have left."""

    def __init__(
        self, job: JobContext, scope: StepScope, runner: StepRunner, trail: Trail, log: StepLog
    ) -> None:
        self._job, self._scope, self._runner, self._trail = job, scope, runner, trail
        self._log, self._spec = log, job.spec
        self._steps = {step.id: step for step in flatten(job.spec.job.steps)}
        self._is_resume = job.spec.predecessor.run_id != job.spec.run_id

    def restore(self, state: JobState) -> None:
        spec, secrets = self._spec, Masker(self._job.secrets.masks)
        if spec.snapshot and self._is_resume:
            bring_in_edits(spec, state, spec.snapshot)
            state.write(spec)  # The edits are known from now on, whatever follows.
            if not (spec.hold and spec.has_containers):  # Those see only the first run's.
                point_at_run(spec, state)
        old, new = state.checkpoint, self._job.variables["ROOST_CHECKPOINT_DIR"]
        effects = [unseal(s.effects.replace(old, new), Effects, secrets) for s in state.steps]
        doubts = [*self._given_doubts(state), *find_doubts(self._process(effects), state, effects)]
        if unseal(state.env, dict[str, str], secrets) is None:
            doubts.append(Doubt(0, "a secret in the job's env has changed"))
        doubt = min(doubts, key=lambda doubt: doubt.place)
        doubt = first_unfinished(spec.job.steps, doubt.place) or doubt
        reused = list(filter(None, effects[: doubt.place]))
        self._trail.steps = list(zip(state.steps, reused, strict=False))
        self._apply(reused)
        self._trail.save(self._log.masker, [])
        self._announce(state, doubt)

    def list_reused(self, recorder: Recorder, numbers: Iterator[int]) -> None:
        resolver = self._scope.resolver(self._scope.environment(), {})
        for result in (result for _, effects in self._trail.steps for result in effects.results):
            step = self._steps[result.id]
            name, line = step_name(step, resolver), step.span.line
            recorder.list_reused(next(numbers), name, line, result.outcome, result.conclusion)

    def _given_doubts(self, state: JobState) -> Iterator[Doubt]:
        spec = self._spec
        yield Doubt(len(state.steps), "")
        if spec.takes_over and spec.takes_over.from_step is not None:
            yield Doubt(spec.takes_over.from_step, "--from names it")
        if spec.prepared_steps and spec.attempt > 1:
            yield Doubt(spec.prepared_steps, "the job has a new attempt")
        if not self._job.executor.has_earlier_files:
            yield Doubt(0, "what earlier steps changed in the container is lost")

    def _process(self, effects: list[Effects | None] | list[Effects]) -> StepProcess:
        """The means to run a program of Roost's own, with the PATH that the steps have left."""
        exports, job = Exports({}, []), self._job
        exports.apply({}, [folder for known in filter(None, effects) for folder in known.path])
        watch = self._scope.stop.forced
        return StepProcess(job, self._log, exports, {}, {}, watch, {}, job.temporary_name(""))

    def _apply(self, reused: list[Effects]) -> None:
        job, scope = self._job, self._scope
        for effects in reused:
            scope.exports.apply(effects.env, effects.path)
            for result in effects.results:
                step = self._steps[result.id]
                scope.record(step, result.outputs, result.outcome, result.conclusion)
            if effects.matchers is not None:
                job.matchers.clear()
                job.matchers.update(effects.matchers)
            job.subjects.update(effects.subjects)
        if reused and isinstance(job.executor, HostExecutor):
            job.executor.extend_path(reused[-1].path_tail)
        for login in (login for effects in reused for login in effects.logins):
            log_in_again(self._process([]), login)
        posts = (post for effects in reused for post in effects.posts)
        for post in sorted(posts, key=lambda post: post.order):
            self._register(post)

    def _register(self, post: Post) -> None:
        task = Task(self._steps[post.id], self._scope)
        for inner in post.inside:
            scope = replace(
                task.scope,
                source=inner.source,
                contexts=task.scope.contexts | {"inputs": inner.inputs},
                github=task.scope.github | inner.github,
                origin=inner.origin,
                run_defaults={},
                env=inner.env,
                parent=task.scope,
                steps=inner.steps,
                result=inner.result,
            )
            task = Task(inner.step, scope, task)
        self._runner.states[task.key] = post.state
        self._runner.register_post(task)

    def _announce(self, state: JobState, doubt: Doubt) -> None:
        spec, log = self._spec, self._log
        resolver = self._scope.resolver(self._scope.environment(), {})
        names = [f'"{step_name(step, resolver)}"' for step in spec.job.steps]
        target = (*names, "the post steps")[doubt.place]
        if self._is_resume:
            edits = count_of(len(state.edits), "edited file")
            log.say(f"Taking over the workspace of run {spec.predecessor.run_id}, with {edits}.")
        if doubt.place < len(state.steps):
            log.notice(f"Going back to {target}, because {doubt.reason}.")
        elif self._is_resume:
            log.say(f"Going on at {target}.")
        for name, (finished, _) in zip(names, self._trail.steps, strict=False):
            if finished.has_run_post and self._is_resume:
                log.say(f"The post step of {name} ran after the failure, and may have undone it.")
