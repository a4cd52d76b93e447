"""The client of Gitea. It converts Gitea's payloads to GitHub's shape."""

import logging
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import get_args
from urllib.parse import quote

from msgspec.structs import replace

from roost.expressions.values import Object, lookup, to_string
from roost.forges.base import ForgeSettings, Level, Permission, RefusedError, Webhook, WriteLimits
from roost.forges.http import Client
from roost.forges.payloads import PayloadError, is_no_commit
from roost.forges.rest import RestForge, as_object, decode_payload, json_of, level_of

_ACTIONS = {
    "synchronized": "synchronize",
    "label_updated": "labeled",
    "label_cleared": "unlabeled",
    "updated": "edited",
}
_REVIEW_STATES = {
    "pull_request_approved": "approved",
    "pull_request_rejected": "changes_requested",
    "pull_request_comment": "commented",
}
_LISTS = ("assignees", "labels", "requested_reviewers")
_DRAFT_TITLE = re.compile(r"WIP:|\[WIP\]", re.IGNORECASE)
_rank = get_args(Level).index
_log = logging.getLogger(__name__)


class Gitea(RestForge):
    """The `Forge` of a Gitea server."""

    makes_tokens = False
    publishes_merges = False

    def __init__(self, settings: ForgeSettings) -> None:
        self.url = settings.url.rstrip("/")
        self.api_url = settings.api_url.rstrip("/") or f"{self.url}/api/v1"
        self.write_limits = settings.write_limits(WriteLimits())
        client = Client(self.api_url, {"Accept": "application/json"}, self.write_limits.gap)
        super().__init__(settings, client, {"limit": 50})
        self._closed_teams: set[str] = set()  # those that a warning has named

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        # Of a form, Gitea signs the payload rather than the body.
        return self._has_signature(headers.get("x-gitea-signature", ""), json_of(body))

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> list[Webhook]:
        if not (event := headers.get("x-gitea-event")):
            raise PayloadError("the header X-Gitea-Event is missing")
        body = json_of(body)
        event, payload = _normalise_event(event, decode_payload(body))
        # Gitea gives a redelivery a new id, so only the body shows that it is one.
        identity = sha256(body).hexdigest()
        return [Webhook(identity, event, payload)] + [
            Webhook(f"{identity} {action}", event, payload | {"action": action})
            for action in _further_actions(event, payload)
        ]

    def open_pulls(self, repository: str) -> list[Object]:
        try:
            return [_normalise_pull(pull) for pull in super().open_pulls(repository)]
        except RefusedError as error:
            if error.status != 404:
                raise
        self.repository(repository)  # Raises if it is the repository that is out of reach.
        return []  # It is empty, or has pull requests turned off.

    def pull(self, repository: str, number: int) -> Object:
        return _normalise_pull(super().pull(repository, number))

    def permission(self, repository: str, login: str) -> Permission:
        # Gitea's answer leaves out what comes from a team, unless that is one of administrators.
        found = super().permission(repository, login)
        for team in self._teams(repository) if found.level != "admin" else ():
            level = level_of(lookup(team, "units_map", "repo.code"))
            level = "write" if level == "admin" else level  # of that unit alone
            if _rank(level) > _rank(found.level) and self._is_in(repository, team, login):
                found = replace(found, level=level)
        return found

    def _teams(self, repository: str) -> list[Object]:
        try:
            return self._list(repository, "/teams")
        except RefusedError as error:
            if error.status not in (404, 405):  # The repository is no organisation's.
                raise
            return []

    def _is_in(self, repository: str, team: Object, login: str) -> bool:
        team_id = to_string(team.get("id"))
        path = f"/teams/{team_id}/members/{quote(login, safe='')}"
        try:
            return bool(self._client.get(path, self.own_token(repository)))
        except RefusedError as error:
            if error.status != 404 and team_id not in self._closed_teams:
                self._closed_teams.add(team_id)
                _log.warning(
                    '%s: the team "%s" does not count, since Gitea does not say who is in it; give '
                    "the server's token read:organization, and make its account an owner of the "
                    "organisation or a member of that team",
                    repository,
                    team.get("name"),
                )
            return False

    def pusher(self, repository: str, ref: str, sha: str) -> Object | None:
        feed = self._get(repository, "/activities/feeds", limit=50)
        for entry in feed if isinstance(feed, list) else ():
            kind, content = lookup(entry, "op_type"), to_string(lookup(entry, "content"))
            is_push = kind == "push_tag" or (kind == "commit_repo" and sha in content)
            if is_push and lookup(entry, "ref_name") == ref and lookup(entry, "act_user"):
                return as_object(lookup(entry, "act_user"))
        return None


def _normalise_pull(pull: Object) -> Object:
    """Give a pull request GitHub's shape: no null lists, and its branch even once deleted."""
    pull = pull | {name: pull.get(name) or [] for name in _LISTS}
    pull["requested_teams"] = pull.get("requested_reviewers_teams") or []
    if isinstance(head := pull.get("head"), dict) and head.get("label"):
        pull["head"] = head | {"ref": head["label"]}
    return pull


def _normalise_event(event: str, payload: Object) -> tuple[str, Object]:
    if action := to_string(payload.get("action")):
        payload["action"] = _ACTIONS.get(action, action)
    if isinstance(pull := payload.get("pull_request"), dict):
        payload["pull_request"] = _normalise_pull(pull)
    if isinstance(changes := payload.get("changes"), dict) and changes.get("ref"):
        payload["changes"] = changes | {"base": {"ref": changes["ref"]}}
    if state := _REVIEW_STATES.get(event):
        text, user = lookup(payload, "review", "content"), payload.get("sender")
        review: Object = {"state": state, "body": text, "user": user}
        return "pull_request_review", payload | {"action": "submitted", "review": review}
    if event == "wiki" and action != "deleted":
        name, url = payload.get("page"), to_string(lookup(payload, "repository", "html_url"))
        page: Object = {"page_name": name, "title": name, "action": payload.pop("action", None)}
        page |= {"sha": "", "summary": payload.get("comment") or None}
        page["html_url"] = f"{url}/wiki/{quote(to_string(name))}"
        return "gollum", payload | {"pages": [page]}
    if event == "push":
        payload["created"] = is_no_commit(payload.get("before"))
        payload["deleted"] = is_no_commit(payload.get("after"))
        payload["compare"] = payload.get("compare_url")
        if isinstance(pusher := payload.get("pusher"), dict):
            payload["pusher"] = pusher | {"name": pusher.get("login")}
    return event, payload


def _further_actions(event: str, payload: Object) -> list[str]:
    """The other activity types that GitHub would send, where Gitea sends this one alone."""
    if event == "release" and payload.get("action") == "published":
        is_prerelease = lookup(payload, "release", "prerelease")
        return ["created", "prereleased" if is_prerelease else "released"]
    old_title = lookup(payload, "changes", "title", "from")
    if event == "pull_request" and isinstance(old_title, str):
        is_draft = bool(lookup(payload, "pull_request", "draft"))  # because its title says so
        if bool(_DRAFT_TITLE.match(old_title)) != is_draft:
            return ["converted_to_draft" if is_draft else "ready_for_review"]
    return []
