"""The stretch of a job's steps that one attempt runs, and the state that it leaves for another."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from roost.planning.step_names import step_name
from roost.worker.output.recorder import Recorder, StepLog
from roost.worker.resuming.state import JobState
from roost.worker.resuming.trail import Trail
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_scope import StepScope
from roost.worker.steps.runner import StepRunner
from roost.worker.steps.sequence import StepSequence


class Course:
    """Most attempts run all steps. One that takes over starts later; a preparation ends sooner."""

    def __init__(
        self,
        job: JobContext,
        scope: StepScope,
        recorder: Recorder,
        numbers: Iterator[int],
        check_nodes: Callable[[], None],
    ) -> None:
        """`numbers` are those under which the steps log, and `check_nodes` follows a failed one."""
        self._job, self._spec, self._scope = job, job.spec, scope
        self._recorder, self._numbers, self._check_nodes = recorder, numbers, check_nodes
        self.runner = StepRunner(job)
        self.sequence = StepSequence(self.runner, scope, recorder, self._after_failure, numbers)
        self._trail = Trail(job, scope, self.runner)

    def prepare(self, state: JobState | None, log: StepLog) -> None:
        """Restores any earlier attempt's state, and fetches the actions of the steps to run."""
        spec = self._spec
        if state:
            from roost.worker.resuming.restoring import Restoration

            restoration = Restoration(self._job, self._scope, self.runner, self._trail, log)
            restoration.restore(state)
            if not spec.logged_before:
                restoration.list_reused(self._recorder, self._numbers)
        self._start = len(self._trail.steps)
        self._end = max(self._start, spec.prepared_steps) if spec.is_preparation else None
        steps = spec.job.steps[self._start : self._end]
        self._pre_tasks = self.runner.pre_tasks(steps, self._scope, log)

    def run(self, log: StepLog) -> bool:
        """Runs the steps. True if they have prepared the job, which is to go on elsewhere."""
        spec, sequence = self._spec, self.sequence
        self._trail.begin()
        sequence.run_pre_stages(self._pre_tasks)
        for step in spec.job.steps[self._start : self._end]:
            sequence.run_step(step)
            if sequence.is_going_well:
                self._trail.add_step(sequence)
        if spec.is_preparation and sequence.is_going_well:
            for place, program in self._trail.left_running().items():
                name = step_name(spec.job.steps[place])
                log.warn(f'"{name}" left {program} running, which ends with the preparation.')
            self.runner.tests.finish()
            self._trail.save(log.masker, [])
            return True
        for step in spec.job.steps[self._end :] if spec.is_preparation else ():
            sequence.run_step(step)  # for those that follow a failure
        sequence.finish()
        if sequence.is_going_well:
            spec.record_folder.resumable.unlink(missing_ok=True)
        elif spec.takes_over or (spec.is_resumable and sequence.first_failure):
            self._save(log)
        return False

    def _after_failure(self) -> None:
        if self._spec.is_resumable:
            self._trail.left_running()
        self._check_nodes()

    def _save(self, log: StepLog) -> None:
        for place, program in self._trail.left_running().items():
            self._trail.steps[place][0].doubt = f"it left {program} running, which has ended"
        with suppress(OSError):  # A full disk may be why the job failed.
            self._trail.save(log.masker, self.sequence.ran_posts)
