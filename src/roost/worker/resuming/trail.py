"""Follows a job from step to step, so that its `JobState` can be stored whenever it stops."""

import os
import re
from bisect import bisect

from roost import process_table
from roost.executors.host.executor import HostExecutor
from roost.processes import MARKER, STEP_MARKER
from roost.worker.output.masking import Masker
from roost.worker.resuming.state import Effects, FinishedStep, InnerStep, JobState, Post, seal
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import Task
from roost.worker.steps.runner import StepRunner
from roost.worker.steps.sequence import StepSequence
from roost.workflow.model import flatten

_SERIAL = re.compile(rf"{STEP_MARKER}=.*/_(\d+)_STATE".encode(), re.DOTALL)


class Trail:
    """The steps that have finished before any failure. Little is done until it is saved."""

    def __init__(self, job: JobContext, scope: StepScope, runner: StepRunner) -> None:
        self._job, self._scope, self._runner = job, scope, runner
        self._env = dict(scope.exports.env)
        self.steps: list[tuple[FinishedStep, Effects]] = []
        self._programs: dict[int, str] | None = None
        self._results = 0

    def begin(self) -> None:
        """Takes all that the job has now as given. Call it before the first step that runs."""
        self._scope.exports.take_changes()
        self._job.traces.take()
        self._matchers, self._subjects = dict(self._job.matchers), len(self._job.subjects)
        self._began = self._now()

    def add_step(self, sequence: StepSequence) -> None:
        job, traces = self._job, self._job.traces.take()
        env, path = self._scope.exports.take_changes()
        effects = Effects(
            results=sequence.results[self._results :],
            env=env,
            path=path,
            path_tail=list(
                job.executor.path_tail if isinstance(job.executor, HostExecutor) else ()
            ),
            matchers=None if job.matchers == self._matchers else dict(job.matchers),
            subjects=dict(list(job.subjects.items())[self._subjects :]),
            mentions=traces.mentions,
            logins=traces.logins,
        )
        step = FinishedStep("", self._began, self._now(), next(job.serial), traces.checkouts)
        self.steps.append((step, effects))
        self._results, self._began = len(sequence.results), step.ended
        self._matchers, self._subjects = dict(job.matchers), len(job.subjects)

    def left_running(self) -> dict[int, str]:
        """A program that each finished step has left running, by the step's place.

        The first answer stands, since the steps that follow a failure may well end them.
        """
        if self._programs is None:
            self._programs, serials = {}, [step.serial for step, _ in self.steps]
            marker = os.fsencode(f"{MARKER}={self._job.spec.marker}")
            for pid in sorted(process_table.all_pids()):
                if marker in (entries := process_table.environment(pid)):
                    for found in filter(None, map(_SERIAL.fullmatch, entries)):
                        if (place := bisect(serials, int(found[1]))) < len(serials):
                            name = process_table.read(pid, "comm").decode(errors="replace")
                            self._programs.setdefault(place, name.strip())
        return self._programs

    def save(self, masker: Masker, ran_posts: list[Task]) -> None:
        """Stores the job's state. `masker` is the job's, with all that its steps have masked."""
        from roost.worker.resuming.staleness import setting_of, step_fingerprint

        job, spec, secrets = self._job, self._job.spec, Masker(self._job.secrets.masks)
        posts: dict[str, list[Post]] = {}
        for order, task in enumerate(self._runner.posts.values()):
            post = Post(order, task.key[0], _inner_steps(task), self._runner.states[task.key])
            posts.setdefault(post.id, []).append(post)
        undone = {task.key[0] for task in ran_posts}
        for (finished, effects), step in zip(self.steps, spec.job.steps, strict=False):
            ids = [one.id for one in flatten((step,))]
            effects.posts = [post for id in ids for post in posts.get(id, ())]
            finished.fingerprint, finished.effects = (
                step_fingerprint(spec, step),
                seal(effects, secrets),
            )
            finished.has_run_post |= not undone.isdisjoint(ids)
        JobState(
            fixed_path=spec.fixed_path,
            checkpoint=job.variables["ROOST_CHECKPOINT_DIR"],
            setting=setting_of(spec),
            env=seal(self._env, secrets),
            masks=[seal(mask, secrets) for mask in masker.secrets - secrets.secrets],
            serial=next(job.serial),
            steps=[finished for finished, _ in self.steps],
        ).write(spec)

    def _now(self) -> int:
        """The time that a file of the job would be given now, which may be a file server's."""
        try:
            os.utime(root := self._job.spec.folders.root)
            return os.stat(root).st_mtime_ns
        except OSError:  # A step may have removed it.
            return 0


def _inner_steps(task: Task) -> list[InnerStep]:
    if not task.caller:
        return []
    scope, outer = task.scope, task.caller.scope.github
    inner = InnerStep(
        step=task.step,
        source=scope.source,
        inputs=scope.contexts["inputs"],
        github={name: value for name, value in scope.github.items() if outer.get(name) != value},
        origin=scope.origin,
        env=scope.env,
        steps=scope.steps,
        result=scope.result,
    )
    return [*_inner_steps(task.caller), inner]
