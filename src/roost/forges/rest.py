"""The part of GitHub's REST API that Gitea has too."""

import hmac
from collections.abc import Mapping
from urllib.parse import quote, unquote_to_bytes

import msgspec

from roost.expressions.values import Object, Value, lookup, to_string
from roost.forges.base import (
    Access,
    ForgeSettings,
    Level,
    Permission,
    RefusedError,
    Status,
    read_credential,
)
from roost.forges.http import Client
from roost.forges.payloads import Comment, PayloadError, Review, User, read_as
from roost.times import timestamp

_LONGEST_DESCRIPTION = 140
_LEVELS: dict[str, Level] = {"read": "read", "write": "write", "admin": "admin", "owner": "admin"}


class RestForge:
    """The methods of `Forge` that both forges share, with tokens from files."""

    def __init__(self, settings: ForgeSettings, client: Client, page: dict[str, int]) -> None:
        self._settings = settings
        self._client = client
        self._page = page  # the query that asks for the largest page
        self._logins: dict[str, str] = {}

    def own_token(self, repository: str) -> str:
        return read_credential(self._settings.token_file)

    def job_token(self, repository: str, permissions: Mapping[str, Access]) -> str:
        file = self._settings.bot_token_file
        return read_credential(file) if file else ""

    def own_login(self) -> str:
        return self._login(self._settings.token_file)

    def bot_login(self) -> str:
        file = self._settings.bot_token_file
        return self._login(file) if file else ""

    def repository(self, repository: str) -> Object:
        return as_object(self._get(repository, ""))

    def refs(self, repository: str) -> dict[str, str]:
        found = {}
        for path, prefix in (("/branches", "refs/heads/"), ("/tags", "refs/tags/")):
            for item in self._list(repository, path):
                sha = lookup(item, "commit", "sha") or lookup(item, "commit", "id")
                found[prefix + to_string(item.get("name"))] = to_string(sha)
        return found

    def open_pulls(self, repository: str) -> list[Object]:
        return self._list(repository, "/pulls", state="open")

    def pull(self, repository: str, number: int) -> Object:
        return as_object(self._get(repository, f"/pulls/{number}"))

    def comments(self, repository: str, number: int) -> list[Comment]:
        return read_as(list[Comment], self._list(repository, f"/issues/{number}/comments"))

    def recent_comments(self, repository: str, since: float) -> list[Comment]:
        listed = self._list(repository, "/issues/comments", since=timestamp(since))
        return read_as(list[Comment], listed)

    def reviews(self, repository: str, number: int) -> list[Review]:
        return read_as(list[Review], self._list(repository, f"/pulls/{number}/reviews"))

    def permission(self, repository: str, login: str) -> Permission:
        try:
            answer = self._get(repository, f"/collaborators/{quote(login, safe='')}/permission")
        except RefusedError as error:
            if error.status == 404:
                return Permission("none")
            raise
        is_maintainer = lookup(answer, "role_name") == "maintain"  # GitHub calls that "write" too.
        level = "admin" if is_maintainer else level_of(lookup(answer, "permission"))
        return Permission(level, read_as(int, lookup(answer, "user", "id") or 0))

    def can_write(self, repository: str, login: str) -> bool:
        return self.permission(repository, login).level in ("write", "admin")

    def set_status(self, repository: str, sha: str, status: Status) -> None:
        text = _within_bmp(" ".join(status.description.split()))
        if len(text) > _LONGEST_DESCRIPTION:
            text = text[: _LONGEST_DESCRIPTION - 1] + "…"
        body: Object = {"state": status.state, "context": _within_bmp(status.context)}
        body |= {"description": text} | ({"target_url": status.url} if status.url else {})
        self._send("POST", repository, f"/statuses/{sha}", body)

    def add_comment(self, repository: str, number: int, body: str) -> int:
        added = self._send("POST", repository, f"/issues/{number}/comments", {"body": body})
        return read_as(Comment, added).id

    def edit_comment(self, repository: str, comment: int, body: str) -> None:
        self._send("PATCH", repository, f"/issues/comments/{comment}", {"body": body})

    def add_thumbs_up(self, repository: str, comment: int) -> None:
        self._send("POST", repository, f"/issues/comments/{comment}/reactions", {"content": "+1"})

    def _has_signature(self, signature: str, body: bytes) -> bool:
        secret = read_credential(self._settings.webhook_secret_file).encode()
        expected = hmac.new(secret, body, "sha256").hexdigest()
        return hmac.compare_digest(expected.encode(), signature.encode(errors="replace"))

    def _login(self, token_file: str) -> str:
        token = read_credential(token_file)
        if token not in self._logins:
            self._logins[token] = read_as(User, self._client.get("/user", token)).login
        return self._logins[token]

    def _get(self, repository: str, path: str, **query: str | int) -> Value:
        return self._client.get(f"/repos/{repository}{path}", self.own_token(repository), **query)

    def _list(self, repository: str, path: str, **query: str) -> list[Object]:
        token = self.own_token(repository)
        return self._client.get_all(f"/repos/{repository}{path}", token, **self._page, **query)

    def _send(self, method: str, repository: str, path: str, body: Object) -> Value:
        token = self.own_token(repository)
        return self._client.send(method, f"/repos/{repository}{path}", token, body)


def level_of(word: Value) -> Level:
    return _LEVELS.get(to_string(word), "none")


def as_object(value: Value) -> Object:
    if not isinstance(value, dict):
        raise PayloadError("the forge sent JSON that is not an object")
    return value


def json_of(body: bytes) -> bytes:
    """A webhook's JSON. Both forges can send it as it is, or as a form's only field."""
    if not body.startswith(b"payload="):
        return body
    return unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))


def decode_payload(content: bytes) -> Object:
    try:
        return as_object(msgspec.json.decode(content))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PayloadError(f"the body is not JSON: {error}") from None


def _within_bmp(text: str) -> str:
    """Replace characters beyond the Basic Multilingual Plane, which GitHub's statuses refuse."""
    return "".join(character if character <= "\uffff" else "?" for character in text)
