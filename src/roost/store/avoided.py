"""The nodes and GPUs that failed a check, and that jobs keep away from for a day.

Each is a file of its own, so that coordinators on several hosts need no lock.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.planning.runners import BackendName
from roost.store.events import NodeFaulted
from roost.store.files import fresh, list_folder, safe_name, write_whole
from roost.store.home import Home

UNTIL_CLEARED = "all that is bad is avoided for a day, or until: roost nodes --clear"
_SECONDS = 24 * 3600
_MOST_DESCRIBED = 5


class Avoided(Struct, frozen=True):
    """A bad node, or one bad GPU of it."""

    backend: BackendName  # The name of a machine outside Slurm means nothing to Slurm.
    node: str
    gpu: str  # empty for the whole node
    reason: str
    run: str
    job: str
    since: float
    cluster: str = ""  # Slurm's name for it, where that is known

    @property
    def until(self) -> float:
        return self.since + _SECONDS


def describe(faults: Sequence[Avoided | NodeFaulted]) -> str:
    """The first few faults, each with its node."""
    told = list(dict.fromkeys(f"{fault.node}: {fault.reason}" for fault in faults))
    more = f"; and {len(told) - _MOST_DESCRIBED} more" if len(told) > _MOST_DESCRIBED else ""
    return "; ".join(told[:_MOST_DESCRIBED]) + more


class AvoidList:
    """What the runs of one ROOST_HOME avoid."""

    def __init__(self, home: Home) -> None:
        self._folder = home.root / "avoided"

    def add(self, entry: Avoided) -> None:
        self._folder.mkdir(exist_ok=True)
        write_whole(self._file(entry), msgspec.json.encode(entry))

    def remove(self, entry: Avoided) -> None:
        fresh(self._file(entry)).unlink(missing_ok=True)

    def read(self) -> list[Avoided]:
        """The entries whose day is not over."""
        found = []
        for name in list_folder(self._folder):
            with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                content = fresh(self._folder / name).read_bytes()
                found.append(msgspec.json.decode(content, type=Avoided))
        return [entry for entry in found if time.time() < entry.until]

    def in_cluster(self, name: str) -> list[Avoided]:
        """The entries of one Slurm cluster. Others that share the home may name nodes alike."""
        entries = (entry for entry in self.read() if entry.backend == "slurm")
        return [entry for entry in entries if not name or entry.cluster in ("", name)]

    def _file(self, entry: Avoided) -> Path:
        place = (entry.backend, entry.cluster, entry.node, entry.gpu)
        return self._folder / safe_name(f"{'+'.join(place)}.json")
