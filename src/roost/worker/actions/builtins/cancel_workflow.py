"""styfle/cancel-workflow-action: cancels older runs of a workflow on this branch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from roost.errors import RoostError
from roost.store.files import list_folder
from roost.store.home import Home
from roost.store.lease import wake_coordinator
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder
from roost.store.view import RunView
from roost.worker.actions.builtins import Inputs
from roost.worker.runtime.step_process import StepProcess


def cancel_older_runs(process: StepProcess, inputs: Inputs) -> None:
    spec = process.job.spec
    own = spec.run.read_record()
    if own.options.overtaken:
        process.log.say("The branch has moved on from this commit, so no run is cancelled.")
        return
    own_file = PurePosixPath(spec.github("workflow_ref").partition("@refs/")[0]).name
    wanted = {name.strip() for name in inputs.text("workflow_id", own_file).split(",")}
    if any(name.isdigit() for name in wanted):
        process.log.warn("Only GitHub knows a workflow's number; give workflow_id a file's name.")
    peers = [run for run in _unfinished(spec.home, own.id) if _branch(run) == _branch(own)]
    in_order = [own, *(run for run in peers if not run.options.overtaken)]
    latest = max(in_order, key=_began) if inputs.flag("all_but_latest") else own
    for run in sorted(peers, key=lambda run: run.id == own.id):  # Its own turn comes last.
        is_outdated = inputs.flag("ignore_sha") or _head(run) != _head(latest)
        if _began(run) < _began(latest) and is_outdated:
            reason = f"run {latest.id} supersedes it"
            with suppress(RoostError, OSError):  # It may have been pruned just now.
                if _cancel(spec.home.run(run.id), run, wanted, reason):
                    wake_coordinator(spec.home.run(run.id))
                    process.log.say(f"Cancelling run {run.id}")


def _unfinished(home: Home, own_id: str) -> Iterator[RunRecord]:
    """A run's secrets last as long as it is at work, so they are the list of these."""
    for run_id in list_folder(home.secrets_of(own_id).parent):
        with suppress(RoostError):
            yield home.run(run_id).read_record()


def _branch(run: RunRecord) -> tuple[object, ...]:
    """A push and its pull request share a branch. A fork's run, or a user's own, shares none."""
    event = run.event
    head = ("pull_request", "head")
    ref = f"refs/heads/{name}" if (name := event.read(*head, "ref")) else event.ref
    owner = event.read(*head, "repo", "full_name") or event.repository
    return run.directory, run.options.trusted, owner.lower(), ref


def _head(run: RunRecord) -> str:
    """Of a pull request, not its merge commit: each run makes its own."""
    return run.snapshot.head if run.snapshot else run.event.sha


def _began(run: RunRecord) -> int:
    """A rerun keeps this number, so it does not supersede the runs of newer commits."""
    return max(workflow.numbers.id for workflow in run.workflows)


def _cancel(folder: RunFolder, run: RunRecord, wanted: set[str], reason: str) -> bool:
    """One run holds all the workflows of its event, and those that are not named go on."""
    paths = {workflow.path for workflow in run.workflows if not workflow.not_triggered}
    chosen = {path for path in paths if wanted & {"all", PurePosixPath(path).name}}
    if chosen == paths:
        folder.ask_to_cancel(reason)
        return True
    listings = (job.listing for job in RunView.read(folder).by_key.values())
    keys = {
        job.key.removesuffix(job.id)
        for job in listings
        if job.workflow in chosen and not job.parent
    }
    for key in keys:
        folder.ask_to_cancel(reason, key=key)
    return bool(keys)
