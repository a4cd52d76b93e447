"""Takes a job through its steps in order, with some of them left running in the background."""

from collections.abc import Callable, Iterator
from functools import partial
from threading import Event, Semaphore, Thread

from msgspec import Struct
from msgspec.structs import replace

from roost.expressions.values import Object
from roost.planning.conditions import Conclusion
from roost.planning.step_names import CONTROL_NAMES, step_name
from roost.worker.output.recorder import Recorder, StepLog
from roost.worker.runtime.step_scope import StepScope
from roost.worker.runtime.tasks import SKIPPED, Limits, Prepared, Result, Task
from roost.worker.steps.runner import StepRunner
from roost.worker.steps.shown_script import shown_script
from roost.worker.stopping import Interruption, StepStoppedError
from roost.workflow.model import Step
from roost.workflow.resolver import Resolver

MAX_BACKGROUND_STEPS = 10


class _Background(Struct):
    task: Task
    name: str
    unwanted: Event
    thread: Thread | None = None
    result: Result = Result("failure", "failure", "the step ended without a result")
    collected: bool = False


class StepResult(Struct, frozen=True, array_like=True):
    """How one of the job's own steps has ended."""

    id: str
    outputs: Object
    outcome: Conclusion
    conclusion: Conclusion


class StepSequence:
    """Runs a job's pre stages, steps and post stages, and notes the first failure."""

    def __init__(
        self,
        runner: StepRunner,
        scope: StepScope,
        recorder: Recorder,
        after_failure: Callable[[], None],
        numbers: Iterator[int],
    ) -> None:
        """`numbers` are those under which the steps log."""
        self.results: list[StepResult] = []  # in the order in which they became known
        self.ran_posts: list[Task] = []
        self.first_failure: tuple[str, Result] | None = None  # with the step's name
        self.ended_with_training = False  # The last step was a training, which finished.
        self._runner = runner
        self._scope = scope
        self._recorder = recorder
        self._after_failure = after_failure
        self._numbers = numbers
        self._background: dict[str, _Background] = {}
        self._slots = Semaphore(MAX_BACKGROUND_STEPS)

    @property
    def is_going_well(self) -> bool:
        stop = self._scope.stop
        return not (self.first_failure or stop.reason or stop.terminated)

    def run_pre_stages(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._run_task(task)

    def run_step(self, step: Step) -> None:
        for member in step.members:
            self._run_task(Task(member, self._scope))
        if step.kind in CONTROL_NAMES:
            self._control(step)
        else:
            self._run_task(Task(step, self._scope))

    def finish(self) -> None:
        """Waits for the background steps, and runs the post stages."""
        for name, result in self._collect(list(self._background.values())):
            self._count(name, result)
        self._runner.tests.finish()
        for task in self._runner.post_tasks(self._scope):
            self._run_task(task)

    def _run_task(self, task: Task) -> None:
        step, stop = task.step, self._scope.stop
        in_background = step.background and not task.stage
        if in_background:
            exports, steps = self._scope.exports.fork(), dict(self._scope.steps)
            task = Task(step, replace(self._scope, exports=exports, steps=steps))
        out_of_time = stop.forced() or stop.terminated
        begun = SKIPPED if out_of_time else self._runner.begin(task)
        resolver = begun.resolver if isinstance(begun, Prepared) else None
        name = _name(task, resolver)
        script = shown_script(step.run, resolver.scope) if resolver else ""
        log = self._recorder.start_step(next(self._numbers), name, task.line, script)
        if in_background and isinstance(begun, Prepared):
            entry = self._background[step.id.lower()] = _Background(task, name, Event())
            entry.thread = Thread(target=self._run_in_thread, args=(entry, begun, log), daemon=True)
            entry.thread.start()
            return
        limits = Limits(stop.forced)
        result = begun if isinstance(begun, Result) else self._runner.perform(begun, log, limits)
        _end(log, result)
        if not task.stage:
            self._record(step, result)
            self.ended_with_training = bool(result.process and result.process.has_trained)
        elif task.stage.name == "Post" and result.process:
            self.ran_posts.append(task)
        self._count(name, result)

    def _record(self, step: Step, result: Result) -> None:
        outputs = result.outputs if step.has_own_id else {}
        self._scope.record(step, outputs, result.outcome, result.conclusion)
        self.results.append(StepResult(step.id, outputs, result.outcome, result.conclusion))

    def _count(self, name: str, result: Result) -> None:
        if result.conclusion == "failure":
            self._scope.result = "failure"
            self._after_failure()
        timed_out = result.conclusion == "cancelled" and self._scope.stop.timed_out
        if result.conclusion == "failure" or timed_out:
            self.first_failure = self.first_failure or (name, result)

    def _run_in_thread(self, entry: _Background, prepared: Prepared, log: StepLog) -> None:
        with self._slots:
            if interruption := self._watch_background(entry):
                entry.result = Result("cancelled", "cancelled", interruption.reason)
            else:
                limits = Limits(partial(self._watch_background, entry))
                entry.result = self._runner.perform(prepared, log, limits)
        _end(log, entry.result)

    def _watch_background(self, entry: _Background) -> Interruption | None:
        """Why a background step must end. As on GitHub, a cancel ignores its condition."""
        stop = self._scope.stop
        reason = "a later step cancelled it" if entry.unwanted.is_set() else stop.reason
        return stop.forced() or (Interruption(reason) if reason else None)

    def _control(self, step: Step) -> None:
        """Waits for or cancels background steps, whatever came before, so that none is left."""
        task = Task(step, self._scope)
        name = _name(task, None)
        log = self._recorder.start_step(next(self._numbers), name, task.line)
        ids = [member.id for member in step.members] + [target.text for target in step.targets]
        entries = [entry for id in ids if (entry := self._background.get(id.lower()))]
        if step.kind == "wait-all":
            entries = [entry for entry in self._background.values() if not entry.collected]
        if step.kind == "cancel":
            for entry in entries:
                entry.unwanted.set()
        self._collect(entries)
        failed = next((e for e in entries if e.result.conclusion == "failure"), None)
        result = Result("success", "success")
        if failed and step.kind != "cancel":
            result = Result("failure", "failure", f'"{failed.name}" failed')
            result = self._runner.conclude(task, result)
            self._count(failed.name, replace(failed.result, conclusion=result.conclusion))
        elif step.kind != "cancel" and any(e.result.conclusion == "cancelled" for e in entries):
            result = Result("cancelled", "cancelled")
        _end(log, result)
        self._record(step, result)

    def _collect(self, entries: list[_Background]) -> list[tuple[str, Result]]:
        """Waits for the steps, and only now lets later ones see their outputs and variables."""
        for entry in (entry for entry in entries if not entry.collected):
            assert entry.thread
            entry.thread.join()
            entry.collected, result = True, entry.result
            self._scope.exports.apply(*entry.task.scope.exports.take_changes())
            self._record(entry.task.step, result)
            if result.outcome == "success":  # Lets go of its copies of `env` and `steps`.
                entry.task = Task(entry.task.step, self._scope)
                entry.result = replace(result, process=None)
        return [(entry.name, entry.result) for entry in entries]


def _name(task: Task, resolver: Resolver | None) -> str:
    try:
        name = step_name(task.step, resolver or task.scope.resolver(task.scope.environment(), {}))
    except StepStoppedError:
        name = step_name(task.step)
    return f"{task.stage.name} {name}" if task.stage else name


def _end(log: StepLog, result: Result) -> None:
    if result.reason:
        log.say(f"##[{'error' if result.outcome == 'failure' else 'notice'}]{result.reason}")
    log.end(result.outcome, result.conclusion, result.reason)
