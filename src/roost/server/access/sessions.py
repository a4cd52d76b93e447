"""Browsers' sessions. Each has a key that acts, and a cookie that can only read.

Browsers send a cookie to every port of a host, and on a login node the other ports are other
people's. So acting takes the key in a header, which only the dashboard's own pages can send.
The cookie is a hash of the key, and the name of the session's file is a hash of the cookie.
"""

import re
import secrets
import time

from msgspec import Struct, field

from roost.ci.state.json_store import JsonStore
from roost.forges.oauth import Person
from roost.server.access.tokens import digest
from roost.store.home import Home

SECONDS_SIGNED_IN = 30 * 24 * 3600
MAX_SESSIONS = 100  # of one token or person


class Session(Struct, frozen=True, omit_defaults=True):
    """One browser's sign-in, with a token or as a person of a forge."""

    token_name: str = ""  # empty for the server's own token
    token_proof: str = ""  # ties it to that token, and not to a later one of the same name
    person: Person | None = None
    created: float = field(default_factory=time.time)


def new_key() -> str:
    return secrets.token_urlsafe(32)


def cookie_for(key: str) -> str:
    return digest(f"cookie {key}")


def token_proof(cookie: str, token_digest: str) -> str:
    """A hash of a token that is no help in guessing a weak one, since no file has the cookie."""
    return digest(f"{cookie} {token_digest}")


def cookie_name(host: str) -> str:
    """The cookie's name. It has the port, so that two servers on a host keep theirs apart."""
    port = re.search(r":(\d+)$", host)
    return f"roost-{port[1]}" if port else "roost"


class Sessions:
    """The sessions of a home, by cookie. They are files, so a restart signs nobody out."""

    def __init__(self, home: Home) -> None:
        self._stored = JsonStore(home.root / "access" / "sessions", Session)

    def find(self, cookie: str) -> Session | None:
        session = self._stored.get(digest(cookie))
        return session if session and not _has_expired(session) else None

    def add(self, cookie: str, new: Session) -> None:
        """Store a session. Expired ones go, and its owner's oldest if they have too many."""
        own = []
        for name, session in self._stored.items():
            if _has_expired(session):
                self._stored.remove(name)
            elif (session.token_name, session.person) == (new.token_name, new.person):
                own.append((session.created, name))
        for _, name in sorted(own, reverse=True)[MAX_SESSIONS - 1 :]:
            self._stored.remove(name)
        self._stored.put(digest(cookie), new)

    def end(self, cookie: str) -> None:
        self._stored.remove(digest(cookie))


def _has_expired(session: Session) -> bool:
    return time.time() - session.created > SECONDS_SIGNED_IN
