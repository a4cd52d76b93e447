"""Finds the texts that may mention a name, without reading them all for each name."""

import re
from collections.abc import Iterable

WORD = re.compile(r"\w+")


class Mentions:
    """Texts, filed under each of their words."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._all: set[str] = set()
        self._by_word: dict[str, set[str]] = {}
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self._all.add(text)
        for word in WORD.findall(text):
            self._by_word.setdefault(word, set()).add(text)

    def candidates(self, name: str) -> set[str]:
        """All texts that have `name` other than as part of a longer word, and perhaps more."""
        by_word = (self._by_word.get(word, set()) for word in WORD.findall(name))
        return min(by_word, key=len, default=self._all)
