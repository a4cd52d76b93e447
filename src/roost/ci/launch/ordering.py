"""Puts pushes and pull requests' events in order, since deliveries can overtake each other.

An event is *overtaken* if its branch or pull request has moved on. Its run then cancels no other.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import wait_if_recent
from roost.coordinator.loading import LoadedWorkflows
from roost.errors import RoostError
from roost.forges.payloads import PullRequest, read_as
from roost.store.view import RunView
from roost.workflow.nodes import fields, written

_SECONDS_FOR_A_REF_TO_MOVE = 5
_DIFFERS_BY_PUSH = re.compile(
    r"github\.(sha|workflow_sha|run_id|run_number|event\.(after|head_commit\.id))\b", re.IGNORECASE
)


class _Started(Struct, frozen=True):
    """A push that got a run."""

    before: str
    commit: str
    run_id: str


class _Branch(Struct, frozen=True):
    newest: dict[str, _Started] = {}  # by workflow


class Position(Struct, frozen=True):
    """Where a push stands among those to its ref."""

    is_overtaken: bool
    superseded: frozenset[str]  # the workflows that a newer push has started
    under_way: frozenset[str]  # those that are running for another delivery of this push


class Pushes:
    """Remembers each ref's newest push, and orders others by the ref's history on the forge."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._branches = JsonStore(repo.folder / "pushes", _Branch)

    def position(self, delivery: Delivery, commit: str) -> Position:
        mirror, ref = self._repo.mirror, delivery.read("ref")
        if mirror.commit(ref) != commit:
            mirror.refresh(time.time())
        tip = mirror.commit(ref) or commit
        newest = (self._branches.get(ref) or _Branch()).newest
        pushes = set(newest.values())
        same = {p for p in pushes if p.commit == commit and _is_under_way(self._repo, p.run_id)}
        newer = {p for p in pushes if tip != commit and self._is_newer(p, delivery, commit, tip)}
        repeated = {p for p in same if p.before == delivery.read("before")}
        return Position(
            is_overtaken=tip != commit or bool(same),
            superseded=frozenset(path for path, push in newest.items() if push in newer),
            under_way=frozenset(path for path, push in newest.items() if push in repeated),
        )

    def note(self, delivery: Delivery, commit: str, workflows: Iterable[str], run_id: str) -> None:
        ref, started = delivery.read("ref"), _Started(delivery.read("before"), commit, run_id)
        newest = (self._branches.get(ref) or _Branch()).newest
        self._branches.put(ref, _Branch(newest | dict.fromkeys(workflows, started)))

    def forget(self, before: float) -> None:
        self._branches.forget(before)

    def _is_newer(self, push: _Started, delivery: Delivery, commit: str, tip: str) -> bool:
        """Whether `push` is still on the branch, and `commit` does not come after it there."""
        mirror = self._repo.mirror
        if push.commit != tip:
            onward = mirror.leading_to(tip, push.commit)
            return bool(onward) and commit not in onward and commit != push.commit
        if mirror.commit(delivery.read("before")) == tip and mirror.commit(push.before) != commit:
            # Either a force push has undone this one, or the forge has yet to move the ref.
            wait_if_recent(delivery, _SECONDS_FOR_A_REF_TO_MOVE)
        return True


def shares_a_group(loaded: LoadedWorkflows) -> bool:
    """Whether the runs of two pushes would meet in a concurrency group."""
    nodes = [workflow.concurrency for workflow in loaded.all()]
    nodes += [job.concurrency for workflow in loaded.all() for job in workflow.jobs.values()]
    names = (written(fields(node).get("group", node)) for node in nodes)
    return any(name and not _DIFFERS_BY_PUSH.search(name) for name in names)


class _NewestHead(Struct, frozen=True):
    head: str
    updated: float
    earlier: str = ""
    runs: dict[str, str] = {}  # this head's, by a digest of the event


class Pulls:
    """Remembers each pull request's newest head, and orders events by the forge's clock."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._heads = JsonStore(repo.folder / "heads", _NewestHead)

    def advance(self, pull: PullRequest) -> bool:
        """Take the event's head as the newest. False if a newer one has come before it."""
        name, head = str(pull.number), pull.head.sha
        newest = self._heads.get(name) or _NewestHead("", 0)
        if newest.head == head:
            self._heads.put(name, replace(newest, updated=max(newest.updated, pull.updated)))
        elif newest.head and self._is_still_newest(newest, pull):
            return False
        else:
            self._heads.put(name, _NewestHead(head, pull.updated, newest.head))
        return True

    def head_before(self, pull: PullRequest) -> str:
        return self._newest(pull).earlier or pull.base.sha

    def is_under_way(self, delivery: Delivery, pull: PullRequest) -> bool:
        """Whether the same event, delivered under another id, has a run that has not ended."""
        run_id = self._newest(pull).runs.get(_digest(delivery))
        return bool(run_id and _is_under_way(self._repo, run_id))

    def is_overtaken(self, pull: PullRequest) -> bool:
        """Whether its branch has moved on, or a newer event of the same head may have a run."""
        tip = self._repo.mirror.commit(f"refs/heads/{pull.head.ref}")
        if tip and tip != pull.head.sha and not pull.is_from_outside:
            return True
        newest = self._newest(pull)
        return bool(newest.runs) and pull.updated < newest.updated

    def note(self, delivery: Delivery, pull: PullRequest, run_id: str) -> None:
        newest = self._newest(pull)
        runs = newest.runs | {_digest(delivery): run_id}
        self._heads.put(str(pull.number), replace(newest, runs=runs))

    def _newest(self, pull: PullRequest) -> _NewestHead:
        return self._heads.get(str(pull.number)) or _NewestHead(pull.head.sha, pull.updated)

    def _is_still_newest(self, newest: _NewestHead, pull: PullRequest) -> bool:
        if newest.updated > pull.updated:
            return True
        # The clock counts whole seconds, and other changes move it too, so the forge decides.
        now = read_as(PullRequest, self._repo.forge.pull(self._repo.name, pull.number))
        return now.head.sha == newest.head and now.updated >= pull.updated


def _digest(delivery: Delivery) -> str:
    return event_key(delivery.event, delivery.payload)


def _is_under_way(repo: ServedRepository, run_id: str) -> bool:
    with suppress(RoostError):  # It has been pruned.
        return not RunView.read(repo.home.run(run_id)).conclusion
    return False
