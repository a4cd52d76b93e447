"""The list of runs. A page of it opens only the folders of runs that are new or unfinished."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from roost.errors import RoostError
from roost.server.readers.run_index import FIELDS, Batch, Search
from roost.server.readers.run_row import Entry, RunRow
from roost.store.arrivals import StoredRuns
from roost.store.catalogue import Catalogue
from roost.store.history import Measurement, summarise
from roost.store.home import Home

_RUNS_IN_A_BATCH = 64


class RunFilter(Struct, frozen=True):
    """An empty field lets every run pass."""

    q: str = ""
    status: str = ""
    event: str = ""
    branch: str = ""
    workflow: str = ""
    repository: str = ""

    def as_search(self) -> Search:
        named = {(name, value) for name in (*FIELDS, "workflow") if (value := getattr(self, name))}
        return Search(named, self.q.lower().split())


class RunPage(Struct, frozen=True):
    runs: list[RunRow]
    next: str | None  # what to pass as `before`


class RunList:
    """Safe to use from any thread. What it has read of an ended run, it keeps."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._stored = StoredRuns(home)
        self._stored.refresh()
        self._catalogue = Catalogue(home, "rows", Entry)
        self._ended = {entry.id: entry for entry in self._catalogue.read(self._stored.ids)}
        self._measurements: dict[str, tuple[Measurement, ...]] = {}
        self._batches = self._batches_from(0)  # oldest first

    def page(self, wanted: RunFilter, before: str, limit: int) -> RunPage:
        found = [entry.row for entry in islice(self._find(wanted.as_search(), before), limit + 1)]
        return RunPage(found[:limit], found[limit - 1].id if len(found) > limit else None)

    def unfinished(self) -> list[RunRow]:
        """Oldest first."""
        ids = sorted(run_id for batch in self._current() for run_id in batch.unindexed)
        return [entry.row for entry in map(self._entry, ids) if entry and entry.row.ended is None]

    def measurements(self, kind: str) -> Iterator[tuple[RunRow, bool, Measurement]]:
        """Newest first, each with whether it is of the default branch."""
        for entry in self._find(Search({("measured", kind)})):
            for measurement in reversed(self._measured_by(entry.row)):
                if measurement.kind == kind:
                    yield entry.row, entry.is_base, measurement

    def _find(self, search: Search, before: str = "") -> Iterator[Entry]:
        """Newest first, and read only as far as the caller goes."""
        for batch in reversed(self._current()):
            if before and batch.ids[0] >= before:
                continue
            matches = batch.matches(search)
            for run_id in sorted(matches | batch.unindexed, reverse=True):
                entry = self._entry(run_id) if not before or run_id < before else None
                if entry and (run_id in matches or search.finds(entry)):
                    yield entry

    def _entry(self, run_id: str) -> Entry | None:
        if entry := self._ended.get(run_id):
            return entry
        try:
            entry = Entry.read(self._home.run(run_id))
        except (RoostError, OSError):  # damaged, or just pruned
            return None
        if entry.row.ended is not None:
            self._ended[run_id] = entry
            self._catalogue.add(entry)
        return entry

    def _measured_by(self, run: RunRow) -> tuple[Measurement, ...]:
        found = self._measurements.get(run.id, ())
        with suppress(RoostError, OSError):
            found = found or summarise(self._home.run(run.id)).measurements
            if run.ended is not None:
                self._measurements[run.id] = found
        return found

    def _current(self) -> list[Batch]:
        with self._lock:
            batches = self._batches
            if change := self._stored.refresh():
                for run_id in change.removed:
                    self._ended.pop(run_id, None)
                    self._measurements.pop(run_id, None)
                kept = change.start // _RUNS_IN_A_BATCH
                batches = batches[:kept] + self._batches_from(kept * _RUNS_IN_A_BATCH)
            self._batches = [
                Batch(batch.ids, self._ended) if batch.is_behind(self._ended) else batch
                for batch in batches
            ]
            return self._batches

    def _batches_from(self, position: int) -> list[Batch]:
        ids = self._stored.ids
        starts = range(position, len(ids), _RUNS_IN_A_BATCH)
        return [Batch(ids[start : start + _RUNS_IN_A_BATCH], self._ended) for start in starts]
