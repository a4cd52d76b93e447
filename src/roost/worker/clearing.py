"""Removes what an attempt has left: its processes, containers, secrets and workspace."""

from contextlib import suppress

from msgspec.structs import replace

from roost import processes
from roost.store.files import remove_tree
from roost.store.lease import coordinator_of, is_suspended
from roost.store.view import JournalView
from roost.worker import last_words
from roost.worker.containers.selection import Descriptors, clear_leftovers
from roost.worker.fixed_path import placing
from roost.worker.runtime.git_credentials import remove_all_credentials
from roost.worker.spec import JobSecrets, JobSpec


def clear_attempt(
    spec: JobSpec, secrets: JobSecrets, code: int, lent: Descriptors, held: list[str]
) -> None:
    """Ends all that is left of the job. `code` is its worker's, and `held` its holds' markers."""
    for marker in held:  # A `roost shell` in a hold has the GPUs too.
        processes.kill_marked(marker)
    if code or lent.lifeline is not None:
        clear_leftovers(spec, secrets)
    processes.kill_descendants()
    if not processes.IS_LINUX:
        processes.kill_marked(spec.marker)
    _remove_secrets_from_kept(spec, secrets)
    if not _is_kept(spec):
        placing.release_slot(spec)  # before the last event, so that the next job finds it free
        with suppress(OSError):  # Only if it is empty, and before another attempt can have begun.
            spec.folders.checkpoint.rmdir()
    if code > 1:  # An errno. If the disk is full, this makes room to say so.
        remove_workspace(spec)
        last_words.leave(spec.record_folder, code)


def clear_after_killed_keeper(spec: JobSpec, secrets: JobSecrets) -> None:
    """Removes the processes, containers and workspace of an attempt whose keeper was killed."""
    processes.kill_marked(spec.marker)
    with suppress(OSError):
        clear_leftovers(spec, secrets)
    _remove_secrets_from_kept(spec, secrets)
    remove_workspace(spec)


def clear_held_containers(spec: JobSpec, secrets: JobSecrets) -> None:
    """Removes any containers that a keeper was holding when it was killed."""
    from roost.worker.containers.state import Note

    if (note := Note.read(spec)) and note.held is not None:
        clear_leftovers(spec, secrets)


def discard_preparation(spec: JobSpec) -> None:
    """Removes the workspace that a job has kept for an attempt which is not to come."""
    for attempt in (replace(spec, attempt=number) for number in range(spec.attempt + 1)):
        if attempt.record_folder.can_be_resumed and not attempt.record_folder.failed_step.exists():
            attempt.record_folder.resumable.unlink()
            remove_workspace(attempt)


def _remove_secrets_from_kept(spec: JobSpec, secrets: JobSecrets) -> None:
    """A workspace that was taken over stays even if its worker is killed halfway through a step."""
    folder = spec.record_folder
    if spec.takes_over and secrets.secrets and _is_kept(spec) and not folder.failed_step.exists():
        remove_all_credentials(spec.folders)
        for file in spec.folders.temp.glob("_[0-9]*_*"):  # its script, GITHUB_ENV and the like
            with suppress(OSError):
                file.unlink()


def remove_secrets_if_last(spec: JobSpec) -> None:
    """Removes the run's secrets if no job is left, and no coordinator is sure to do that."""
    coordinator = coordinator_of(spec.run)
    if coordinator and coordinator.is_alive() and not is_suspended(coordinator):
        return
    run = JournalView(spec.run)
    run.refresh()
    own = run.by_key.get(spec.key)
    # A journal that lacks this attempt, or has a gap, may lack other jobs too.
    is_current = own and own.attempt_number >= spec.attempt and not run.is_waiting
    if is_current and not run.may_start_jobs:
        remove_tree(spec.home.secrets_of(spec.run_id))


def remove_workspace(spec: JobSpec) -> None:
    if not _is_kept(spec):
        placing.release_slot(spec, is_holder=False)
        remove_tree(spec.origin)
        with suppress(OSError):
            spec.origin.parent.rmdir()


def _is_kept(spec: JobSpec) -> bool:
    return spec.mode.keeps_failed_workspace and spec.record_folder.was_kept
