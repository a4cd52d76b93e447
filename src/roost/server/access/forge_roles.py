"""The roles that follow from what the forges say: a person's permission, and what is public."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from roost.ci import log
from roost.ci.state.repository import ServedRepository
from roost.errors import RoostError
from roost.expressions.values import lookup
from roost.forges.base import RefusedError, UnavailableError
from roost.forges.oauth import Person
from roost.server.principals import Role

SECONDS_FRESH = 30
SECONDS_STALE = 900  # how long an answer counts while the forge gives no other
_ROLES: dict[str, Role] = {"read": "viewer", "write": "operator", "admin": "maintainer"}


class _Answer:
    """One question's newest answer. One thread asks again, and others wait only if they must."""

    def __init__(self, about: str, ask: Callable[[], Role | None]) -> None:
        self._about, self._ask = about, ask
        self._role: Role | None = None
        self._asked = self._answered = float("-inf")
        self._asking = threading.Lock()

    def role(self) -> Role | None:
        if self._asking.acquire(blocking=self._is_stale()):
            try:
                if time.monotonic() - self._asked >= SECONDS_FRESH:
                    self._ask_again()
            finally:
                self._asking.release()
        if self._is_stale():
            raise UnavailableError(f"the forge does not tell {self._about}; try again in a minute")
        return self._role

    def _is_stale(self) -> bool:
        return time.monotonic() - self._answered > SECONDS_STALE

    def _ask_again(self) -> None:
        try:
            self._role, self._answered = self._ask(), time.monotonic()
        except RoostError as error:
            log.warning("cannot learn %s: %s", self._about, error)
            if isinstance(error, RefusedError):
                self._role, self._answered = None, time.monotonic()
        self._asked = time.monotonic()


class ForgeRoles:
    """Asks with the server's credential, so that no person's token need be kept."""

    def __init__(self, repositories: Iterable[ServedRepository]) -> None:
        self._repositories = list(repositories)
        self._answers: dict[tuple[str, Person], _Answer] = {}
        self._public = {
            repo.name.lower(): _Answer(f"whether {repo.name} is public", partial(_guests, repo))
            for repo in self._repositories
            if repo.settings.public
        }

    def of_guests(self) -> dict[str, Role]:
        """The repositories that the site has opened, as long as they are known to be public."""
        roles = {}
        for name, answer in self._public.items():
            with suppress(UnavailableError):
                if role := answer.role():
                    roles[name] = role
        return roles

    def of_person(self, person: Person) -> dict[str, Role]:
        """Their roles, by repository. Raises UnavailableError if one has long been unknown."""
        roles = {}
        for repo in self._repositories:
            if repo.forge_settings.name == person.forge:
                about = f"what {person.login} may do"
                new = _Answer(about, partial(_role_of, repo, person))
                if role := self._answers.setdefault((repo.name, person), new).role():
                    roles[repo.name.lower()] = role
        return roles


def _role_of(repo: ServedRepository, person: Person) -> Role | None:
    permission = repo.forge.permission(repo.name, person.login)
    # Someone else may have taken the login since.
    return _ROLES.get(permission.level) if permission.user_id == person.id else None


def _guests(repo: ServedRepository) -> Role | None:
    about = repo.forge.repository(repo.name)
    # Gitea hides a public repository whose owner is not public.
    visibilities = (about.get("visibility"), lookup(about, "owner", "visibility"))
    is_public = about.get("private") is False and all(v in (None, "public") for v in visibilities)
    return "guest" if is_public else None
