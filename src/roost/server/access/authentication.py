"""Tells from a request's header or cookie who it is from."""

import hmac

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request

from roost.ci.state.repository import ServedRepository
from roost.forges.base import UnavailableError
from roost.forges.oauth import Person
from roost.server.access.forge_roles import ForgeRoles
from roost.server.access.sessions import (
    Session,
    Sessions,
    cookie_for,
    cookie_name,
    new_key,
    token_proof,
)
from roost.server.access.tokens import NamedToken, NamedTokens, ServerToken, digest
from roost.server.principals import Principal, must_sign_in
from roost.store.home import Home
from roost.user import login_name


class Authenticator:
    """Knows the tokens, the sessions and the forges' people. Its methods block."""

    def __init__(self, home: Home, own: ServerToken, served: list[ServedRepository]) -> None:
        self._own = NamedToken("", "maintainer", digest(own.text))
        self._named, self._sessions = NamedTokens(home), Sessions(home)
        self._roles = ForgeRoles(served)
        mirrors = {str(repo.mirror.git_dir): repo.name.lower() for repo in served}
        self._nobody = Principal(mirrors=mirrors)

    def identify(self, request: Request) -> Principal:
        """Return who the request is from. Raises 401 if that is nobody who may see anything."""
        if given := _bearer(request):
            if token := self._token(given):
                return self._holder_of(token)
            if principal := self._signed_in(cookie_for(given)):
                return principal
            raise must_sign_in("the token is wrong")
        if request.method in ("GET", "HEAD"):
            if principal := self._signed_in(_cookie(request)):
                return principal
            if roles := self._roles.of_guests():
                return replace(self._nobody, roles=roles)
        raise must_sign_in()

    def sign_in_with_token(self, request: Request) -> str:
        """Begin a session of the request's token, and return its key."""
        if not (token := self._token(_bearer(request))):
            raise must_sign_in("the token is wrong") if _bearer(request) else must_sign_in()
        cookie = cookie_for(key := new_key())
        self._sessions.add(cookie, Session(token.name, token_proof(cookie, token.digest)))
        return key

    def sign_in_as(self, person: Person) -> str:
        """Begin a session of someone for whom their forge has vouched, and return its key."""
        if not self._person(person).may_somewhere("viewer"):
            raise HTTPException(403, f"{person.login} can read no repository that is served here")
        self._sessions.add(cookie_for(key := new_key()), Session(person=person))
        return key

    def sign_out(self, request: Request) -> None:
        """End the sessions of the request's cookie and key. That needs no forge."""
        given = _bearer(request)
        live = [c for c in (_cookie(request), cookie_for(given)) if self._sessions.find(c)]
        if not (live or self._token(given)):
            raise must_sign_in()
        for cookie in live:
            self._sessions.end(cookie)

    def _token(self, text: str) -> NamedToken | None:
        given, tokens = digest(text), (self._own, *self._named.all())
        return next((token for token in tokens if hmac.compare_digest(given, token.digest)), None)

    def _signed_in(self, cookie: str) -> Principal | None:
        if not (session := self._sessions.find(cookie)):
            return None
        if session.person:
            return self._person(session.person)
        for token in (self._own, *self._named.all()):
            if session.token_proof == token_proof(cookie, token.digest):
                return self._holder_of(token)
        return None

    def _holder_of(self, token: NamedToken) -> Principal:
        name = token.name or login_name()
        return replace(self._nobody, name=name, actor=token.name, role=token.role)

    def _person(self, person: Person) -> Principal:
        try:
            roles = self._roles.of_guests() | self._roles.of_person(person)
        except UnavailableError as error:
            raise HTTPException(503, str(error)) from None
        return replace(self._nobody, name=person.login, actor=person.login, roles=roles)


def _bearer(request: Request) -> str:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""


def _cookie(request: Request) -> str:
    return request.cookies.get(cookie_name(request.headers["host"]), "")
