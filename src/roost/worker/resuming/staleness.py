"""Decides at which step a job goes on: the first whose results may no longer hold."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.preparation import still_running
from roost.worker.resuming.named_files import EditedFiles
from roost.worker.resuming.packages import InstalledPackages
from roost.worker.resuming.state import Effects, JobState
from roost.worker.runtime.step_process import StepProcess
from roost.worker.spec import JobSpec
from roost.workflow.fingerprint import fingerprint
from roost.workflow.model import Step, flatten
from roost.workflow.references import RemoteReference


class Doubt(Struct, frozen=True):
    """A reason to run a step again, and so all that follow it."""

    place: int  # among the job's steps
    reason: str


def setting_of(spec: JobSpec) -> str:
    """A fingerprint of what the job gives all of its steps."""
    contexts = [spec.contexts.get(name) for name in ("inputs", "matrix", "needs", "vars")]
    nodes = (spec.workflow_env, spec.workflow_run_defaults, spec.job.env, spec.job.run_defaults)
    return fingerprint(contexts, nodes, "" if spec.prepared_steps else spec.runner.setup)


def step_fingerprint(spec: JobSpec, step: Step) -> str:
    actions = (one.action for one in flatten((step,)))
    return fingerprint(
        step, [spec.pins.commit(a) for a in actions if isinstance(a, RemoteReference)]
    )


def find_doubts(
    process: StepProcess, state: JobState, effects: Sequence[Effects | None]
) -> Iterator[Doubt]:
    """What speaks against the finished steps. `effects` are None where they cannot be unsealed."""
    spec = process.job.spec
    if state.setting != setting_of(spec):
        yield Doubt(0, "the job's env, defaults or inputs, or its runner's setup, have changed")
    for place, finished in enumerate(state.steps):
        step = spec.job.steps[place : place + 1]
        if not step or finished.fingerprint != step_fingerprint(spec, *step):
            yield Doubt(place, "the workflow has changed there")
        elif finished.doubt:
            yield Doubt(place, finished.doubt)
        elif effects[place] is None:
            yield Doubt(place, "a secret that it used has changed")
    if state.edits:
        yield from _from_edits(process, state, effects)


def first_unfinished(steps: Sequence[Step], place: int) -> Doubt | None:
    """The step to go back to because it was still in the background at this place, if any was."""
    first = place
    while running := still_running(steps[:first]):
        first = steps.index(running[0])
    return Doubt(first, "it was still running in the background") if first < place else None


def _from_edits(
    process: StepProcess, state: JobState, effects: Sequence[Effects | None]
) -> Iterator[Doubt]:
    job = process.job
    for path, time in state.edits.items():
        if time and (place := state.step_at(time)) is not None:
            yield Doubt(place, f"it changed {path}, which you have edited")
    edited = EditedFiles(state.edits, job.workspace, job.spec.folders.workspace)
    for place, known in enumerate(effects):
        if known and (path := edited.named_in(known.mentions)):
            yield Doubt(place, f"it reads {path}, which you have edited")
            break
    yield from _from_packages(process, state)


def _from_packages(process: StepProcess, state: JobState) -> list[Doubt]:
    """Also removes the stale ones, including those of the step that failed."""
    packages, steps = InstalledPackages(process), process.job.spec.job.steps
    stale, doubts = [], []
    for package, path in packages.missing(state.edits):
        places = [place for place in map(state.step_at, package.times) if place is not None]
        if places:
            _refuse_if_downloaded(steps[places[0] : places[0] + 1], path)
            verb = "built a wheel" if package.info.endswith(".whl") else "installed a copy"
            doubts.append(Doubt(places[0], f"it {verb} of the package that {path} belongs to"))
        if places or (state.steps and package.times[0] > state.steps[-1].ended):
            stale.append(package)
    for package in stale:
        packages.remove(package)
    return doubts


def _refuse_if_downloaded(steps: tuple[Step, ...], path: str) -> None:
    for action in (step.action for step in flatten(steps)):
        if isinstance(action, RemoteReference) and action.repository.endswith("download-artifact"):
            fault = f"the package that {path} belongs to was built by another job, before the edit"
            raise RoostError(f"{fault}; start a new run")
