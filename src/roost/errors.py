"""Errors that a user can act on. They are shown as a message, never as a traceback."""

from collections.abc import Iterable

BAD_USAGE, INTERRUPTED = 2, 130  # exit codes


class RoostError(Exception):
    """An error whose message says what is wrong and, where that is known, what to do."""

    def report(self) -> str:
        return f"roost: {self}"


class InfrastructureError(RoostError):
    """A job fails for a fault of the site, and not of its workflow or code."""


def explain(error: OSError | UnicodeEncodeError) -> str:
    """A message for an error that the system raised."""
    if isinstance(error, UnicodeEncodeError):
        return "a path, variable, secret or payload is not UTF-8 text"
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}"


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` was most likely meant to be."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, candidates: Iterable[str]) -> str:
    """A hint for an unknown name: the nearest known one, or else all of them."""
    known = list(candidates)
    if match := nearest(word, known):
        return f'did you mean "{match}"?'
    return f"choose from: {', '.join(known)}" if known else ""
