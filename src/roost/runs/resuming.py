"""Decides what a resumed run does with each job of the earlier one, or refuses to resume it."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.coordinator.loading import LoadedWorkflows, load_stored_workflows
from roost.errors import RoostError, suggest
from roost.planning.conditions import Conclusion
from roost.planning.planned_steps import steps_resolver
from roost.planning.preparation import find_steps
from roost.planning.step_names import step_name
from roost.runs.failures import kept_attempt, read_spec
from roost.runs.request import Resume, WorkingTree
from roost.runs.selection import Selection
from roost.sources.events.request import EventRequest
from roost.store.files import fresh
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.record import KeptWorkspace, Resumption
from roost.store.view import JobView, RunView
from roost.worker.spec import JobSpec
from roost.workflow.fingerprint import fingerprint
from roost.workflow.model import Job, Workflow, flatten
from roost.workflow.nodes import fields

_START_AFRESH = "start a new one with: roost run"


class ResumedJobs(Struct, frozen=True):
    """What becomes of the earlier run's jobs. Those that it does not name run from their start."""

    resumption: Resumption
    kept: dict[str, dict[str, str]]  # the outputs of those that succeeded, by key


def tree_of(run: RunView) -> WorkingTree:
    """What the run asked of its working tree."""
    record = run.record
    if not run.conclusion:
        raise RoostError(f"run {record.id} has not ended; attach to it, or cancel it first")
    if not record.asked:
        kinds = "is a roost train or a forge's, or was made by an earlier release"
        raise RoostError(f"run {record.id} {kinds}; go on with: roost rerun --failed {record.id}")
    if not Path(record.directory).is_dir():
        raise RoostError(f"the checkout of run {record.id}, {record.directory}, is no longer there")
    paths = tuple(workflow.path for workflow in record.workflows if not workflow.not_triggered)
    event = msgspec.convert(record.asked.event, EventRequest)
    return WorkingTree(record.directory, paths, event, record.asked.inputs, record.options, True)


def tree_to_resume(run: RunView, resume: Resume) -> WorkingTree:
    tree = tree_of(run)
    options, adaptations = tree.options, tree.options.adaptations
    skip_steps = tuple(dict.fromkeys((*adaptations.skip_steps, *resume.skip_steps)))
    options = replace(options, adaptations=replace(adaptations, skip_steps=skip_steps))
    if resume.hold_seconds is not None:
        options = replace(options, hold_seconds=resume.hold_seconds)
    return replace(tree, options=options)


class Resumer:
    """Holds the earlier run against the workflows as they are now."""

    def __init__(self, home: Home, run: RunView, resume: Resume, selection: Selection) -> None:
        self._home, self._run, self._resume = home, run, resume
        self._now = _by_path(selection.loaded)
        is_edited = selection.loaded.texts() != run.record.texts
        self._before = _by_path(load_stored_workflows(run.record)) if is_edited else self._now
        self._adaptations = selection.options.adaptations

    def decide(self) -> ResumedJobs:
        run, keys = self._run, self._resume.keys
        ended = [job for job in run.jobs if job.status in ("failure", "cancelled")]
        wanted = [job for job in ended if job.key in keys or not keys]
        if not wanted:
            whose = "that job" if keys else "no job"
            fault = f"{whose} of run {run.record.id} {'did not fail' if keys else 'failed'}"
            raise RoostError(f"{fault}, so there is nothing to resume")
        found = {job.key: self._workspace(job) for job in wanted}
        if not (workspaces := {key: kept for key, kept in found.items() if kept}):
            fault = f'"{wanted[0].name}" of run {run.record.id} left no workspace'
            raise RoostError(f"{fault}, since no step of it failed; {_START_AFRESH}")
        if self._resume.from_step and all(k.from_step is None for k in workspaces.values()):
            raise self._no_such_step(wanted)
        # A job that never started was stopped by one that did, and is decided anew.
        left: dict[str, Conclusion] = {
            job.key: job.conclusion.status
            for job in ended
            if job.conclusion and job not in wanted and (job.attempts or self._was_left(job))
        }
        resumed = {job.listing.id for job in wanted}
        kept = {
            job.key: job.conclusion.outputs
            for job in run.jobs
            if job.conclusion and job.status == "success"
            if job.listing.id in resumed or self._is_unchanged(job)
        }
        return ResumedJobs(Resumption((run.record.id, *run.record.resumes), workspaces, left), kept)

    def _was_left(self, job: JobView) -> bool:
        resumption = self._run.record.resumption
        return job.status == "failure" or bool(resumption and job.key in resumption.left)

    def _is_unchanged(self, job: JobView) -> bool:
        return fingerprint(_model(self._before, job)) == fingerprint(_model(self._now, job))

    def _workspace(self, job: JobView) -> KeptWorkspace | None:
        attempt = kept_attempt(self._home, self._run, job)
        if not (attempt and attempt.resumable.exists()):
            return None
        spec, model = read_spec(attempt), _model(self._now, job)
        if not fresh(spec.origin).is_dir():
            fault = f'the workspace of "{job.name}", {spec.origin}, is no longer there'
            raise RoostError(f"{fault}; {_START_AFRESH}")
        if not (model and model.steps):
            raise RoostError(f'{job.listing.workflow} no longer has "{job.name}"; {_START_AFRESH}')
        for key, old, new in (
            ("container", spec.job.container, model.container),
            (
                "matrix",
                fields(spec.job.strategy).get("matrix"),
                fields(model.strategy).get("matrix"),
            ),
        ):
            if fingerprint(old) != fingerprint(new):
                place = f"{job.listing.workflow}:{(new or model).span.line}"
                fault = f'the {key} of "{job.name}" has changed, so its workspace is of no use'
                raise RoostError(f"{place}: {fault}; {_START_AFRESH}")
        resolver = steps_resolver(self._now[job.listing.workflow], model, spec.contexts)
        pattern, finished = self._resume.from_step, int(attempt.resumable.read_text())
        places = find_steps(model.steps, pattern, resolver) if pattern else []
        if places and places[0] > finished and len(model.steps) <= len(spec.job.steps):
            name = step_name(model.steps[places[0]], resolver)
            raise RoostError(
                f'--from can only start earlier, and "{job.name}" failed before "{name}"'
            )
        if fingerprint(spec.job.services) != fingerprint(model.services):
            self._end_hold(spec)
        is_new = not _actions(self._adaptations.of_job(model, resolver)) <= _actions(spec.job)
        return KeptWorkspace(spec.run_id, spec.attempt, min(places, default=None), is_new)

    def _end_hold(self, spec: JobSpec) -> None:
        holds = Holds(self._home)
        if hold := holds.get(spec.marker):
            holds.end(hold)

    def _no_such_step(self, jobs: list[JobView]) -> RoostError:
        models = filter(None, (_model(self._now, job) for job in jobs))
        names = dict.fromkeys(step_name(step) for model in models for step in flatten(model.steps))
        pattern = self._resume.from_step
        return RoostError(f'no step has the name or id "{pattern}"; {suggest(pattern, names)}')


def _by_path(loaded: LoadedWorkflows) -> dict[str, Workflow]:
    return {workflow.path: workflow for workflow in loaded.all()}


def _model(workflows: dict[str, Workflow], job: JobView) -> Job | None:
    workflow = workflows.get(job.listing.workflow)
    return workflow.jobs.get(job.listing.id.rpartition("/")[2].lower()) if workflow else None


def _actions(job: Job) -> set[object]:
    return {step.action for step in flatten(job.steps)} | {None}
