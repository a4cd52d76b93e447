"""Whether a run has anything at work, for a process that does not coordinate it."""

import os
import time
from contextlib import suppress

from roost.errors import RoostError
from roost.store.files import list_folder, remove_tree
from roost.store.home import Home
from roost.store.lease import has_coordinator
from roost.store.run_folder import RunFolder
from roost.store.view import JobView, JournalView
from roost.worker.spec import attempt_marker

# From a launch in the journal to the keeper's claim.
_LAUNCH_SECONDS = 2
# From writing a run's secrets to storing the run.
_STORING_SECONDS = 600
_SHELL_SECONDS = 24 * 3600


def is_at_work(run: RunFolder) -> bool:
    """Whether the run has a coordinator, or a job on any machine or in Slurm's queue."""
    if has_coordinator(run):
        return True
    view = JournalView.read(run)
    return bool(jobs_at_work(view)) or (view.is_unattended and _has_job_in_slurm(run))


def jobs_at_work(run: JournalView) -> list[JobView]:
    """The jobs that are running, or that Slurm has yet to run or to end."""
    at_work, unseen = [], {}
    for job in run.jobs:
        if job.conclusion or not (attempt := job.attempt) or attempt.usage:
            continue
        is_starting = not attempt.claim and 0 <= time.time() - job.launched < _LAUNCH_SECONDS
        if is_starting or attempt.is_alive():
            at_work.append(job)
        elif job.runner and job.runner.backend == "slurm":  # It may be pending or suspended.
            unseen[attempt_marker(run.folder.id, job.key, job.attempt_number)] = job
    return at_work + _in_slurm(unseen) if unseen else at_work


def _has_job_in_slurm(run: RunFolder) -> bool:
    """Whether Slurm has any job of the run's, such as its follow-up. True if it cannot be asked."""
    names = _live_names()
    return names is None or any(name.startswith(f"roost-{run.id}-") for name in names)


def _in_slurm(jobs: dict[str, JobView]) -> list[JobView]:
    """Those of the jobs, given by name, that Slurm has. All of them, if it cannot be asked."""
    names = _live_names()
    return [job for name, job in jobs.items() if names is None or name in names]


def _live_names() -> set[str] | None:
    from roost.slurm.commands import SlurmError, list_queue

    try:
        return {entry.name for entry in list_queue() if not entry.has_ended}
    except SlurmError:
        return None


def remove_idle_secrets(home: Home) -> None:
    """Delete the secrets that nothing is using. Taking their run over obtains them again."""
    for name in list_folder(home.secrets_of("")):
        with suppress(RoostError, OSError):
            if _is_idle(home, name):
                remove_tree(home.secrets_of(name))


def _is_idle(home: Home, name: str) -> bool:
    age = time.time() - os.stat(home.secrets_of(name)).st_mtime
    if name.startswith("shell-"):  # `roost shell` may wait for Slurm from another login node.
        return age > _SHELL_SECONDS
    run = home.run(name)
    if not run.path.exists():
        return age > _STORING_SECONDS
    return not is_at_work(run)
