"""Standard output and error, for readers that are slow, gone or on a full disk.

Most commands exist to print, so they wait for a slow reader and end when it goes. A command that
drives a run or serves calls `outlive_readers`, after which no write waits or fails.
"""

import io
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_NAMES = ("stdin", "stdout", "stderr")
_MOST_QUEUED_LINES = 20_000


class Outlet(io.RawIOBase):
    """A stream that keeps what its reader is not ready for, and drops what cannot be written."""

    def __init__(self, fd: int) -> None:
        self.name = f"<{_NAMES[fd]}>"
        self.waits = False
        self.backlog = bytearray()
        self._fd = fd
        self._has_failed = False

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return os.isatty(self._fd)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.backlog += data
        self.drain(None if self.waits else 0)
        return len(data)

    def drain(self, seconds: float | None) -> None:
        """Write the backlog. Wait this long for the reader, or with None as long as it takes."""
        give_up = time.monotonic() + (seconds or 0)
        # A pipe that is ready takes only this much without waiting.
        most = None if seconds is None else select.PIPE_BUF
        try:
            while self.backlog:
                left = None if seconds is None else max(0, give_up - time.monotonic())
                if not select.select([], [self._fd], [], left)[1]:
                    return
                del self.backlog[: self._write_some(self.backlog[:most])]
        except OSError as error:
            self.backlog.clear()
            is_news, self._has_failed = not self._has_failed, True
            if is_news and self._fd == 1 and not isinstance(error, BrokenPipeError):
                print(f"roost: going on without standard output: {error.strerror}", file=sys.stderr)

    def _write_some(self, data: bytearray) -> int:
        # Under `stty tostop`, SIGTTOU would stop a process that writes from the background.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class QueuedOutlet(Outlet):
    """An outlet for a program with threads. One more of them waits for the reader."""

    def __init__(self, fd: int) -> None:
        from queue import Queue
        from threading import Thread

        super().__init__(fd)
        self._lines: Queue[bytes] = Queue()
        self._dropped = 0
        Thread(target=self._pass_on, daemon=True).start()

    def write(self, data: Any) -> int:
        if self._lines.qsize() < _MOST_QUEUED_LINES:
            self._lines.put(bytes(data))
        else:
            self._dropped += 1
        return len(data)

    def drain(self, seconds: float | None) -> None:
        """Wait a second at most: a server that was told to stop must do so."""
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, 1)

    def _pass_on(self) -> None:
        while True:
            self.backlog += self._lines.get()
            if self._dropped and self._lines.empty():
                self.backlog += b"roost: %d lines were not read in time\n" % self._dropped
                self._dropped = 0
            super().drain(None)
            self._lines.task_done()


_outlets: list[Outlet] = []


def open_standard_streams() -> None:
    """Give each closed stream the null device, or the next file opened would take its place."""
    for fd, name in enumerate(_NAMES):
        if getattr(sys, name) is None:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # the lowest free one
            setattr(sys, name, open(fd, "w" if fd else "r", closefd=False))  # noqa: SIM115
        if fd:
            getattr(sys, name).reconfigure(errors="backslashreplace")


def outlive_readers(kind: type[Outlet] = Outlet) -> None:
    """From now on, let no reader of standard output or error hold this process up, or end it."""
    for fd in (2, 1):
        _outlets.append(outlet := kind(fd))
        encoding = getattr(sys, _NAMES[fd]).encoding
        text = io.TextIOWrapper(outlet, encoding, "backslashreplace", line_buffering=True)
        setattr(sys, _NAMES[fd], text)


@contextmanager
def waiting_for_readers() -> Iterator[None]:
    """Write at the readers' pace, as a display must if its memory is to stay bounded."""
    for outlet in _outlets:
        outlet.waits = True
    try:
        for outlet in _outlets:
            outlet.drain(0)
        yield
    finally:
        for outlet in _outlets:
            outlet.waits = False


def forget_backlog() -> None:
    """Drop what is still to be written, because a forked process has taken it over."""
    for outlet in _outlets:
        outlet.backlog.clear()


def finish(seconds: float | None = None) -> None:
    """Write all that is left. Wait this long for each reader, or with None as long as it takes."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            # Python's own streams cannot give up, so they are flushed only if the reader is ready.
            if _outlets or select.select([], [stream], [], seconds)[1]:
                stream.flush()
    for outlet in _outlets:
        outlet.drain(seconds)
