"""Learns who a person is from their forge, by OAuth's code flow with PKCE.

The person's token is used for that one question, and asks for no access to repositories.
"""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from roost.forges.base import Forge, ForgeSettings, UnavailableError, read_credential

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

_TIMEOUT_SECONDS = 20


class Person(Struct, frozen=True):
    """A user of a forge."""

    forge: str  # its name in roost.toml
    login: str
    id: int


class _User(Struct, frozen=True):
    login: str
    id: int


class OAuthApp(Struct, frozen=True):
    """Roost's application on a forge. GitHub and Gitea have the same two endpoints."""

    settings: ForgeSettings
    forge: Forge
    redirect_url: str

    def authorization_url(self, state: str, verifier: str) -> str:
        """Where to send the person, who comes back to `redirect_url` with a code."""
        with self._client() as client:
            address = f"{self.forge.url}/login/oauth/authorize"
            return client.create_authorization_url(address, state, code_verifier=verifier)[0]

    def identify(self, code: str, verifier: str) -> Person:
        from authlib.common.errors import AuthlibBaseError
        from httpx2 import HTTPError

        try:
            with self._client() as client:
                address = f"{self.forge.url}/login/oauth/access_token"
                client.fetch_token(address, code=code, code_verifier=verifier)
                reply = client.get(f"{self.forge.api_url}/user").raise_for_status()
            user = msgspec.json.decode(reply.content, type=_User)
        except (AuthlibBaseError, HTTPError, msgspec.DecodeError, ValueError) as error:
            raise UnavailableError(f"{self.forge.url} did not sign you in: {error}") from None
        return Person(self.settings.name, user.login, user.id)

    def _client(self) -> "OAuth2Client":
        from authlib.integrations.httpx_client import OAuth2Client

        return OAuth2Client(
            self.settings.oauth_client_id,
            read_credential(self.settings.oauth_secret_file),
            token_endpoint_auth_method="client_secret_post",
            # With no scope, Gitea would grant every one, and GitHub grants none.
            scope="read:user" if self.settings.kind == "gitea" else None,
            redirect_uri=self.redirect_url,
            code_challenge_method="S256",
            timeout=_TIMEOUT_SECONDS,
        )
