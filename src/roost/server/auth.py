"""The token that opens the server, and the cookie that lets a browser read.

Browsers send a cookie to every port of a host, and on a login node the other ports are other
people's. So the cookie is not the token, and cannot act: acting takes the token in a header,
which no other site can make a browser send.
"""

import hmac
import os
import re
import secrets
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.store.files import write_whole
from roost.store.home import Home

_FITS_A_HEADER = re.compile(r"[!-~]+")


class Token(Struct, frozen=True):
    """The server's access token."""

    text: str
    file: Path | None = None  # None if ROOST_TOKEN gave it

    @classmethod
    def obtain(cls, home: Home) -> "Token":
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

    @property
    def cookie(self) -> str:
        return hmac.new(self.text.encode(), b"read", "sha256").hexdigest()

    def accepts_header(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and _same(given.strip(), self.text)

    def accepts_cookie(self, cookie: str) -> bool:
        return _same(cookie, self.cookie)


def cookie_name(host: str) -> str:
    """The cookie's name. It has the port, so that two servers on a host keep theirs apart."""
    port = re.search(r":(\d+)$", host)
    return f"roost-{port[1]}" if port else "roost"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
