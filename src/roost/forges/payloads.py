"""The parts of a forge's JSON that Roost itself acts on. Workflows get the whole of it."""

import re
from datetime import datetime
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from roost.errors import RoostError
from roost.expressions.values import Value

Sha: TypeAlias = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})\Z")]
_Shape = TypeVar("_Shape")


class PayloadError(RoostError):
    """A forge has sent something that Roost cannot read."""


class User(Struct, frozen=True):
    login: str = ""


class Authored(Struct, frozen=True, kw_only=True):
    user: User | None = None  # None once the account is deleted

    @property
    def author(self) -> str:
        return self.user.login if self.user else ""


class Dated(Authored, frozen=True, kw_only=True):
    """Its times are by the forge's clock, and 0 if the forge gives none."""

    created_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def created(self) -> float:
        return self.created_at.timestamp() if self.created_at else 0

    @property
    def updated(self) -> float:
        return self.updated_at.timestamp() if self.updated_at else 0


class Repository(Struct, frozen=True):
    id: int
    full_name: str


class Side(Struct, frozen=True):
    ref: str
    sha: Sha
    repo: Repository | None = None  # None once a fork is deleted
    label: str | None = ""


class Base(Side, frozen=True):
    # Gitea has none for a deleted branch.
    sha: Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?\Z")]


class Label(Struct, frozen=True):
    name: str


class PullRequest(Dated, frozen=True):
    number: int
    head: Side
    base: Base
    state: str = "open"
    title: str = ""
    body: str | None = None
    draft: bool = False
    labels: tuple[Label, ...] = ()
    html_url: str = ""
    mergeable: bool | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    merge_base: str | None = None  # only from Gitea

    @property
    def is_from_outside(self) -> bool:
        """Whether its commits may come from someone who cannot write to the repository."""
        head, base = self.head, self.base
        # On Gitea, any reader may push a pull request without a fork (AGit). It has no label.
        return not (head.repo and base.repo and head.repo.id == base.repo.id and head.label)


class Push(Struct, frozen=True):
    ref: Annotated[str, Meta(pattern=r"^refs/")]
    before: Sha
    after: Sha


class Comment(Dated, frozen=True):
    id: int
    body: str = ""
    issue_url: str = ""  # Gitea has it for an issue alone.
    pull_request_url: str = ""  # only from Gitea
    html_url: str = ""

    @property
    def number(self) -> int | None:
        """The number of the issue or pull request that it is on."""
        url = self.pull_request_url or self.issue_url or self.html_url
        match = re.search(r"/(\d{1,18})(#.*)?$", url)
        return int(match[1]) if match else None


class Review(Authored, frozen=True):
    state: str
    commit_id: str | None = None
    dismissed: bool = False


def is_no_commit(sha: Value) -> bool:
    """Whether this is the id of zeros that stands before a new ref, or after a deleted one."""
    return isinstance(sha, str) and set(sha) == {"0"}


def read_as(kind: type[_Shape], value: Value | list[dict[str, Value]]) -> _Shape:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise PayloadError(f"the forge sent JSON that Roost does not understand: {error}") from None
