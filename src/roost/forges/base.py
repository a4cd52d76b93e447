"""What Roost needs of a forge. Payloads cross this line in GitHub's shape, as workflows expect."""

from collections.abc import Mapping
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.values import Object
from roost.forges.payloads import Comment, Review

Access: TypeAlias = Literal["read", "write"]
State: TypeAlias = Literal["pending", "success", "failure", "error", "skipped"]


class UnavailableError(RoostError):
    """Nothing can be done with the forge for now. Whatever was being done is tried again."""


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


class Webhook(Struct, frozen=True):
    identity: str  # the same for every delivery of one event
    event: str
    payload: Object


class Forge(Protocol):
    url: str
    api_url: str
    makes_tokens: bool  # whether `job_token` is a new one each time, with those permissions
    publishes_merges: bool  # whether it keeps refs/pull/N/merge

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        """Header names are in lower case."""

    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> list[Webhook]:
        """What GitHub would have sent for it: one or more, all of the same event."""

    def own_login(self) -> str: ...

    def bot_login(self) -> str:
        """Whom jobs act as. Empty if they get no token."""

    def own_token(self, repository: str) -> str:
        """For the server's use alone."""

    def job_token(self, repository: str, permissions: Mapping[str, Access]) -> str: ...

    def repository(self, repository: str) -> Object: ...

    def refs(self, repository: str) -> dict[str, str]:
        """The commit of each branch and tag, by its full name."""

    def pusher(self, repository: str, ref: str, sha: str) -> Object | None:
        """The user who moved `ref` to `sha`, if the forge has that on record yet."""

    def open_pulls(self, repository: str) -> list[Object]: ...

    def pull(self, repository: str, number: int) -> Object: ...

    def comments(self, repository: str, number: int) -> list[Comment]: ...

    def reviews(self, repository: str, number: int) -> list[Review]: ...

    def can_write(self, repository: str, login: str) -> bool: ...

    def set_status(self, repository: str, sha: str, status: Status) -> None: ...

    def add_comment(self, repository: str, number: int, body: str) -> int: ...

    def edit_comment(self, repository: str, comment: int, body: str) -> None: ...
