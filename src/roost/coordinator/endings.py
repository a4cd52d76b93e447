"""Reads how an attempt ended, and whether the job gets another."""

from roost.backends.base import Gone
from roost.store.journal import JobConcluded
from roost.store.view import AttemptView
from roost.worker import last_words


def conclusion(gone: Gone, attempt: AttemptView, stop_reason: str) -> JobConcluded:
    """How a job ended. `stop_reason` is empty unless the coordinator had asked it to stop."""
    end = attempt.end
    outputs = end.outputs if end else {}
    finished = end and attempt.usage and not end.terminated
    if stop_reason and not (finished and end and end.status != "cancelled"):
        return JobConcluded(gone.key, "cancelled", stop_reason, outputs)
    if gone.cause:
        return JobConcluded(gone.key, "cancelled" if gone.cancelled else "failure", gone.cause)
    if end and (attempt.usage or end.status != "cancelled"):
        return JobConcluded(gone.key, end.status, end.reason, outputs)
    words = last_words.read(attempt.folder)
    reason = f"its worker failed: {words}" if words else "its worker was killed"
    return JobConcluded(gone.key, "failure", reason)


def reason_to_retry(gone: Gone, attempt: AttemptView, number: int, retries: int) -> str:
    """Why the job gets another attempt. Empty if attempt `number` is the last."""
    requeue = attempt.requeue
    if requeue and number <= requeue.limit and not gone.cancelled:
        return f"requeued: {requeue.reason}"
    return f"retried after {gone.cause}" if gone.worth_retrying and number <= retries else ""
