"""Reads how an attempt ended, and whether the job gets another."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path

from roost.backends.base import Gone
from roost.coordinator import bad_nodes
from roost.store.attempts import attempts_before, spent_by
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
        attempts = [*attempts_before(spec.run, spec.key, spec.attempt), attempt]
        reason = bad_nodes.failure_reason(spec, attempts, _requeue_limit(spec, attempts))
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

    A requeue that the job asks for counts against its `--requeue`. A failure of the site counts
    against `retries`, and once those are used up against `--requeue`.
    """
    # Slurm runs the user's own allocation again, but for the --time limit, which is Roost's.
    if spec.is_preparation:  # The attempts that follow it are those on the job's own runner.
        return ""
    if gone.cancelled or (bad_nodes.in_users_allocation(spec) and not attempt.requeue):
        return ""
    can_move, disruption = bad_nodes.can_move(spec, attempt), _disruption(gone, attempt)
    if not (attempt.requeue or can_move or gone.worth_retrying or disruption):
        return ""
    earlier = attempts_before(spec.run, spec.key, spec.attempt)
    spent, limit = spent_by(earlier, retries), _requeue_limit(spec, [*earlier, attempt])
    if (asked := attempt.requeue) and spent.requeues < asked.limit:
        # To the job, the end of one of its nodes looks like a preemption.
        cause = gone.cause if gone.cause.startswith("NODE_FAIL") else asked.reason
        return f"requeued ({spent.requeues + 1} of {asked.limit}): {cause}"
    if can_move:
        why = f"retried elsewhere: {describe(attempt.faults)}"
    elif gone.worth_retrying:
        why = f"retried after {gone.cause}"
    elif disruption and limit and not attempt.faults:
        why = f"retried: {disruption}"
    else:
        return ""
    if spent.retries < retries:
        return why
    return f"{why} (requeue {spent.requeues + 1} of {limit})" if spent.requeues < limit else ""


def _disruption(gone: Gone, attempt: AttemptView) -> str:
    """What ended the attempt, if it was the loss of one of Roost's own processes."""
    end = attempt.end
    if not attempt.claim or gone.cause.startswith("OUT_OF_MEMORY"):
        return ""
    if end is None:
        return gone.cause or "its worker was killed"
    if end.status == "cancelled" and not attempt.usage:
        return "its keeper was killed"
    return end.reason if end.disrupted else ""


def _requeue_limit(spec: JobSpec, attempts: Sequence[AttemptView]) -> int:
    """The job's `--requeue`. A workflow's job has none until its training has once begun."""
    return max(spec.requeues, *(attempt.requeue_limit for attempt in attempts))
