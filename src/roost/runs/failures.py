"""Finds a repository's runs, and the workspaces that their failed jobs have left."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from roost.errors import RoostError
from roost.sources.repository import find_root
from roost.store.home import Home
from roost.store.run_folder import AttemptFolder, RunFolder
from roost.store.view import JobView, RunView
from roost.worker.spec import JobSpec


def is_of_checkout(run: RunFolder, root: Path) -> bool:
    """Whether the run was started in the checkout. A `roost train` may have been in a subfolder."""
    with suppress(RoostError):  # The run is damaged, or that subfolder is gone.
        record = run.read_record()
        folder = Path(record.directory)
        return (find_root(folder) if record.options.direct else folder) == root
    return False


def runs_of_checkout(home: Home, root: Path) -> Iterator[RunView]:
    """Its runs of workflows, newest first. It passes over damaged ones."""
    for folder in map(home.run, home.run_ids()):
        if is_of_checkout(folder, root) and not (run := RunView.read(folder)).record.options.direct:
            yield run


def newest_failure(home: Home, root: Path) -> RunView:
    """The checkout's newest run that failed, or that was stopped and has kept a workspace."""
    for run in runs_of_checkout(home, root):
        attempts = (job.attempt.folder for job in run.jobs if job.attempt)
        if run.conclusion and (run.status == "failure" or any(a.can_be_resumed for a in attempts)):
            return run
    raise RoostError(f"no run of {root} has failed; list its runs with: roost runs --here")


def kept_attempt(home: Home, run: RunView, job: JobView) -> AttemptFolder | None:
    """The attempt that last had the job's workspace: in this run, or in one that it resumes."""
    while True:
        numbers = reversed(range(job.attempt_number + 1))
        folders = (run.folder.attempt(job.key, number) for number in numbers)
        if kept := next((folder for folder in folders if folder.was_kept), None):
            return kept
        resumption = run.record.resumption
        if not resumption or job.key not in (*resumption.workspaces, *resumption.left):
            return None
        try:
            run = RunView.read(home.run(resumption.earlier[0]))
            job = run.by_key[job.key]
        except (RoostError, KeyError):  # It has been pruned.
            return None


def read_spec(attempt: AttemptFolder) -> JobSpec:
    """The spec of an attempt that has kept its workspace. Raises if another has taken that."""
    if attempt.taken_by.exists():
        run_id = attempt.taken_by.read_text()
        raise RoostError(f"run {run_id} has taken the workspace over; see: roost show {run_id}")
    return msgspec.json.decode(attempt.spec.read_bytes(), type=JobSpec)
