"""The list of runs. A page of it opens only the folders of runs that are new or unfinished."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache
from itertools import islice

from msgspec import Struct

from roost.errors import RoostError
from roost.server.readers.run_row import Entry, RunRow
from roost.server.readers.run_search import RunFilter
from roost.store.catalogue import Catalogue
from roost.store.home import Home


class RunPage(Struct, frozen=True):
    runs: list[RunRow]
    next: str | None  # what to pass as `before`


class RunList:
    """The stored runs, for any thread. What it has read of an ended run, it keeps."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._catalogue = Catalogue(home, "rows", Entry)
        self._ended = {entry.id: entry for entry in self._catalogue.read(home.run_ids())}
        self._begun: dict[str, Entry] = {}  # the others, as they last were
        self._sees: Callable[[str], bool] = lambda _: True
        self._ids: Callable[[], list[str]] = self._stored_ids

    def seen_by(self, sees: Callable[[str], bool]) -> "RunList":
        """The runs that are stored now and whose `directory` passes `sees`, for one request.

        The two lists share what they have read.
        """
        part = copy(self)
        part._sees, part._ids = cache(sees), cache(self._stored_ids)
        return part

    def choices(self) -> dict[str, list[str]]:
        """What each filter offers: all that any of the runs has."""
        # None of this changes in a run, so an earlier look at an unfinished one will do.
        known = (self._ended.get(i) or self._begun.get(i) or self._read(i) for i in self._ids())
        runs = [entry.row for entry in known if entry and self._sees(entry.directory)]
        return {
            "status": ["running", "success", "failure", "cancelled", "skipped", "interrupted"],
            "workflow": _menu(name for run in runs for name in run.workflows),
            "event": _menu(run.event for run in runs if not run.direct),
            "branch": _menu(run.branch for run in runs),
            "repository": _menu(run.repository for run in runs),
        }

    def page(self, wanted: RunFilter, before: str, limit: int) -> RunPage:
        ids = (run_id for run_id in self._ids() if not before or run_id < before)
        entries = islice(filter(wanted.matcher(), self._entries(ids)), limit + 1)
        found = [entry.row for entry in entries]
        return RunPage(found[:limit], found[limit - 1].id if len(found) > limit else None)

    def unfinished(self) -> list[RunRow]:
        """The runs that have not ended, oldest first."""
        ids = [run_id for run_id in reversed(self._ids()) if run_id not in self._ended]
        return [entry.row for entry in self._entries(ids) if entry.row.ended is None]

    def _stored_ids(self) -> list[str]:
        ids = self._home.run_ids()
        if len(self._ended) + len(self._begun) > len(ids):
            for pruned in set(self._ended).union(self._begun).difference(ids):
                self._ended.pop(pruned, None)
                self._begun.pop(pruned, None)
        return ids

    def _entries(self, ids: Iterable[str]) -> Iterator[Entry]:
        entries = (self._ended.get(run_id) or self._read(run_id) for run_id in ids)
        return (entry for entry in entries if entry and self._sees(entry.directory))

    def _read(self, run_id: str) -> Entry | None:
        try:
            entry = Entry.read(self._home.run(run_id))
        except (RoostError, OSError):  # damaged, or just pruned
            return None
        if entry.row.ended is None:
            self._begun[run_id] = entry
        else:
            self._ended[run_id] = entry
            self._begun.pop(run_id, None)
            self._catalogue.add(entry)
        return entry


def _menu(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (name.casefold(), name))
