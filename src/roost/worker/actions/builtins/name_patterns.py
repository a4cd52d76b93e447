"""Patterns for artifacts' names: wildcards, `{a,b}`, `@(a|b)` and its kin, and a leading `!`."""

import re
from functools import lru_cache

from roost.errors import RoostError

_PIECE = re.compile(r"[@+*?]\((?=.*\))|\[[!^]?[^\]]+\]|\\?.", re.DOTALL)
_WILDCARDS = {"*": ".*", "?": "."}


def matches_name(pattern: str, name: str) -> bool:
    body = pattern.lstrip("!")
    negated = (len(pattern) - len(body)) % 2 == 1
    try:
        return bool(re.fullmatch(_translate(body), name)) != negated
    except (re.error, RecursionError):
        raise RoostError(f'"{pattern}" is not a valid pattern for names') from None


@lru_cache
def _translate(pattern: str) -> str:
    parts: list[str] = []
    groups: list[tuple[str, str, str]] = []  # open ones: separator, closer, repetition
    for piece in _PIECE.findall(pattern):
        separator, closer, repetition = groups[-1] if groups else ("", "", "")
        if piece == "{" and "}" in pattern and "," in pattern:
            groups.append((",", "}", ""))
            parts.append("(?:")
        elif piece in ("@(", "+(", "*(", "?("):
            groups.append(("|", ")", piece[0].strip("@")))
            parts.append("(?:")
        elif piece == separator:
            parts.append("|")
        elif piece == closer:
            groups.pop()
            parts.append(f"){repetition}")
        elif piece[0] == "[" and len(piece) > 2:
            parts.append(piece.replace("[!", "[^", 1))
        else:
            parts.append(_WILDCARDS.get(piece) or re.escape(piece[-1]))
    return "".join(parts)
