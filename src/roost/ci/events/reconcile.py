"""Lets an occasional poll at the forge make up for lost webhooks, with no event run twice.

A poll cannot tell which webhook it stands in for, only what that would have led to: a branch at a
commit, or a pull request in a state. So the two ways in are matched by that outcome.
"""

import threading

from msgspec import Struct

from roost.ci import log
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository

# A poll finds a pull request opened, where webhooks told of that and of later pushes.
_NEW_HEAD = ("opened", "synchronize")
_ACTIONS = (*_NEW_HEAD, "reopened", "closed", "ready_for_review", "converted_to_draft")


class _Mark(Struct, frozen=True):
    webhook: str = ""  # the key of the one that came late


def _outcome(delivery: Delivery) -> str | None:
    """A key for the state that the event leads to. None if such events are not made up for."""
    read = delivery.read
    if delivery.event == "push" and read("ref").startswith("refs/heads/"):
        return event_key(read("ref"), read("after"))
    if delivery.event == "pull_request" and read("action") in _ACTIONS:
        head = (read("pull_request", "head", "sha"), read("pull_request", "draft") == "true")
        is_closed = read("action") == "closed"
        return event_key(read("pull_request", "number"), None if is_closed else head)
    return None


def _match_key(delivery: Delivery, outcome: str) -> str:
    action = delivery.read("action")
    return event_key(outcome, "" if action in _NEW_HEAD else action)


class Reconciler:
    """Stores each event once, whether a webhook or a poll brings it first."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._lock = threading.Lock()
        self._subscribed = JsonStore(repo.folder / "webhooks" / "events", _Mark)
        self._announced = JsonStore(repo.folder / "webhooks" / "announced", _Mark)
        self._made_up = JsonStore(repo.folder / "webhooks" / "made-up", _Mark)

    def receive_webhook(self, delivery: Delivery) -> bool:
        """Store a webhook's event. False if it has arrived before, by either way."""
        with self._lock:
            if outcome := _outcome(delivery):
                key = _match_key(delivery, outcome)
                mark = self._made_up.get(key)
                if mark and mark.webhook in ("", delivery.key):
                    self._made_up.put(key, _Mark(delivery.key))
                    return False
                if not self._subscribed.has(delivery.event):
                    self._subscribed.put(delivery.event, _Mark())
                self._announced.put(outcome, _Mark())
            return self._repo.receive(delivery)

    def receive_polled(self, delivery: Delivery) -> bool:
        """Store an event whose webhook was lost. A kind that none ever brought may be unwanted."""
        with self._lock:
            event, outcome = delivery.event, _outcome(delivery)
            if not outcome or self._announced.has(outcome) or not self._subscribed.has(event):
                return False
            log.info("%s: making up for a lost %s webhook", self._repo.name, event)
            self._made_up.put(_match_key(delivery, outcome), _Mark())
            return self._repo.receive(delivery)

    def forget(self, before: float) -> None:
        self._announced.forget(before)
        self._made_up.forget(before)
