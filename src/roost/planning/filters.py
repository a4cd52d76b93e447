"""The patterns of branch, tag and path filters."""

import re
from collections.abc import Sequence
from functools import lru_cache

from roost.errors import RoostError
from roost.substrings import PatternIndex

_PIECE = re.compile(r"\*\*/|\*\*|\\.|\[[^\]]*\]|.", re.DOTALL)
# How each wildcard is matched: a test for one character, and how often it may repeat.
_WILDCARDS = {"**/": (".", "/"), "**": (".", "*"), "*": ("[^/]", "*")}
_CLASSES = ("\\w", "\\d")  # GitHub does not document them, but projects rely on them.
_Element = tuple[re.Pattern[str], str]


class PatternError(RoostError):
    """A filter pattern that is not valid."""


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> tuple[_Element, ...]:
    """Parses a pattern. Unlike in a shell, `?` and `+` repeat the character before them."""
    parts: list[tuple[str, str]] = []
    repeatable = False
    for piece in _PIECE.findall(pattern):
        if piece in ("?", "+"):
            if not repeatable:
                raise PatternError(f'"{piece}" in "{pattern}" must follow an ordinary character')
            parts[-1] = parts[-1][0], piece
        elif piece in _WILDCARDS:
            parts.append(_WILDCARDS[piece])
        elif piece in _CLASSES:
            parts.append((piece, ""))
        elif piece.startswith("["):
            parts.append((_character_class(piece, pattern), ""))
        else:
            parts.append((re.escape(piece[-1]), ""))
        repeatable = piece not in ("?", "+", *_WILDCARDS)
    return tuple((re.compile(test, re.DOTALL), repeat) for test, repeat in parts)


def _plain_runs(pattern: str) -> list[str]:
    """Runs of characters that every name which the pattern matches must have in it."""
    runs = [""]
    for piece in _PIECE.findall(pattern):
        if piece == "?":
            runs[-1] = runs[-1][:-1]
        if len(piece) == 1 and piece not in "*?+":
            runs[-1] += piece
        else:
            runs.append("")
    return runs


def _matches(elements: tuple[_Element, ...], name: str) -> bool:
    """Matches by tracking every place reached. One regular expression can take for ever."""
    places = {0}
    for test, repeat in elements:
        reached = set(places) if repeat in ("?", "*", "/") else set()
        for at in range(min(places), len(name)) if repeat in ("*", "+", "/") else places:
            if repeat == "/":  # any number of whole folders
                fits = name[at] == "/"
            else:
                may_start = at in places or (repeat in ("*", "+") and at in reached)
                fits = may_start and test.match(name, at) is not None
            if fits:
                reached.add(at + 1)
        if not (places := reached):
            return False
    return len(name) in places


def _character_class(piece: str, pattern: str) -> str:
    members = re.findall(r"(.)(?:-(.))?", piece[1:-1], re.DOTALL)
    if not members or any(last and last < first for first, last in members):
        raise PatternError(f'"{pattern}" has a [...] that is open, empty or backwards')
    return "[{}]".format("".join(f"{re.escape(a)}-{re.escape(z or a)}" for a, z in members))


class Filter:
    """A list of patterns, ready for thousands of names."""

    def __init__(self, patterns: Sequence[str]) -> None:
        bodies = [pattern.removeprefix("!") for pattern in patterns]
        self._patterns = patterns
        self._elements = list(map(compile_pattern, bodies))
        self._index = PatternIndex(list(map(_plain_runs, bodies)))

    def selects(self, name: str) -> bool:
        """Whether the last pattern that matches `name` is one without a leading `!`."""
        for place in reversed(self._index.candidates(name)):
            if _matches(self._elements[place], name):
                return not self._patterns[place].startswith("!")
        return False
