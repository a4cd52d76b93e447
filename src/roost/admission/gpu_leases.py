"""Hands out this machine's GPUs among all its users.

A lease is a `flock` on a file for the GPU, in a host-local folder. The job's processes inherit
it, so the kernel ends the lease exactly when the last of them is gone, however it went. Waiters
queue with locked files too, and only the first that wants a GPU may take it, so that small
requests cannot starve a large one. A waiter touches its ticket as it waits. One that has stopped
doing so, such as a suspended one, is passed over until it does again.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.store.files import list_folder, safe_name, temporary_sibling

_HEARTBEAT_SECONDS, _SILENCE_SECONDS = 1, 4
_MOST_NAMED = 3


class Claimant(Struct, frozen=True):
    """What a ticket says. It stays in the folder for as long as its job waits or runs."""

    user: str
    run_id: str
    job: str
    count: int
    candidates: tuple[str, ...]
    holds: tuple[str, ...] = ()

    @property
    def run(self) -> str:
        return f"{self.user}'s run {self.run_id}"


class GpuTicket:
    """A place in the queue for GPUs, and then their lease."""

    def __init__(self, folder: Path, claimant: Claimant, arrived: int = 0) -> None:
        """`arrived` is when the job began to wait, in nanoseconds, if that was before now."""
        self.claimant = claimant
        self._folder = folder
        self._file = folder / f"ticket-{arrived or time.time_ns()}-{os.urandom(4).hex()}"
        self._touched = time.monotonic()
        try:
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o1777)
            draft = temporary_sibling(self._file)
            self.fds = [_create(draft, os.O_RDWR)]
            fcntl.flock(self.fds[0], fcntl.LOCK_EX)
            self._write()
            draft.rename(self._file)
        except OSError as error:
            hint = "set leases under [gpus] in roost.toml to a local folder that all users share"
            raise RoostError(f"cannot lease GPUs in {folder}: {error.strerror}; {hint}") from None

    def try_to_take(self) -> bool:
        """Lease all the GPUs that it asks for, or none. `claimant.holds` then names them."""
        if time.monotonic() - self._touched > _HEARTBEAT_SECONDS:
            os.utime(self.fds[0])
            self._touched = time.monotonic()
        spoken_for = {gpu for rival in self._rivals() for gpu in rival.holds or rival.candidates}
        free = [gpu for gpu in self.claimant.candidates if gpu not in spoken_for]
        if len(free) < self.claimant.count:
            return False  # Without locking any: this process may be suspended at any moment.
        taken: dict[str, int] = {}
        for gpu in free:
            wanted = len(taken) < self.claimant.count
            if wanted and (fd := _try_lock(self._folder / f"gpu-{safe_name(gpu)}")) is not None:
                taken[gpu] = fd
        if len(taken) < self.claimant.count:
            for fd in taken.values():
                os.close(fd)
            return False
        self.fds += taken.values()
        self.claimant = msgspec.structs.replace(self.claimant, holds=tuple(taken))
        self._write()
        return True

    def obstacle(self) -> str:
        """Who has the GPUs that it could use, and who is ahead."""
        rivals, held = self._rivals(), dict[str, list[str]]()
        for rival in (rival for rival in rivals if rival.holds):
            held.setdefault(rival.run, []).extend(rival.holds)
        reasons = [f"{run} has GPU {','.join(sorted(gpus))}" for run, gpus in held.items()]
        if ahead := [rival.run for rival in rivals if not rival.holds]:
            more = f" and {len(ahead) - _MOST_NAMED} more" if len(ahead) > _MOST_NAMED else ""
            names = ", ".join(ahead[:_MOST_NAMED])
            reasons.append(f"{len(ahead)} ahead in the queue: {names}{more}")
        return "; ".join(reasons) or "held by a process that is ending"

    def close(self) -> None:
        """Give up this process's share. A lease lasts while any process has its descriptors."""
        while self.fds:
            os.close(self.fds.pop(0))

    def _rivals(self) -> list[Claimant]:
        """Those who hold a GPU that it could use, or wait for one and came first."""
        wanted = set(self.claimant.candidates)
        return [
            other
            for name, other in _tickets(self._folder)
            if other.holds or name < self._file.name
            if not wanted.isdisjoint(other.holds or other.candidates)
        ]

    def _write(self) -> None:
        os.pwrite(self.fds[0], msgspec.json.encode(self.claimant) + b"\n", 0)


def claimants(folder: Path) -> list[Claimant]:
    """Who holds GPUs and who waits, in order of arrival."""
    return [claimant for _, claimant in _tickets(folder)]


def _tickets(folder: Path) -> Iterator[tuple[str, Claimant]]:
    for name in (name for name in list_folder(folder) if name.startswith("ticket-")):
        with suppress(OSError, msgspec.DecodeError), open(_open(folder / name), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                claimant = msgspec.json.decode(file.readline(65536), type=Claimant)
                silent = abs(time.time() - os.fstat(file.fileno()).st_mtime)
                if claimant.holds or silent < _SILENCE_SECONDS:
                    yield name, claimant
            else:
                (folder / name).unlink()  # Its job is gone. Only its own user can remove it.


def _open(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _create(path: Path, access: int) -> int:
    fd = os.open(path, access | os.O_CREAT | os.O_EXCL)
    os.fchmod(fd, 0o644)  # Whatever the umask, other users must be able to open it.
    return fd


def _try_lock(path: Path) -> int | None:
    try:
        fd = _create(path, os.O_RDONLY)
    except FileExistsError:
        fd = _open(path)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    with suppress(OSError):
        os.utime(fd)  # Cleaners of /tmp go by age.
    return fd
