"""Who a request is from, and what they may do."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

# Each may do all that those before it may. A guest has not signed in.
Role: TypeAlias = Literal["guest", "viewer", "operator", "maintainer"]
_RANKS: dict[Role | None, int] = {role: n for n, role in enumerate((None, *get_args(Role)))}
LOCAL = ""  # stands for the repository of a run that no served forge has made


class Principal(Struct, frozen=True, kw_only=True):
    """A token's holder, a person of a forge, or a guest."""

    name: str = ""  # empty for a guest
    actor: str = ""  # `github.actor` of what they dispatch; empty leaves it to the server
    role: Role | None = None  # for every repository, and for local runs
    roles: Mapping[str, Role] = {}  # by the name of a served repository, in lower case
    mirrors: Mapping[str, str] = {}  # those names, by the `directory` that their runs record

    @property
    def has_server_token(self) -> bool:
        return self.role == "maintainer" and not self.actor

    def may(self, role: Role, repository: str) -> bool:
        """Whether they have at least that role for a served repository, or for LOCAL."""
        return max(_RANKS[self.role], _RANKS[self.roles.get(repository.lower())]) >= _RANKS[role]

    def may_somewhere(self, role: Role) -> bool:
        return any(self.may(role, repository) for repository in (LOCAL, *self.roles))

    def repository_at(self, directory: str) -> str:
        """The repository whose roles count for a run. A local run may have a served one's name."""
        return self.mirrors.get(directory, LOCAL)

    def sees(self, directory: str) -> bool:
        """Whether they may read the runs that record this `directory`."""
        return self.may("guest", self.repository_at(directory))


def must_sign_in(message: str = "send the token as a bearer token") -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def principal_of(request: Request) -> Principal:
    principal: Principal = request.scope.get("user") or Principal()
    return principal
