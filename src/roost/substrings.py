"""Finds any of many strings in a text, in a time that does not grow with their number.

A string of 15 bytes or more, wherever it is in the text, covers a whole 8-byte word of it. So one
pass looks the text's words up in a set, and only the places around a hit are compared. Shorter
strings use shorter words. Unlike an Aho-Corasick automaton, this takes a new string without being
built again, and a job may add a mask between any two lines.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count
from sys import byteorder
from threading import Lock
from typing import Literal

_WORD_FORMATS: dict[int, Literal["Q", "I", "H", "B"]] = {8: "Q", 4: "I", 2: "H", 1: "B"}
_SEARCHES_PER_PASS = 48  # A pass over the words costs about as much as so many `bytes.find`.


class SubstringSet:
    """A growing set of strings to search for. Threads may add and search at once."""

    def __init__(self, strings: Iterable[bytes] = ()) -> None:
        self._indexes = [_WordIndex(width) for width in _WORD_FORMATS]
        self._adding = Lock()
        for string in strings:
            self.add(string)

    def add(self, string: bytes) -> None:
        """Adds a string, which may not be empty."""
        with self._adding:
            next(index for index in self._indexes if len(string) >= index.shortest).add(string)

    def occurrences(self, text: bytes) -> list[tuple[int, int]]:
        """The start and end of each, overlapping ones included, in no order."""
        return [span for index in self._indexes if index.strings for span in index.search(text)]


class PatternIndex:
    """Narrows many patterns down to those that could match a name.

    A pattern is given as its pieces of plain text, and is filed under the rarest of them.
    """

    def __init__(self, patterns: Sequence[Sequence[str]]) -> None:
        uses = Counter(piece for pieces in patterns for piece in pieces)
        self._by_piece: dict[bytes, list[int]] = {}
        for place, pieces in enumerate(patterns):
            rarest = min(filter(None, pieces), key=lambda p: (uses[p], -len(p)), default="")
            self._by_piece.setdefault(rarest.encode(errors="surrogatepass"), []).append(place)
        self._pieces = SubstringSet(filter(None, self._by_piece))

    def candidates(self, name: str) -> list[int]:
        """Their places among the patterns, in order."""
        text = name.encode(errors="surrogatepass")
        found = {b"", *(text[start:end] for start, end in self._pieces.occurrences(text))}
        return sorted(place for piece in found for place in self._by_piece.get(piece, ()))


class _WordIndex:
    """The strings that are sure to cover a word of one width."""

    def __init__(self, width: int) -> None:
        self.shortest = 2 * width - 1
        self.strings: set[bytes] = set()
        self._width = width
        self._words: set[int] = set()
        self._lengths: dict[bytes, tuple[int, ...]] = {}  # by the strings' first `shortest` bytes

    def add(self, string: bytes) -> None:
        head, width = string[: self.shortest], self._width
        if len(string) not in (lengths := self._lengths.get(head, ())):
            self._lengths[head] = (*lengths, len(string))
        if not lengths:
            self._words.update(int.from_bytes(head[i : i + width], byteorder) for i in range(width))
        self.strings.add(string)

    def search(self, text: bytes) -> Iterator[tuple[int, int]]:
        is_few = len(self.strings) <= _SEARCHES_PER_PASS
        return self._search_for_each(text) if is_few else self._search_by_words(text)

    def _search_for_each(self, text: bytes) -> Iterator[tuple[int, int]]:
        for string in tuple(self.strings):
            start = -1
            while (start := text.find(string, start + 1)) >= 0:
                yield start, start + len(string)

    def _search_by_words(self, text: bytes) -> Iterator[tuple[int, int]]:
        width, size = self._width, len(text)
        words = memoryview(text)[: size - size % width].cast(_WORD_FORMATS[width])
        for hit in compress(count(0, width), map(self._words.__contains__, words)):
            for start in range(max(0, hit - width + 1), hit + 1):
                for length in self._lengths.get(text[start : start + self.shortest], ()):
                    if (end := start + length) <= size and text[start:end] in self.strings:
                        yield start, end
