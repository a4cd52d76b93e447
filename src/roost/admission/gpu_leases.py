"""Hands out this machine's GPUs among all its users.

A lease is a `flock` on a file for the GPU, in a host-local folder. The job's processes inherit
it, so the kernel ends the lease exactly when the last of them is gone, however it went. Waiters
queue with locked files too, and only the first that wants a GPU may take it, so that small
requests cannot starve a large one.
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


class Claimant(Struct, frozen=True):
    """What a ticket says. It stays in the folder for as long as its job waits or runs."""

    user: str
    run_id: str
    job: str
    count: int
    candidates: tuple[str, ...]
    holds: tuple[str, ...] = ()


class GpuTicket:
    """A place in the queue for GPUs, and then their lease."""

    def __init__(self, folder: Path, claimant: Claimant) -> None:
        self.claimant = claimant
        self._folder = folder
        self._file = folder / f"ticket-{time.time_ns()}-{os.urandom(4).hex()}"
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
        ahead = (c for name, c in _tickets(self._folder) if name < self._file.name and not c.holds)
        promised = {gpu for claimant in ahead for gpu in claimant.candidates}
        taken: dict[str, int] = {}
        for gpu in self.claimant.candidates:
            wanted = len(taken) < self.claimant.count and gpu not in promised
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
        others = [(name, c) for name, c in _tickets(self._folder) if name != self._file.name]
        reasons = [
            f"{c.user}'s run {c.run_id} has GPU {','.join(c.holds)}" for _, c in others if c.holds
        ]
        if ahead := sum(name < self._file.name and not c.holds for name, c in others):
            reasons.append(f"{ahead} ahead in the queue")
        return "; ".join(reasons)

    def close(self) -> None:
        """Give up this process's share. A lease lasts while any process has its descriptors."""
        while self.fds:
            os.close(self.fds.pop(0))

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
                yield name, msgspec.json.decode(file.readline(65536), type=Claimant)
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
