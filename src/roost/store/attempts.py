"""A job's earlier attempts, and how much of `--requeue` and `[slurm] retries` they have used."""

from collections.abc import Sequence

from msgspec import Struct

from roost.store.run_folder import RunFolder
from roost.store.view import AttemptView


class Spent(Struct, frozen=True):
    requeues: int
    retries: int


def attempts_before(run: RunFolder, key: str, number: int) -> list[AttemptView]:
    attempts = [AttemptView(run.attempt(key, earlier)) for earlier in range(1, number)]
    for attempt in attempts:
        attempt.refresh(wait=False)
    return attempts


def spent_by(earlier: Sequence[AttemptView], most_retries: int) -> Spent:
    """An attempt that asked for a requeue used one. Any other used a retry, while there was one."""
    requeues = retries = 0
    for attempt in earlier:
        was_granted = attempt.requeue and requeues < attempt.requeue.limit
        if was_granted or retries >= most_retries:
            requeues += 1
        else:
            retries += 1
    return Spent(requeues, retries)
