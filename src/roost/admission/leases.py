"""Hands out this machine's GPUs, CPUs and memory among all its users.

A job's one ticket is first its place in line, and then its lease. There is no lock around taking
it, which a suspended process could keep. A taker writes its lease down, looks at the others again,
and steps back if one of them took the same meanwhile. Each GPU also has a file that its holder
locks, which is what earlier releases go by.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.admission.line import Claimant, Line
from roost.admission.tickets import TicketFile, read_ticket, try_lock
from roost.store.files import list_folder, safe_name


class Ticket:
    """A place in this machine's queue, and then a lease."""

    def __init__(self, folder: Path, claimant: Claimant, arrived: int = 0) -> None:
        """`arrived` is when the job began to wait, in nanoseconds, if that was before now."""
        self.claimant = claimant
        self._folder = folder
        name = f"ticket-{arrived or time.time_ns()}-{os.urandom(4).hex()}"
        self.file = TicketFile(folder / name, msgspec.json.encode(claimant))

    def look(self) -> Line:
        holders, ahead, own = [], [], self.file.path.name
        for name, other in _tickets(self._folder):
            if name == own or other.within != self.claimant.within:
                continue
            if other.has_lease:
                holders.append(other)
            elif name < own:
                ahead.append(other)
        return Line(holders, ahead)

    def update(self, claimant: Claimant) -> None:
        if claimant != self.claimant:
            self.claimant = claimant
            self.file.write(msgspec.json.encode(claimant))

    def try_to_take(self) -> bool:
        """Lease all that it asks for, or nothing. `claimant.holds` then names the GPUs."""
        self.file.keep_alive()
        line, waiting, fds = self.look(), self.claimant, self.file.fds
        if not line.has_room_for(waiting):
            return False  # Without locking any: this process may be suspended at any moment.
        gpus: list[str] = []
        for gpu in line.free_gpus(waiting):
            if len(gpus) < waiting.count and self._lock(gpu):
                gpus.append(gpu)
        if len(gpus) == waiting.count:
            self.update(replace(waiting, holds=tuple(gpus), granted=True))
            if Line(self.look().holders).has_room_for(replace(waiting, candidates=tuple(gpus))):
                return True
            self.update(waiting)
        while fds[1:]:
            os.close(fds.pop())
        return False

    def close(self) -> None:
        self.file.close()

    def _lock(self, gpu: str) -> bool:
        if self.claimant.within:
            return True  # The job around it has the lock.
        if (fd := try_lock(self._folder / f"gpu-{safe_name(gpu)}")) is not None:
            self.file.fds.append(fd)
        return fd is not None


def amend_lease(fd: int, run_id: str, marker: str, held_until: float) -> None:
    """Says in this descriptor's ticket who has the lease now, and until when it is held idle."""
    with suppress(OSError, msgspec.DecodeError), open(f"/proc/self/fd/{fd}", "r+b") as file:
        claimant = msgspec.json.decode(file.readline(), type=Claimant)
        claimant = replace(claimant, run_id=run_id, marker=marker, held_until=held_until)
        os.pwrite(file.fileno(), msgspec.json.encode(claimant) + b"\n", 0)


def is_part_of_a_lease(fd: int) -> bool:
    """Whether this descriptor's ticket has a part of what a job around it has leased."""
    with suppress(OSError, msgspec.DecodeError):
        line = os.pread(fd, os.fstat(fd).st_size, 0).partition(b"\n")[0]
        return bool(msgspec.json.decode(line, type=Claimant).within)
    return False


def claimants(folder: Path) -> list[Claimant]:
    """Who holds a lease and who waits, in order of arrival."""
    return [claimant for _, claimant in _tickets(folder)]


def arrivals(folder: Path) -> list[tuple[float, Claimant]]:
    """The same, each with the time from which its place counts."""
    stamps = ((name.split("-")[1], claimant) for name, claimant in _tickets(folder))
    return [(int(stamp) / 1e9 if stamp.isdecimal() else 0, claimant) for stamp, claimant in stamps]


def _tickets(folder: Path) -> Iterator[tuple[str, Claimant]]:
    for name in list_folder(folder):
        if name.startswith("ticket-") and (ticket := read_ticket(f"{folder}/{name}")):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                claimant = msgspec.json.decode(ticket.content, type=Claimant)
                if claimant.has_lease or not ticket.is_silent:
                    yield name, claimant
