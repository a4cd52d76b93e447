"""Approvals: a maintainer allows one commit of a fork's pull request to run."""

import re
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from roost.ci import log
from roost.ci.report.statuses import announce
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.forges.base import State
from roost.forges.payloads import PullRequest, read_as
from roost.workflow.events import PULL_REQUEST_EVENTS

# The whole id: an abbreviation can be forged in minutes.
_COMMAND = re.compile(r"/roost\s+approve\s+([0-9a-f]{40}|[0-9a-f]{64})")


class Approval(Struct, frozen=True):
    by: str
    time: float = field(default_factory=time.time)


class Approvals:
    """Holds the events of a fork's commit until a maintainer approves it."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._given = JsonStore(repo.folder / "approvals", Approval)

    def id_of(self, pull: PullRequest) -> str:
        return event_key(self._repo.name.lower(), pull.number, pull.head.sha)

    def allows(self, pull: PullRequest) -> bool:
        return self._given.has(self.id_of(pull))

    def waiting(self) -> dict[str, tuple[PullRequest, float]]:
        """The pull requests that wait, by approval id, each with the time since which it has."""
        found: dict[str, tuple[PullRequest, float]] = {}
        for delivery, pull in sorted(self._held(), key=lambda held: held[0].received):
            if not self.allows(pull):
                found.setdefault(self.id_of(pull), (pull, delivery.received))
        return found

    def give(self, pull: PullRequest, by: str) -> None:
        if self._given.add(self.id_of(pull), Approval(by)):
            name = self._repo.name
            log.info("%s#%d: %s approved commit %s", name, pull.number, by, pull.head.sha)

    def ask_for(self, delivery: Delivery, pull: PullRequest, workflows: Sequence[str]) -> None:
        delivery = replace(delivery, held_back=tuple(workflows))
        text = (
            "This pull request comes from a fork, so it waits for a maintainer. Read its changes, "
            "workflows included. To run this commit, approve it in a review or on the dashboard, "
            f"or comment:\n\n```\n/roost approve {pull.head.sha}\n```"
        )
        self._announce(delivery, pull, "pending", "Waiting for a maintainer's approval", text)
        self._repo.inbox.hold(delivery)

    def withdraw_outdated(self, now: PullRequest) -> None:
        for delivery, pull in self._held():
            has_moved_on = now.state != "open" or now.head.sha != pull.head.sha
            if pull.number == now.number and has_moved_on and now.updated >= pull.updated:
                why = "a newer commit came" if now.state == "open" else "the pull request closed"
                text = f"Not run: {why} before this commit was approved"
                self._announce(delivery, pull, "error", text, f"{text}.")
                self._repo.inbox.finish(delivery, text)

    def poll_forge(self) -> None:
        for pull, _ in self.waiting().values():
            if by := self._approver(pull):
                self.give(pull, by)

    def release_approved(self) -> None:
        for delivery, pull in self._held():
            if self.allows(pull):
                self._repo.inbox.release(delivery)

    def _held(self) -> Iterator[tuple[Delivery, PullRequest]]:
        for _, delivery in self._repo.inbox.held.items():
            yield delivery, read_as(PullRequest, delivery.payload.get("pull_request"))

    def _approver(self, pull: PullRequest) -> str:
        forge, name, sha = self._repo.forge, self._repo.name, pull.head.sha
        authors = [
            comment.author
            for comment in forge.comments(name, pull.number)
            if (command := _COMMAND.fullmatch(comment.body.strip().partition("\n")[0].strip()))
            and command[1] == sha
        ]
        authors += [
            review.author
            for review in forge.reviews(name, pull.number)
            if review.state == "APPROVED" and review.commit_id == sha and not review.dismissed
        ]
        # Any job can speak as the bot, so its word does not count.
        logins = sorted(set(authors) - {forge.bot_login(), ""})
        return next((login for login in logins if forge.can_write(name, login)), "")

    def _announce(
        self, delivery: Delivery, pull: PullRequest, state: State, summary: str, markdown: str
    ) -> None:
        if delivery.event in PULL_REQUEST_EVENTS:
            target = Target(delivery.event, pull.head.sha, pull.number, pull.updated)
            announce(self._repo.outbox, target, delivery.held_back, state, summary, markdown)
