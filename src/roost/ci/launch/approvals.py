"""Approvals: a maintainer allows one commit of a fork's pull request to run."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from roost.ci import log
from roost.ci.launch.pull_runs import newest_of_head, runs_of_pull
from roost.ci.report.pr_comment import plain
from roost.ci.report.statuses import announce, workflow_context
from roost.ci.state.commands import words_of
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.forges.base import RefusedError, State
from roost.forges.payloads import PayloadError, PullRequest, read_as
from roost.workflow.events import PULL_REQUEST_EVENTS

_SECONDS_SHOWN = 900


class Approval(Struct, frozen=True):
    by: str
    time: float = field(default_factory=time.time)


class Approved(Struct, frozen=True):
    """A recent approval, and what has come of it so far."""

    pull: PullRequest
    approval: Approval
    awaited: frozenset[str]  # the keys of its events that have yet to be taken
    runs: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()  # why the other events got no run


class Approvals:
    """Holds the events of a fork's commit until a maintainer approves it."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._given = JsonStore(repo.folder / "approvals", Approval)
        self._recent: dict[str, Approved] = {}
        self._changed = threading.Condition()

    def id_of(self, pull: PullRequest) -> str:
        return event_key(self._repo.name.lower(), pull.number, pull.head.sha)

    def allows(self, pull: PullRequest) -> bool:
        return self._given.has(self.id_of(pull))

    def approver(self, pull: PullRequest) -> str:
        approval = self._given.get(self.id_of(pull))
        return approval.by if approval else ""

    def recent(self) -> dict[str, Approved]:
        """The approvals of the last minutes, by id."""
        with self._changed:
            since = time.time() - _SECONDS_SHOWN
            self._recent = {k: a for k, a in self._recent.items() if a.approval.time > since}
            return dict(self._recent)

    def await_outcome(self, approval_id: str, seconds: float) -> Approved | None:
        """Wait until a recent approval's events have been taken, or the time is up."""

        def is_settled() -> bool:
            return not (approved := self._recent.get(approval_id)) or not approved.awaited

        with self._changed:
            self._changed.wait_for(is_settled, seconds)
            return self._recent.get(approval_id)

    def waiting(self) -> dict[str, tuple[PullRequest, float]]:
        """The pull requests that wait, by approval id, each with the time since which it has."""
        found: dict[str, tuple[PullRequest, float]] = {}
        for delivery, pull in sorted(self._held(), key=lambda held: held[0].received):
            if not self.allows(pull):
                found.setdefault(self.id_of(pull), (pull, delivery.received))
        return found

    def give(self, pull: PullRequest, by: str) -> None:
        name, approval = self.id_of(pull), Approval(by)
        with self._changed:
            keys = frozenset(each.key for each, held in self._held() if self.id_of(held) == name)
            if not self._given.add(name, approval):
                return
            self._recent = self.recent() | {name: Approved(pull, approval, keys)}
        log.info("%s#%d: %s approved commit %s", self._repo.name, pull.number, by, pull.head.sha)

    def note_outcome(self, delivery: Delivery, outcome: str) -> None:
        """Hear how an event was taken. If it had waited, say why any workflow got no run."""
        if not delivery.held_back:
            return
        pull = read_as(PullRequest, delivery.payload.get("pull_request"))
        run_id = outcome.removeprefix("run ") if outcome.startswith("run ") else ""
        reason = "the change no longer triggers it" if run_id else outcome.partition(": ")[2]
        if left := self._still_pending(delivery, pull):
            text = f"Not run: {reason}"
            self._announce(replace(delivery, held_back=left), pull, "error", text, plain(text))
        self._settle(delivery, pull, run_id, reason)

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
                self._settle(delivery, pull, "", why)

    def poll_forge(self) -> None:
        for pull, _ in self.waiting().values():
            if by := self._find_approver(pull):
                self.give(pull, by)

    def release_approved(self) -> None:
        repo, approved = self._repo, [held for held in self._held() if self.allows(held[1])]
        for number in {pull.number for _, pull in approved}:
            # News may still be on its way: of a base that has moved, a newer commit, or a close.
            repo.mirror.refresh(time.time())
            with suppress(RefusedError, PayloadError):
                self.withdraw_outdated(read_as(PullRequest, repo.forge.pull(repo.name, number)))
        for delivery, _ in approved:
            if repo.inbox.held.has(delivery.key):
                repo.inbox.release(delivery)

    def _settle(self, delivery: Delivery, pull: PullRequest, run_id: str, reason: str) -> None:
        with self._changed:
            if old := self._recent.get(name := self.id_of(pull)):
                new = replace(old, awaited=old.awaited - {delivery.key})
                if run_id:
                    new = replace(new, runs=(*old.runs, run_id))
                elif reason not in old.reasons:
                    new = replace(new, reasons=(*old.reasons, reason))
                self._recent[name] = new
                self._changed.notify_all()

    def _still_pending(self, delivery: Delivery, pull: PullRequest) -> tuple[str, ...]:
        """The workflows that waited, and whose status neither a run nor a notice will replace."""
        repo, event, sha = self._repo, delivery.event, pull.head.sha
        runs = newest_of_head(list(runs_of_pull(repo, pull)), sha)
        begun = {path for record, paths in runs if record.event.name == event for path in paths}
        notices = (r.notice for _, r in repo.outbox.items() if r.notice and r.target.sha == sha)
        ended = {s.context for notice in notices for s in notice.statuses if s.state != "pending"}
        return tuple(
            path
            for path in delivery.held_back
            if path not in begun and workflow_context(path, event) not in ended
        )

    def _held(self) -> Iterator[tuple[Delivery, PullRequest]]:
        for _, delivery in self._repo.inbox.held.items():
            yield delivery, read_as(PullRequest, delivery.payload.get("pull_request"))

    def _find_approver(self, pull: PullRequest) -> str:
        forge, name, sha = self._repo.forge, self._repo.name, pull.head.sha
        # It takes the whole id: an abbreviation can be forged in minutes.
        authors = [
            comment.author
            for comment in forge.comments(name, pull.number)
            if words_of(comment.body) == f"approve {sha}"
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
            is_unapproved = not self.allows(pull)
            target = Target(delivery.event, pull.head.sha, pull.number, pull.updated, is_unapproved)
            announce(self._repo.outbox, target, delivery.held_back, state, summary, markdown)
