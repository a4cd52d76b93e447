"""Files that stand for a waiting or running job, for as long as some process has them locked.

They are in a host-local folder that all users share. A job's processes inherit the `flock`, so the
kernel ends a ticket exactly when the last of them is gone, however it went. A waiter touches its
ticket as it waits. One that has stopped doing so, such as a suspended one, is passed over until it
does again.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import InfrastructureError
from roost.store.files import temporary_sibling

_HEARTBEAT_SECONDS, _SILENCE_SECONDS = 1, 4
_LONGEST = 65536


class QueueError(InfrastructureError):
    """The folder of the tickets cannot be used."""

    def __init__(self, folder: Path, cause: OSError) -> None:
        hint = "set leases under [gpus] in roost.toml to a local folder that all users share"
        super().__init__(f"cannot queue in {folder}: {cause.strerror}; {hint}")


class TicketFile:
    """A ticket of this process's own."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.fds: list[int] = []  # for the job, which can write to none of them
        self._writer: int | None = None
        self._touched = time.monotonic()
        draft = temporary_sibling(path)
        try:
            with suppress(FileExistsError):
                path.parent.mkdir(parents=True)
                path.parent.chmod(0o1777)
            self._writer = _create(draft, os.O_WRONLY)
            self.fds.append(_open(draft))
            fcntl.flock(self.fds[0], fcntl.LOCK_EX)
            self.write(content)
            draft.rename(path)
        except OSError as error:
            self.close()
            with suppress(OSError):
                draft.unlink()
            raise QueueError(path.parent, error) from None

    def write(self, content: bytes) -> None:
        """Replace the content, which is the first line: the file is never made shorter."""
        assert self._writer is not None
        os.pwrite(self._writer, content + b"\n", 0)

    def rename(self, name: str) -> None:
        self.path = self.path.rename(self.path.with_name(name))

    def keep_alive(self) -> None:
        if time.monotonic() - self._touched > _HEARTBEAT_SECONDS:
            os.utime(self.fds[0])
            self._touched = time.monotonic()

    def close(self) -> None:
        """Give up this process's share. The ticket lasts while any process has its descriptors."""
        if self._writer is not None:
            os.close(self._writer)
            self._writer = None
        while self.fds:
            os.close(self.fds.pop(0))
        read_ticket(self.path)  # This removes it, unless a job has it.


class LiveTicket(Struct, frozen=True):
    """What anybody can read of a ticket."""

    content: bytes
    owner: int
    is_silent: bool


def read_ticket(path: Path | str) -> LiveTicket | None:
    """The ticket, or None if its job is gone. It is then removed, if it is this user's."""
    with suppress(OSError), open(_open(path), "rb", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            about = os.fstat(file.fileno())
            content = os.pread(file.fileno(), _LONGEST, 0).partition(b"\n")[0]
            is_silent = abs(time.time() - about.st_mtime) >= _SILENCE_SECONDS
            return LiveTicket(content, about.st_uid, is_silent)
        os.unlink(path)
    return None


def try_lock(path: Path) -> int | None:
    """A descriptor that has the file locked, or None if another has. A missing file is made."""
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


def _open(path: Path | str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _create(path: Path, access: int) -> int:
    fd = os.open(path, access | os.O_CREAT | os.O_EXCL)
    os.fchmod(fd, 0o644)  # Whatever the umask, other users must be able to open it.
    return fd
