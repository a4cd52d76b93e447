"""GitHub and GitHub Enterprise Server, as a user with a token or as an App."""

from collections.abc import Mapping
from hashlib import sha256

from msgspec.structs import replace

from roost.expressions.values import Object, lookup
from roost.forges.base import Access, ForgeSettings, Status, Webhook, WriteLimits
from roost.forges.github_app import App
from roost.forges.http import Client
from roost.forges.payloads import PayloadError
from roost.forges.rest import RestForge, as_object, decode_payload, json_of

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
# Its secondary limits on making content. At 5 points each, 80 writes take 400 of a minute's 900.
_WRITE_LIMITS = WriteLimits(gap=1, per_minute=80, per_hour=500)


class GitHub(RestForge):
    """The `Forge` of github.com or a GitHub Enterprise Server."""

    publishes_merges = True

    def __init__(self, settings: ForgeSettings) -> None:
        self.url = settings.url.rstrip("/") or "https://github.com"
        self.api_url = settings.api_url.rstrip("/") or _api_url(self.url)
        self.write_limits = settings.write_limits(_WRITE_LIMITS)
        client = Client(self.api_url, _HEADERS, self.write_limits.gap)
        super().__init__(settings, client, {"per_page": 100})
        self._app = App(settings, client) if settings.app_id else None
        self.makes_tokens = bool(self._app and not settings.bot_token_file)

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        scheme, _, signature = headers.get("x-hub-signature-256", "").partition("=")
        return scheme == "sha256" and self._has_signature(signature, body)

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> list[Webhook]:
        if not (event := headers.get("x-github-event")):
            raise PayloadError("the header X-GitHub-Event is missing")
        # A redelivery keeps its id, whereas two repository_dispatch events can share a body.
        identity = headers.get("x-github-delivery") or sha256(body).hexdigest()
        return [Webhook(identity, event, decode_payload(json_of(body)))]

    def own_token(self, repository: str) -> str:
        return self._app.own_token(repository) if self._app else super().own_token(repository)

    def job_token(self, repository: str, permissions: Mapping[str, Access]) -> str:
        if self._app and self.makes_tokens:
            return self._app.new_token(repository, permissions)
        return super().job_token(repository, permissions)

    def own_login(self) -> str:
        return self._app.login if self._app else super().own_login()

    def bot_login(self) -> str:
        return super().bot_login() or (self._app.login if self._app else "")

    def pusher(self, repository: str, ref: str, sha: str) -> Object | None:
        activity = self._get(repository, "/activity", ref=ref)
        for entry in activity if isinstance(activity, list) else ():
            if lookup(entry, "after") == sha and (actor := lookup(entry, "actor")):
                return as_object(actor)
        return None

    def set_status(self, repository: str, sha: str, status: Status) -> None:
        # Statuses have no such state. GitHub's own skipped jobs satisfy a required check too.
        status = replace(status, state="success") if status.state == "skipped" else status
        super().set_status(repository, sha, status)


def _api_url(url: str) -> str:
    scheme, _, host = url.partition("://")
    is_cloud = host == "github.com" or host.endswith(".ghe.com")
    return f"{scheme}://api.{host}" if is_cloud else f"{url}/api/v3"
