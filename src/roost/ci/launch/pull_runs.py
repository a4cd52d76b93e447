"""Finds the runs whose results a pull request shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from roost.ci.state.repository import ServedRepository
from roost.errors import RoostError
from roost.forges.payloads import PullRequest
from roost.planning.event import ABOUT_PULL_REQUESTS
from roost.store.record import RunRecord

_SECONDS_FROM_PUSH_TO_PULL = 30 * 86400


def runs_of_pull(repo: ServedRepository, pull: PullRequest) -> Iterator[RunRecord]:
    """Newest first: the pull request's runs, and those of the push of its head to its branch."""
    for run_id in repo.home.run_ids():
        with suppress(RoostError):  # damaged, or just pruned
            record = repo.home.run(run_id).read_record()
            if pull.created_at and record.created < pull.created - _SECONDS_FROM_PUSH_TO_PULL:
                return
            if repo.has_made(record) and _is_about(record, pull):
                yield record


def newest_of_head(records: Sequence[RunRecord], sha: str) -> list[tuple[RunRecord, set[str]]]:
    """Oldest first: each run of that commit, with the workflows that no later run has repeated."""
    found, seen = [], set[tuple[str, str]]()
    for record in records:
        event = record.event
        if record.snapshot and record.snapshot.head == sha and event.read("action") != "closed":
            paths = {w.path for w in record.workflows if (event.name, w.path) not in seen}
            seen.update((event.name, path) for path in paths)
            if paths:
                found.append((record, paths))
    return found[::-1]


def _is_about(record: RunRecord, pull: PullRequest) -> bool:
    event = record.event
    if event.name == "push" and not pull.is_from_outside:
        return (event.ref, event.sha) == (f"refs/heads/{pull.head.ref}", pull.head.sha)
    number = event.read("pull_request", "number")
    return event.name in ABOUT_PULL_REQUESTS and number == str(pull.number)
