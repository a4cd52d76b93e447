"""Reads how a batch job ended, from Slurm's word and from the job's own events."""

import time

from roost.backends.base import Gone
from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.queue import QueueWatcher
from roost.slurm import commands as slurm
from roost.slurm.commands import ENDED_STATES, QueueEntry
from roost.store.holds import Holds
from roost.store.view import AttemptView
from roost.worker import last_words

# Slurm and the job's events both report its end, at different times. After one has, wait this long
# for the other.
_FOR_SLURM_SECONDS, _FOR_FILES_SECONDS, _FOR_LAST_WORDS_SECONDS = 60.0, 90.0, 3.0
_FOR_EPILOG_SECONDS = 900.0
_CAUSES = {
    "TIMEOUT": "Slurm ended it at its time limit",
    "OUT_OF_MEMORY": "it used more memory than it asked for; raise mem=",
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node did not boot",
    "PREEMPTED": "Slurm gave its node to another job",
    "DEADLINE": "it could not run before its deadline",
    "CANCELLED": "it was cancelled in Slurm",
}
_RETRIED = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
_OVERRUNS = ("TIMEOUT", "OUT_OF_MEMORY")


def how_it_ended(job: BatchJob, entries: list[QueueEntry], queue: QueueWatcher) -> Gone | None:
    """None until both have spoken. `entries` are the job's in the `queue`."""
    live = [entry for entry in entries if not entry.has_ended]
    own = next((entry for entry in entries if entry.id == job.id), None)
    state = own.state if own else ""
    key, end, now = job.spec.key, job.attempt.end, time.monotonic()
    # Slurm knows whether a job ran out of memory, but not while that job is the one that asks.
    is_plain = job.attempt.requeue or job.id == queue.own_job
    if job.attempt.usage and job.spec.hold_seconds:  # A held job does not end.
        is_plain = is_plain or bool(Holds(job.spec.home).get(job.spec.marker))
    if job.attempt.usage and end and not end.terminated and (end.status != "failure" or is_plain):
        return Gone(key)
    if job.end_reported is None:
        job.end_reported = now
    waited = now - job.end_reported
    if state not in ENDED_STATES and (live or queue.listed < job.end_reported):
        # COMPLETING hides a job's real state for as long as the cluster's epilog runs.
        needs_a_cause = not job.stopping and (end is None or end.terminated)
        if waited < (_FOR_EPILOG_SECONDS if needs_a_cause else _FOR_SLURM_SECONDS):
            return None
    elif not (job.attempt.usage or job.stopping or job.verdict):
        if waited < _FOR_LAST_WORDS_SECONDS:
            return None
        if waited < _FOR_FILES_SECONDS and _files_are_due(job.attempt, own):
            return None
    state = state or slurm.recorded_state(job.id)
    if job.verdict:
        return Gone(key, job.verdict)
    if state not in _CAUSES and end and end.terminated:
        state = "PREEMPTED"  # Many clusters announce it only by SIGTERM.
    if state == "FAILED" and _was_killed_early(job.attempt):
        return Gone(key, f"FAILED: it was killed as it started (job {job.id})", worth_retrying=True)
    if state not in _CAUSES:
        return Gone(key)
    cause = f"{state}: {_CAUSES[state]} (job {job.id})"
    return Gone(key, cause, state in _RETRIED, state == "CANCELLED", state in _OVERRUNS)


def _was_killed_early(attempt: AttemptView) -> bool:
    """Whether its script began, and ended without a word before it had claimed the attempt."""
    folder = attempt.folder
    return not attempt.claim and folder.worker_output.exists() and not last_words.read(folder)


def _files_are_due(attempt: AttemptView, entry: QueueEntry | None) -> bool:
    """Whether the last event is only late. A keeper that exits by itself has written it.

    Or else it has left last words. One that a signal killed gets another reason from Slurm.
    """
    if entry is None or entry.state == "COMPLETED":
        return True
    if (entry.state, entry.reason) != ("FAILED", "NonZeroExitCode"):
        return False
    return attempt.is_waiting or not last_words.read(attempt.folder)
