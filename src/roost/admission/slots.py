"""The slots of `[serve] parallel`, which the local jobs of all of a server's runs share.

A *party* is a pull request or a branch. A free slot goes to the party that holds the fewest, and
among those to the one whose turn is next. The runs settle this among themselves, so they need no
server. A ticket's name has all that decides its place, so a waiter opens only a few of them.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from roost.admission.line import first_few
from roost.admission.tickets import TicketFile, read_ticket
from roost.store.files import write_whole
from roost.store.home import Home

# A waiter is owed a slot if it had to pass its turn on, for want of GPUs, CPUs or memory.
_HOLDS, _OWED, _WAITS = "holds", "owed", "waits"


class _Name(NamedTuple):
    """The parts of a ticket's file name."""

    server: str
    state: str
    party: str
    arrived: str
    unique: str

    def __str__(self) -> str:
        return "_".join(self)


def title_of(run_id: str) -> str:
    """What a run's tickets say. Other repositories' runs store it, so it names no branch."""
    return f"run {run_id}"


def set_parallel(home: Home, parallel: int | None) -> None:
    """Tell the server's runs its setting, those that it began before a restart included."""
    if parallel != read_parallel(home):
        (home.root / "serve").mkdir(exist_ok=True)
        write_whole(home.root / "serve" / ".parallel", str(parallel or "").encode())


def read_parallel(home: Home) -> int | None:
    """The server's `[serve] parallel`, or None for the default."""
    with suppress(FileNotFoundError, ValueError):
        return int((home.root / "serve" / ".parallel").read_bytes())
    return None


class ServerSlots:
    """The slots as one run sees them."""

    def __init__(self, home: Home, folder: Path, party: str = "", title: str = "") -> None:
        """`title` is what others call this run while they wait for it. An onlooker has none."""
        self._folder, self._title = folder, title
        self._server = f"slot-{os.getuid()}-{_digest(str(home.root.resolve()))}"
        self._party = _digest(party)
        self._turns_file = home.root / "serve" / ".turns"

    def join(self, arrived: int, is_owed: bool) -> TicketFile:
        """A waiter's ticket. `arrived` is when its job began to wait, in nanoseconds."""
        state = _OWED if is_owed else _WAITS
        name = _Name(self._server, state, self._party, str(arrived), os.urandom(4).hex())
        return TicketFile(self._folder / str(name), self._title.encode())

    def try_to_take(self, ticket: TicketFile, slots: int) -> str:
        """Make the ticket a slot. If that cannot be yet, return who is in the way."""
        ticket.keep_alive()
        holders = self._holders()
        if (free := slots - len(holders)) <= 0:
            return _describe(holders)
        own = _Name(*ticket.path.name.split("_"))
        waiters = list({*self._names(_OWED, _WAITS), own})
        turns = self._turns(waiters)
        order = _in_order(waiters, holders, turns)
        ahead = list(islice(self._live(order[: order.index(own)]), free))
        if len(ahead) == free:
            return _describe(holders) if holders else f"{ahead[0][1]} is ahead"
        # As with a lease, there is no lock: take it, and look whether another did so too.
        ticket.rename(str(own._replace(state=_HOLDS)))
        if len(holders := self._holders()) > slots:
            ticket.rename(str(own))
            return _describe(holders)
        with suppress(OSError):  # Without it, slots go by arrival.
            turns.remove(own.party)
            self._turns_file.parent.mkdir(exist_ok=True)
            write_whole(self._turns_file, " ".join([*turns, own.party]).encode())
        return ""

    def look(self) -> tuple[list[str], list[str]]:
        """The titles of those that hold a slot, and of those that wait, next first."""
        with suppress(OSError):
            holders, waiters = self._holders(), self._names(_OWED, _WAITS)
            order = _in_order(waiters, holders, self._turns(waiters))
            return list(holders.values()), [title for _, title in self._live(order)]
        return [], []

    def sweep(self) -> None:
        """Remove the tickets of jobs that have ended."""
        with suppress(OSError):
            self._holders()

    def _names(self, *states: str) -> list[_Name]:
        starts = tuple(f"{self._server}_{state}_" for state in states)
        names = (name.split("_") for name in os.listdir(self._folder) if name.startswith(starts))
        return [_Name(*parts) for parts in names if len(parts) == len(_Name._fields)]

    def _holders(self) -> dict[_Name, str]:
        return dict(self._live(self._names(_HOLDS)))

    def _live(self, names: list[_Name]) -> Iterator[tuple[_Name, str]]:
        """Those that hold a slot or are ready to take one, with their titles."""
        for name in names:
            ticket = read_ticket(f"{self._folder}/{name}")
            if ticket is None or ticket.owner != os.getuid():
                continue
            if name.state == _HOLDS or not ticket.is_silent:
                yield name, ticket.content.decode(errors="replace")

    def _turns(self, waiters: list[_Name]) -> list[str]:
        """The waiting parties, next first. A new one goes before the one that was served last."""
        known: list[str] = []
        with suppress(OSError):
            known = self._turns_file.read_text(errors="replace").split()
        waiting = dict.fromkeys(name.party for name in sorted(waiters, key=lambda n: n.arrived))
        new = [party for party in waiting if party not in known]
        return [party for party in (*known[:-1], *new, *known[-1:]) if party in waiting]


def _in_order(waiters: list[_Name], holders: dict[_Name, str], turns: list[str]) -> list[_Name]:
    """The waiters, next first: those owed a slot, then by their party's slots and its turn."""
    taken = Counter(holder.party for holder in holders)
    turn_of = {party: turn for turn, party in enumerate(turns)}
    ranks = {}
    for waiter in sorted(waiters, key=lambda name: (name.state != _OWED, name.arrived, name)):
        ranks[waiter] = waiter.state != _OWED, taken[waiter.party], turn_of[waiter.party]
        taken[waiter.party] += 1
    return sorted(ranks, key=ranks.__getitem__)


def _describe(holders: dict[_Name, str]) -> str:
    counts = Counter(holders.values())
    return first_few([f"{title} has {count}" for title, count in sorted(counts.items())])


def _digest(text: str) -> str:
    return f"{crc32(text.encode(errors='surrogateescape')):08x}"
