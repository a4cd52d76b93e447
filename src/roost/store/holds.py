"""Holds: failed jobs whose keepers stay, with their GPUs and containers, until they are resumed.

    holds/MARKER/hold.json   a `Hold`, which its keeper touches as a sign of life
    holds/MARKER/next        the spec of the attempt that is to run in it; empty to end it

`next` can be written only once, which decides between a resume, a cancel and the clock.
"""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.planning.runners import Placement
from roost.store.events import Claimed
from roost.store.files import (
    fresh,
    list_folder,
    published_folder,
    remove_tree,
    temporary_sibling,
    write_once,
)
from roost.store.home import Home
from roost.store.lease import seems_alive
from roost.store.view import RunView


class Hold(Struct, frozen=True):
    """What one failed attempt keeps, and until when."""

    marker: str  # the attempt's
    runs: tuple[str, ...]  # its run's id, and those of the runs that that one resumes
    key: str
    runner: Placement
    claim: Claimed
    until: float


class Holds(Struct, frozen=True):
    """The holds of one home."""

    home: Home

    def read(self) -> list[Hold]:
        """All whose keepers are alive, including those that are ending."""
        return list(filter(None, map(self.get, list_folder(self.home.holds))))

    def get(self, marker: str) -> Hold | None:
        with suppress(OSError, msgspec.DecodeError):
            file = fresh(self.home.holds / marker / "hold.json")
            hold = msgspec.json.decode(file.read_bytes(), type=Hold)
            if seems_alive(hold.claim.keeper, file):
                return hold
            self.remove(hold)
        return None

    def of_runs(self, run_ids: Collection[str]) -> list[Hold]:
        """Those of these runs, and of any that have resumed them."""
        return [hold for hold in self.read() if any(run in run_ids for run in hold.runs)]

    def of_job(self, run_id: str, key: str) -> Hold | None:
        """The job's hold in this run, if an attempt could still run in it."""
        holds = (hold for hold in self.read() if hold.key == key and hold.runs[0] == run_id)
        return next((hold for hold in holds if self.successor(hold) is None), None)

    def successor(self, hold: Hold) -> str | None:
        """The path of the spec that is to run in it: "" if none is, and None while that is open."""
        try:
            return os.fsdecode(fresh(self._folder(hold) / "next").read_bytes())
        except FileNotFoundError:
            return None

    def pass_on(self, hold: Hold, spec: Path) -> bool:
        """Has its keeper run this attempt. False if the hold has ended, or gone to another."""
        return self._decide(hold, str(spec))

    def end(self, hold: Hold) -> bool:
        """Has its keeper let go. False if it has gone to another attempt instead."""
        return self._decide(hold, "")

    def wait_for_end(self, hold: Hold, seconds: float) -> bool:
        """False if its keeper is still at it after that time."""
        give_up = time.monotonic() + seconds
        while (is_there := bool(self.get(hold.marker))) and time.monotonic() < give_up:
            time.sleep(0.05)
        return not is_there

    # For its keeper

    def add(self, hold: Hold) -> None:
        with published_folder(self._folder(hold)) as draft:
            (draft / "hold.json").write_bytes(msgspec.json.encode(hold))

    def renew(self, hold: Hold) -> None:
        os.utime(self._folder(hold) / "hold.json")

    def remove(self, hold: Hold) -> None:
        """Renames it first, so that nobody can still write `next`."""
        with suppress(OSError):
            remove_tree(self._folder(hold).rename(temporary_sibling(self._folder(hold))))

    def _folder(self, hold: Hold) -> Path:
        return self.home.holds / hold.marker

    def _decide(self, hold: Hold, successor: str) -> bool:
        with suppress(OSError):
            is_first = write_once(self._folder(hold) / "next", os.fsencode(successor))
            return is_first or self.successor(hold) == successor
        return False


def holds_by_job(run: RunView) -> dict[str, Hold]:
    """The holds that `roost resume` of this run would use, by key."""
    holds, ids = Holds(Home.of(run.folder)), (run.record.id, *run.record.resumes)
    return {hold.key: hold for hold in holds.read() if hold.runs[0] in ids}
