"""What the forge has yet to be told. An entry stays until its final status has been sent."""

import time

from msgspec import Struct, field

from roost.ci.state.json_store import JsonStore
from roost.forges.base import Status


class Target(Struct, frozen=True):
    """Where results are shown."""

    event: str
    sha: str  # for a pull request, its head
    pull: int | None = None
    updated: float = 0  # when the pull request had that head, by the forge's clock
    is_unapproved: bool = False  # The commit is a stranger's, and no maintainer has allowed it.


class Notice(Struct, frozen=True):
    """News that no run brings, such as a conflict."""

    statuses: tuple[Status, ...]  # of the workflows that it concerns
    markdown: str


class Report(Struct, frozen=True):
    """An entry of the outbox. It has its run's id, or for a notice one that sorts with those."""

    target: Target
    notice: Notice | None = None
    key: str = ""  # of the event that the run is for
    created: float = field(default_factory=time.time)


class Answer(Struct, frozen=True):
    """What the author of a command is to be told."""

    pull: int
    comment: int
    markdown: str
    is_just_yes: bool = False  # All was done, so a reaction says enough.
    is_for_a_stranger: bool = False
    created: float = field(default_factory=time.time)


class Outbox(JsonStore[Report]):
    def follow(self, run_id: str, target: Target, key: str = "") -> None:
        self.put(run_id, Report(target, key=key))

    def keep_only(self, run_id: str, key: str) -> None:
        """Forget the runs that were meant for the same event, but were never made."""
        for name, report in self.items():
            if report.key == key and name != run_id:
                self.remove(name)
