"""Hints for the unknown names in one file."""

from collections.abc import Collection

from roost.errors import nearest, suggest

_MOST_COMPARISONS = 10_000


class Hints:
    """`nearest` and `suggest`, for candidates that come from the file, and so may be many.

    Each compares a name with all candidates, so a file gets them only until a budget is spent.
    """

    def __init__(self) -> None:
        self._comparisons = 0

    def nearest(self, word: str, candidates: Collection[str]) -> str | None:
        return nearest(word, candidates) if self._spend(candidates) else None

    def suggest(self, word: str, candidates: Collection[str], but: str | None = None) -> str:
        others = (name for name in candidates if name != but)
        return suggest(word, others) if self._spend(candidates) else ""

    def _spend(self, candidates: Collection[str]) -> bool:
        has_budget = self._comparisons < _MOST_COMPARISONS
        self._comparisons += len(candidates)
        return has_budget
