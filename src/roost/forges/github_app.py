"""A GitHub App's tokens. Each is good for an hour, and for one repository."""

import time
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.values import Object
from roost.forges.base import Access, ForgeSettings, RefusedError, UnavailableError, read_credential
from roost.forges.http import Client
from roost.forges.payloads import read_as

_RENEW_SECONDS = 45 * 60
_CLOCK_DRIFT, _JWT_SECONDS = 60, 540
_OWN_PERMISSIONS: dict[str, Access] = {
    "contents": "read",
    "pull-requests": "write",
    "statuses": "write",
}


class _Installation(Struct, frozen=True):
    id: int
    permissions: dict[str, str]


class _Token(Struct, frozen=True):
    token: str


class _AppInfo(Struct, frozen=True):
    slug: str


class App:
    """Signs in as a GitHub App, and obtains its installation tokens."""

    def __init__(self, settings: ForgeSettings, client: Client) -> None:
        self._settings = settings
        self._client = client
        self._own_tokens: dict[str, tuple[str, float]] = {}

    @cached_property
    def login(self) -> str:
        info = read_as(_AppInfo, self._client.get("/app", signed_jwt(self._settings)))
        return f"{info.slug}[bot]"

    def own_token(self, repository: str) -> str:
        token, made = self._own_tokens.get(repository, ("", 0.0))
        if time.time() - made > _RENEW_SECONDS:
            try:
                token = self.new_token(repository, _OWN_PERMISSIONS)
            except RefusedError as error:
                raise UnavailableError(f"{error}; is the App installed on {repository}?") from None
            self._own_tokens[repository] = token, time.time()
        return token

    def new_token(self, repository: str, permissions: Mapping[str, Access]) -> str:
        """Make a token with as much of `permissions` as the App has: GitHub refuses more."""
        jwt_token = signed_jwt(self._settings)
        found = self._client.get(f"/repos/{repository}/installation", jwt_token)
        installation = read_as(_Installation, found)
        wanted: Object = {"metadata": "read"}  # An empty table would ask for everything.
        for scope, access in permissions.items():
            if held := installation.permissions.get(name := scope.replace("-", "_")):
                wanted[name] = "read" if held == "read" else access
        body: Object = {"repositories": [repository.partition("/")[2]], "permissions": wanted}
        path = f"/app/installations/{installation.id}/access_tokens"
        return read_as(_Token, self._client.send("POST", path, jwt_token, body)).token


def signed_jwt(settings: ForgeSettings) -> str:
    import jwt

    now, key = int(time.time()), read_credential(settings.app_key_file)
    claims = {"iat": now - _CLOCK_DRIFT, "exp": now + _JWT_SECONDS, "iss": str(settings.app_id)}
    try:
        return jwt.encode(claims, key, "RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise RoostError(f"{settings.app_key_file} is not an App's private key (.pem)") from None
