"""What Roost needs of a forge. Payloads cross this line in GitHub's shape, as workflows expect."""

from collections.abc import Mapping
from typing import Annotated, Literal, Protocol, TypeAlias

from msgspec import Meta, Struct

from roost.config import Section, expand_path
from roost.errors import RoostError
from roost.expressions.values import Object
from roost.forges.payloads import Comment, Review

Access: TypeAlias = Literal["read", "write"]
Level: TypeAlias = Literal["none", "read", "write", "admin"]  # Each allows more than the last.
State: TypeAlias = Literal["pending", "success", "failure", "error", "skipped"]
Url: TypeAlias = Annotated[str, Meta(pattern=r"^(https?://[^\s/@?#]+(/[^\s?#]*)?)?$")]


class WriteLimits(Struct, frozen=True):
    """How many statuses and comments a forge takes. 0 stands for no limit."""

    gap: float = 0  # seconds between two
    per_minute: int = 0
    per_hour: int = 0


class ForgeSettings(Section, frozen=True):
    """A `[[serve.forge]]`. Credentials are named by file, so roost.toml can be read by all."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
    kind: Literal["github", "gitea"]
    url: Url = ""
    api_url: Url = ""
    token_file: str = ""
    app_id: int | str = ""
    app_key_file: str = ""
    bot_token_file: str = ""
    webhook_secret_file: str = ""  # without one, the forge is polled
    oauth_client_id: str = ""
    oauth_secret_file: str = ""
    poll_seconds: Annotated[float, Meta(gt=0)] = 30
    seconds_between_writes: Annotated[float, Meta(ge=0)] | None = None
    writes_per_minute: Annotated[int, Meta(ge=0)] | None = None
    writes_per_hour: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.kind == "gitea" and (self.app_id or not self.url):
            raise ValueError("a Gitea needs url and token-file, and has no Apps")
        if bool(self.app_id) != bool(self.app_key_file):
            raise ValueError("an App needs both app-id and app-key-file")
        if bool(self.app_id) == bool(self.token_file):
            raise ValueError("give either token-file, or app-id and app-key-file")
        if bool(self.oauth_client_id) != bool(self.oauth_secret_file):
            raise ValueError("signing in needs both oauth-client-id and oauth-secret-file")

    def write_limits(self, defaults: WriteLimits) -> WriteLimits:
        return WriteLimits(
            defaults.gap if self.seconds_between_writes is None else self.seconds_between_writes,
            defaults.per_minute if self.writes_per_minute is None else self.writes_per_minute,
            defaults.per_hour if self.writes_per_hour is None else self.writes_per_hour,
        )


class UnavailableError(RoostError):
    """Nothing can be done with the forge for now. Whatever was being done is tried again."""


class NotSentError(UnavailableError):
    """The request never reached the forge, so it counts against no limit."""


class RefusedError(RoostError):
    """The forge works, but turned this one request down."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Status(Struct, frozen=True):
    context: str
    state: State
    description: str
    url: str = ""


class Permission(Struct, frozen=True):
    """What a user may do in a repository."""

    level: Level
    user_id: int = 0


class Webhook(Struct, frozen=True):
    identity: str  # the same for every delivery of one event
    event: str
    payload: Object


class Forge(Protocol):
    """A forge's client, for any thread. A request raises UnavailableError or RefusedError."""

    url: str
    api_url: str
    makes_tokens: bool  # whether `job_token` is a new one each time, with those permissions
    publishes_merges: bool  # whether it keeps refs/pull/N/merge
    write_limits: WriteLimits  # Its caller keeps to them.

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """Check a webhook's signature against the secret. Header names are in lower case."""

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> list[Webhook]:
        """Convert a webhook to what GitHub would have sent: one or more, all of one event."""

    def own_login(self) -> str:
        """Return the user whom the server acts as."""

    def bot_login(self) -> str:
        """Return the user whom jobs act as, or "" if they get no token."""

    def own_token(self, repository: str) -> str:
        """Return the server's token for API and git. No job may get it."""

    def job_token(self, repository: str, permissions: Mapping[str, Access]) -> str:
        """Return a token for a job, or "". Limit it to `permissions` if `makes_tokens`."""

    def repository(self, repository: str) -> Object:
        """Fetch the repository, as a payload's `repository` has it."""

    def refs(self, repository: str) -> dict[str, str]:
        """List the commit of each branch and tag, by the ref's full name."""

    def pusher(self, repository: str, ref: str, sha: str) -> Object | None:
        """Find the user who moved `ref` to `sha`. None if that is not on record yet."""

    def open_pulls(self, repository: str) -> list[Object]:
        """List every open pull request. An entry may lack fields that `pull` gives."""

    def pull(self, repository: str, number: int) -> Object:
        """Fetch a pull request, open or not, as a payload's `pull_request` has it."""

    def comments(self, repository: str, number: int) -> list[Comment]:
        """List every comment in a pull request's conversation."""

    def recent_comments(self, repository: str, since: float) -> list[Comment]:
        """List the comments of all issues and pull requests that have changed since that time."""

    def reviews(self, repository: str, number: int) -> list[Review]:
        """List every review of a pull request, dismissed ones too."""

    def permission(self, repository: str, login: str) -> Permission:
        """Find what the user may do, through teams too. An unknown user may do nothing."""

    def can_write(self, repository: str, login: str) -> bool:
        """Say whether the user may push to the repository. False for an unknown user."""

    def set_status(self, repository: str, sha: str, status: Status) -> None:
        """Set the commit's status for that context, fitted to the forge's states and limits."""

    def add_comment(self, repository: str, number: int, body: str) -> int:
        """Comment on a pull request as the server, and return the comment's id."""

    def edit_comment(self, repository: str, comment: int, body: str) -> None:
        """Replace a comment's text. Raise RefusedError with status 404 if it is gone."""

    def add_thumbs_up(self, repository: str, comment: int) -> None:
        """React to a comment as the server. Twice is the same as once."""


def read_credential(file: str) -> str:
    """Read a credential's file. Call it at each use, so that the file can be replaced."""
    path = expand_path(file)
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UnavailableError(f"cannot read the credential {path}: {error.strerror}") from None
    if not text:
        raise UnavailableError(f"the credential {path} is empty")
    return text
