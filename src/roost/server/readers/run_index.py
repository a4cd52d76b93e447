"""Searches runs in batches, most of which a filter can pass over as a whole."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import TypeAlias

from msgspec import Struct

from roost.server.readers.run_row import Entry

Facet: TypeAlias = tuple[str, str]  # a field, and one of its values
FIELDS = ("status", "event", "branch", "repository")
_SHORTEST_COMMIT = 4  # As in git, a commit is named by at least so much of its start.


class Search(Struct, frozen=True):
    facets: Set[Facet]
    words: Sequence[str] = ()  # in lower case

    def finds(self, entry: Entry) -> bool:
        has_words = all(word in _text(entry) or _names(word, entry.row.sha) for word in self.words)
        return has_words and self.facets <= _facets(entry)


def _names(word: str, sha: str) -> bool:
    return len(word) >= _SHORTEST_COMMIT and sha.startswith(word)


def _facets(entry: Entry) -> set[Facet]:
    return {
        *((name, getattr(entry.row, name)) for name in FIELDS),
        *(("workflow", name) for name in entry.row.workflows),
        *(("measured", kind) for kind in entry.measured),
    }


def _text(entry: Entry) -> str:
    run = entry.row
    number = f"#{run.pull_request}" if run.pull_request else ""
    parts = (run.id, run.title, run.subject, run.branch, run.actor, number)
    return " ".join(parts).lower()


class Batch:
    """Neighbouring runs. Those that had ended when it was made are indexed."""

    def __init__(self, ids: Sequence[str], ended: Mapping[str, Entry]) -> None:
        self.ids = ids
        entries = [entry for run_id in ids if (entry := ended.get(run_id))]
        self._texts = {entry.id: _text(entry) for entry in entries}
        self._shas = {entry.id: entry.row.sha for entry in entries}
        self._sha_starts = {sha[:_SHORTEST_COMMIT] for sha in self._shas.values()}
        self.unindexed = set(ids).difference(self._texts)
        self._vocabulary = " ".join(set(" ".join(self._texts.values()).split()))
        self._having: defaultdict[Facet, set[str]] = defaultdict(set)
        for entry in entries:
            for facet in _facets(entry):
                self._having[facet].add(entry.id)

    def is_behind(self, ended: Mapping[str, Entry]) -> bool:
        return bool(self.unindexed) and not ended.keys().isdisjoint(self.unindexed)

    def matches(self, search: Search) -> set[str]:
        """Of the indexed runs."""
        if not (self._having.keys() >= search.facets and all(map(self._may_have, search.words))):
            return set()
        found = set(self._texts).intersection(*(self._having[facet] for facet in search.facets))
        for word in search.words:
            found = {i for i in found if word in self._texts[i] or _names(word, self._shas[i])}
        return found

    def _may_have(self, word: str) -> bool:
        return word in self._vocabulary or word[:_SHORTEST_COMMIT] in self._sha_starts
