"""`journal.jsonl`: what a run's coordinator learned and decided, in order."""

from functools import cache
from time import time as now

import msgspec
from msgspec import Struct, field

from roost.expressions.values import Object
from roost.planning.conditions import Conclusion
from roost.planning.runners import Runner


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    time: float = field(default_factory=now)


class JobListed(Entry, frozen=True):
    """A job's key is its call path and matrix index. A job gives way to its legs or callees."""

    key: str
    id: str
    name: str
    workflow: str
    line: int
    parent: str = ""
    needs: tuple[str, ...] = ()
    matrix: Object | None = None


class JobWaiting(Entry, frozen=True):
    key: str
    reason: str


class GroupEntered(Entry, frozen=True):
    key: str


class JobLaunched(Entry, frozen=True):
    """Written before the backend is asked, so the worker may or may not exist."""

    key: str
    attempt: int
    runner: Runner
    note: str = ""


class CancelAsked(Entry, frozen=True):
    key: str  # empty for the whole run
    reason: str
    force: bool = False


class JobConcluded(Entry, frozen=True):
    key: str
    status: Conclusion
    reason: str = ""
    outputs: dict[str, str] = {}


class RunConcluded(Entry, frozen=True):
    status: Conclusion


JournalEntry = (
    JobListed | JobWaiting | GroupEntered | JobLaunched | CancelAsked | JobConcluded | RunConcluded
)


@cache
def decoder() -> "msgspec.json.Decoder[JournalEntry]":
    return msgspec.json.Decoder(JournalEntry)
