"""Follows which runs are stored, without listing them all again for each new one.

A run's creator notes how the folder of runs stood before and after. Where such notes lead from the
state that was listed to the present one, they tell all that has happened. Anything else, such as
pruning, copying or two creators at once, breaks the chain, and the folder is listed.
"""

import time
from bisect import bisect_left
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from roost.store.files import list_folder
from roost.store.home import Home
from roost.store.json_lines import Appender, Follower

_LARGEST_NOTES = 16 * 1024
# A folder's time moves in ticks, so a change just after a look may leave it as it was.
_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2  # where the file system keeps whole seconds, as Lustre does


class Stamp(Struct, frozen=True, array_like=True):
    changed: int
    links: int  # Most file systems count one for each subfolder.

    @classmethod
    def of(cls, home: Home) -> "Stamp":
        try:
            about = home.runs.stat()
        except OSError:
            return cls(0, 0)
        return cls(about.st_mtime_ns, about.st_nlink)

    def is_settled(self) -> bool:
        tick = _TICK_SECONDS if self.changed % 10**9 else _COARSE_TICK_SECONDS
        return time.time() - self.changed / 1e9 > tick


class _Arrival(Struct, frozen=True, array_like=True):
    run_id: str
    before: Stamp
    after: Stamp


def _notes(home: Home) -> Path:
    return home.root / "arrivals.jsonl"


def note_arrival(home: Home, run_id: str, before: Stamp) -> None:
    """`before` is from just before the run's folder was begun."""
    if (after := Stamp.of(home)).links == before.links + 1:
        with suppress(OSError), closing(Appender(_notes(home))) as notes:
            notes.append(_Arrival(run_id, before, after))
            if _notes(home).stat().st_size > _LARGEST_NOTES:
                _notes(home).unlink()


class Change(Struct, frozen=True):
    start: int  # The ids before this position are as they were.
    removed: set[str]


class StoredRuns:
    def __init__(self, home: Home) -> None:
        self.ids: list[str] = []  # oldest first
        self._home = home
        self._seen: Stamp | None = None

    def refresh(self) -> Change | None:
        now = Stamp.of(self._home)
        if now == self._seen:
            return None
        is_settled = now.is_settled()
        if arrived := self._arrived(now):
            change = Change(bisect_left(self.ids, min(arrived)), set())
            self.ids[change.start :] = sorted(arrived.union(self.ids[change.start :]))
        else:
            old, self.ids = set(self.ids), list_folder(self._home.runs)
            first = min(old.symmetric_difference(self.ids), default=None)
            start = len(self.ids) if first is None else bisect_left(self.ids, first)
            change = Change(start, old.difference(self.ids))
        self._seen = now if is_settled else None
        return change

    def _arrived(self, now: Stamp) -> set[str]:
        """Empty unless arrivals account for the whole change."""
        notes: Follower[_Arrival] = Follower(_notes(self._home), _Arrival)
        stamp, arrived = self._seen, set()
        with suppress(OSError):
            for note in notes.read():
                if note.before == stamp:
                    stamp = note.after
                    arrived.add(note.run_id)
        return arrived if stamp == now else set()
