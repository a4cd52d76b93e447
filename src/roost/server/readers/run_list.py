"""The list of runs. A page of it opens only the folders of runs that are new or unfinished."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import islice

from msgspec import Struct

from roost.errors import RoostError
from roost.server.readers.run_row import Entry, RunRow
from roost.store.catalogue import Catalogue
from roost.store.history import Measurement, summarise
from roost.store.home import Home

_RUNS_FOR_CHOICES = 100  # Filters offer what these newest runs have.
_SHORTEST_COMMIT = 4  # As in git, a commit is named by at least so much of its start.


class RunFilter(Struct, frozen=True):
    """A search of the runs. An empty field lets every run pass."""

    q: str = ""
    status: str = ""
    event: str = ""
    branch: str = ""
    workflow: str = ""
    repository: str = ""

    def matches(self, run: RunRow) -> bool:
        return (
            self.status in ("", run.status)
            and self.event in ("", run.event)
            and self.branch in ("", run.branch)
            and self.repository in ("", run.repository)
            and self.workflow in ("", *run.workflows)
            and (not self.q or _has_words(run, self.q.lower().split()))
        )


def _has_words(run: RunRow, words: list[str]) -> bool:
    number = f"#{run.pull_request}" if run.pull_request else ""
    text = f"{run.id} {run.title} {run.subject} {run.branch} {run.actor} {number}".lower()
    return all(
        word in text or (len(word) >= _SHORTEST_COMMIT and run.sha.startswith(word))
        for word in words
    )


class RunPage(Struct, frozen=True):
    runs: list[RunRow]
    next: str | None  # what to pass as `before`


class RunList:
    """The stored runs, for any thread. What it has read of an ended run, it keeps."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._catalogue = Catalogue(home, "rows", Entry)
        self._ended = {entry.id: entry for entry in self._catalogue.read(home.run_ids())}
        self._measurements: dict[str, tuple[Measurement, ...]] = {}
        self._sees: Callable[[str], bool] = lambda _: True

    def seen_by(self, sees: Callable[[str], bool]) -> "RunList":
        """The runs whose `directory` passes `sees`. The two lists share what they have read."""
        part = copy(self)
        part._sees = sees
        return part

    def choices(self) -> dict[str, list[str]]:
        """What each filter offers."""
        recent = self.page(RunFilter(), "", _RUNS_FOR_CHOICES).runs
        return {
            "status": ["running", "success", "failure", "cancelled", "skipped", "interrupted"],
            "workflow": sorted({name for run in recent for name in run.workflows}),
            "event": sorted({run.event for run in recent if not run.direct}),
            "branch": sorted({run.branch for run in recent}),
            "repository": sorted({run.repository for run in recent}),
        }

    def page(self, wanted: RunFilter, before: str, limit: int) -> RunPage:
        ids = (run_id for run_id in self._ids() if not before or run_id < before)
        rows = (entry.row for entry in self._entries(ids))
        found = list(islice(filter(wanted.matches, rows), limit + 1))
        return RunPage(found[:limit], found[limit - 1].id if len(found) > limit else None)

    def unfinished(self) -> list[RunRow]:
        """The runs that have not ended, oldest first."""
        ids = [run_id for run_id in reversed(self._ids()) if run_id not in self._ended]
        return [entry.row for entry in self._entries(ids) if entry.row.ended is None]

    def measurements(self, kind: str) -> Iterator[tuple[RunRow, bool, Measurement]]:
        """Those of one kind, newest first, each with whether it is of the default branch."""
        for entry in self._entries(self._ids()):
            for measurement in reversed(self._measured_by(entry)):
                if measurement.kind == kind:
                    yield entry.row, entry.is_base, measurement

    def _ids(self) -> list[str]:
        ids = self._home.run_ids()
        if len(self._ended) > len(ids):
            for pruned in set(self._ended).difference(ids):
                self._ended.pop(pruned, None)
                self._measurements.pop(pruned, None)
        return ids

    def _entries(self, ids: Iterable[str]) -> Iterator[Entry]:
        entries = (self._ended.get(run_id) or self._read(run_id) for run_id in ids)
        return (entry for entry in entries if entry and self._sees(entry.directory))

    def _read(self, run_id: str) -> Entry | None:
        try:
            entry = Entry.read(self._home.run(run_id))
        except (RoostError, OSError):  # damaged, or just pruned
            return None
        if entry.row.ended is not None:
            self._ended[run_id] = entry
            self._catalogue.add(entry)
        return entry

    def _measured_by(self, entry: Entry) -> tuple[Measurement, ...]:
        found = self._measurements.get(entry.id, ())
        if entry.measured and not found:
            with suppress(RoostError, OSError):
                found = summarise(self._home.run(entry.id)).measurements
            if entry.row.ended is not None:
                self._measurements[entry.id] = found
        return found
