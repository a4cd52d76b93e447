"""The server's own token, and the named ones that `roost token` makes."""

import os
import re
import secrets
import time
from hashlib import sha256
from pathlib import Path

from msgspec import Struct, field

from roost.ci.state.json_store import JsonStore
from roost.errors import RoostError, suggest
from roost.server.principals import Role
from roost.store.files import write_whole
from roost.store.home import Home

_FITS_A_HEADER = re.compile(r"[!-~]+")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def digest(secret: str) -> str:
    """What is stored of a secret. Those that Roost makes are random, so a quick hash will do."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class ServerToken(Struct, frozen=True):
    """The token that may do everything."""

    text: str
    file: Path | None = None  # None if ROOST_TOKEN gave it

    @classmethod
    def obtain(cls, home: Home) -> "ServerToken":
        """Take the token from ROOST_TOKEN, or make one and keep it: a restart signs nobody out."""
        # Taken out of the environment, which the runs that the server starts would inherit.
        if given := os.environ.pop("ROOST_TOKEN", "").strip():
            if not _FITS_A_HEADER.fullmatch(given):
                raise RoostError("ROOST_TOKEN may hold only ASCII letters, digits and punctuation")
            return cls(given)
        file = home.root / "serve-token"
        is_private = file.is_file() and not file.stat().st_mode & 0o077
        text = file.read_text(errors="replace").strip() if is_private else ""
        if not _FITS_A_HEADER.fullmatch(text):
            text = secrets.token_urlsafe(32)
            write_whole(file, f"{text}\n".encode(), 0o600)
        return cls(text, file)


class NamedToken(Struct, frozen=True):
    name: str
    role: Role
    digest: str
    created: float = field(default_factory=time.time)


class NamedTokens:
    """The named tokens of a home. Each call reads the folder, so a change counts at once."""

    def __init__(self, home: Home) -> None:
        self._stored = JsonStore(home.root / "access" / "tokens", NamedToken)

    def all(self) -> list[NamedToken]:
        return [token for _, token in self._stored.items()]

    def create(self, name: str, role: Role) -> str:
        """Make a token, and return its text, which is kept nowhere."""
        if not _NAME.fullmatch(name):
            hint = 'use up to 64 ASCII letters, digits, "_", "." and "-", a letter or digit first'
            raise RoostError(f'"{name}" cannot name a token; {hint}')
        text = f"roost_{secrets.token_urlsafe(32)}"
        if not self._stored.add(name.lower(), NamedToken(name, role, digest(text))):
            hint = f"choose another name, or first run: roost token revoke {name}"
            raise RoostError(f'there is a token named "{name}" already; {hint}')
        return text

    def revoke(self, name: str) -> None:
        if name.lower() not in (names := self._stored.names()):
            hint = suggest(name, names) or "list them with: roost token list"
            raise RoostError(f'there is no token named "{name}"; {hint}')
        self._stored.remove(name.lower())
