"""Commands: comments on a pull request whose first line is `/roost` and some words."""

import time

from msgspec import Struct, field


class Command(Struct, frozen=True):
    """A command that is stored but not yet dealt with."""

    pull: int
    comment: int
    author: str
    words: str
    written: float
    is_edited: bool = False
    received: float = field(default_factory=time.time)
    runs: tuple[str, ...] | None = None  # those that it acts on, once that is decided
    remarks: tuple[str, ...] = ()  # why it leaves others alone


def words_of(body: str) -> str | None:
    """What follows `/roost`, in lower case and with single spaces. None if it is no command."""
    first = next((line for line in body.splitlines() if line.strip()), "")
    is_code = first.expandtabs(4).startswith("    ")
    name, _, words = " ".join(first.lower().split()).partition(" ")
    return words if name == "/roost" and not is_code else None
