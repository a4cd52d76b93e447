"""Finds the commands among a repository's comments, in webhooks and by polling.

A command is stored under its comment's id, so it acts once by however many ways it arrives.
"""

import time

from msgspec import Struct

from roost.ci.state.commands import Command, words_of
from roost.ci.state.inbox import Delivery, Outcome
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository
from roost.expressions.values import lookup
from roost.forges.base import RefusedError
from roost.forges.payloads import Comment, PullRequest, read_as

_SECONDS_OF_OVERLAP = 60  # A comment may be listed a little later than a newer one.
_SECONDS_OF_REDELIVERY = 7 * 86400


class _LastLook(Struct, frozen=True):
    began: float  # when the server first looked
    since: float  # by the forge's clock: what has not changed since then is no longer listed
    listed: frozenset[int]


class CommentReader:
    """Stores each new command of one repository. Any thread may call it."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._looks = JsonStore(repo.folder, _LastLook)
        self._started = time.time()

    def receive_webhook(self, delivery: Delivery) -> None:
        action, payload = delivery.read("action"), delivery.payload
        if delivery.event != "issue_comment" or action not in ("created", "edited"):
            return
        # Gitea sends a null here for an issue.
        is_on_a_pull = lookup(payload, "issue", "pull_request") is not None
        is_wanted = is_on_a_pull and _is_command(delivery.read("comment", "body"))
        if is_wanted and not self._repo.inbox.done.has(delivery.key):
            number = read_as(int, lookup(payload, "issue", "number"))
            self._store(number, read_as(Comment, payload.get("comment")), action == "edited")

    def poll(self) -> None:
        old = self._looks.get("commented")
        look = old or _LastLook(self._started, self._started - _SECONDS_OF_REDELIVERY, frozenset())
        found = self._changed_since(look.since)
        for number, comment in (pair for pair in found if _is_command(pair[1].body)):
            if old is None and comment.created <= look.began:
                self._pass_over(comment, look.began)
            elif number and comment.id not in look.listed:
                is_edited = comment.updated > comment.created
                if not is_edited or comment.created >= max(look.since, look.began):
                    self._store(number, comment, is_edited)
        # While nothing changes, nor does the request, which the forge then answers for free.
        since = max([look.since, *(c.updated - _SECONDS_OF_OVERLAP for _, c in found)])
        new = _LastLook(look.began, since, frozenset(comment.id for _, comment in found))
        if new != old:
            self._looks.put("commented", new)

    def _changed_since(self, since: float) -> list[tuple[int | None, Comment]]:
        """Each comment, after the number of its issue or pull request."""
        forge, name = self._repo.forge, self._repo.name
        try:
            return [(comment.number, comment) for comment in forge.recent_comments(name, since)]
        except RefusedError:  # The forge has no such list, or keeps it from this token.
            pulls = read_as(list[PullRequest], forge.open_pulls(name))
        found = ((pull.number, c) for pull in pulls for c in forge.comments(name, pull.number))
        return [(n, c) for n, c in found if not c.updated or c.updated >= since]

    def _pass_over(self, comment: Comment, began: float) -> None:
        """Keep an old command from acting, even if its webhook is delivered again."""
        # Times are in whole seconds, so one of that very second may be new. A webhook would tell.
        if comment.created < int(began):
            self._repo.commands_done.add(str(comment.id), Outcome("older than the server"))

    def _store(self, number: int, comment: Comment, is_edited: bool) -> None:
        words = words_of(comment.body) or ""
        look, name = self._looks.get("commented"), str(comment.id)
        # A time from before the first look says only that the forge's clock is not ours.
        written = comment.created if look and comment.created > look.began else time.time()
        command = Command(number, comment.id, comment.author, words, written, is_edited)
        if not self._repo.commands_done.has(name):
            self._repo.commands.add(name, command)


def _is_command(body: str) -> bool:
    """Approvals are not among them: a commit that waits has its own search for one."""
    words = words_of(body)
    return words is not None and words.partition(" ")[0] != "approve"
