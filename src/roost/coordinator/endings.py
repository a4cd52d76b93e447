"""Reads how an attempt ended, and whether the job gets another."""

import errno
import os
from pathlib import Path

from roost.backends.base import Gone
from roost.coordinator import bad_nodes
from roost.store.avoided import describe
from roost.store.journal import JobConcluded
from roost.store.view import AttemptView
from roost.worker import last_words
from roost.worker.spec import JobSpec


def conclusion(gone: Gone, spec: JobSpec, attempt: AttemptView, stop_reason: str) -> JobConcluded:
    """How a job ended. `stop_reason` is empty unless the coordinator had asked it to stop."""
    key, end = gone.key, attempt.end
    outputs = end.outputs if end else {}
    finished = end and attempt.usage and not end.terminated
    if stop_reason and not (finished and end and end.status != "cancelled"):
        return JobConcluded(key, "cancelled", stop_reason, outputs)
    if gone.cancelled:
        return JobConcluded(key, "cancelled", gone.cause)
    if attempt.faults:
        reason = bad_nodes.failure_reason(spec, [*_earlier_attempts(spec), attempt])
        return JobConcluded(key, "failure", reason, outputs, infrastructure=True)
    if gone.cause:
        return JobConcluded(key, "failure", gone.cause, infrastructure=not gone.overran)
    if end and (attempt.usage or end.status != "cancelled"):
        return JobConcluded(key, end.status, end.reason, outputs, end.infrastructure)
    words = last_words.read(attempt.folder)
    reason = f"its worker failed: {words}" if words else "its worker was killed"
    is_full = any(os.strerror(number) in words for number in (errno.ENOSPC, errno.EDQUOT))
    if is_full and Path(spec.scratch).is_relative_to(spec.home.root):
        reason = f"scratch space is full, so {reason}"
    return JobConcluded(key, "failure", reason, infrastructure=True)


def reason_to_retry(gone: Gone, spec: JobSpec, attempt: AttemptView, retries: int) -> str:
    """Why the job gets another attempt. Empty if this one is the last.

    Requeues count against the limit that the job gave, and all other attempts against `retries`.
    """
    can_move = bad_nodes.can_move(spec, attempt)
    if gone.cancelled or not (attempt.requeue or can_move or gone.worth_retrying):
        return ""
    requeues = 0
    for earlier in _earlier_attempts(spec):
        requeues += bool(earlier.requeue and requeues < earlier.requeue.limit)
    if attempt.requeue and requeues < attempt.requeue.limit:
        return f"requeued: {attempt.requeue.reason}"
    if spec.attempt - requeues > retries:
        return ""
    if can_move:
        return f"retried elsewhere: {describe(attempt.faults)}"
    return f"retried after {gone.cause}" if gone.worth_retrying else ""


def _earlier_attempts(spec: JobSpec) -> list[AttemptView]:
    attempts = [AttemptView(spec.run.attempt(spec.key, n)) for n in range(1, spec.attempt)]
    for attempt in attempts:
        attempt.refresh(wait=False)
    return attempts
