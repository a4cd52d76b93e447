"""Sees a process through: reads its output, and ends it when told to."""

import os
import select
import signal
import time
from threading import Thread

from roost.executors.base import Process
from roost.pacing import pause_after
from roost.worker.output.stream import OutputStream
from roost.worker.stopping import Interruption, StepStoppedError, Watch

# Each signal of a cancellation, with the seconds until the next, as on GitHub's runner.
_ESCALATION = ((signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, float("inf")))
_DRAIN_SECONDS = 5.0
_CHUNK = 1024 * 1024


def pump(process: Process, stdout: OutputStream, stderr: OutputStream, watch: Watch) -> int:
    """Reads to the end, and returns the exit code. Raises StepStoppedError if `watch` ends it."""
    streams = {process.stdout: stdout, process.stderr: stderr}
    poller = select.poll()
    for fd in (*streams, process.exit_fd):
        if fd is not None:
            poller.register(fd, select.POLLIN)
    stopper = _Stopper(process, watch)
    code, read_until = None, float("inf")
    try:
        while code is None or (streams and time.monotonic() < read_until):
            must_poll_exit = not streams and process.exit_fd is None
            for fd, chunk in _read(
                process, poller, 1 if must_poll_exit else 1000 * stopper.pause()
            ):
                if fd not in streams:
                    poller.unregister(fd)
                elif chunk:
                    streams[fd].feed(chunk)
                else:
                    poller.unregister(fd)
                    os.close(fd)
                    streams.pop(fd).close()
            if code is None and (code := process.exit_code()) is None:
                stopper.act()
            elif read_until == float("inf"):
                read_until = time.monotonic() + (0.5 if stopper.interruption else _DRAIN_SECONDS)
                if stopper.interruption:
                    process.kill_group()
    finally:
        if code is None:
            process.kill_group()
        process.close()
        for fd, stream in streams.items():
            _discard_output(fd)
            stream.close()
    if stopper.interruption:
        raise StepStoppedError(stopper.interruption)
    return code


def _read(process: Process, poller: select.poll, milliseconds: float) -> list[tuple[int, bytes]]:
    """Each ready descriptor, with what it had. Empty means its end.

    Standard output is read last and listed first, so that a mask which was added there before a
    secret went to standard error is always in time.
    """
    ready = dict(poller.poll(milliseconds))
    chunks = [(process.exit_fd, b"")] if process.exit_fd in ready else []
    if process.stderr in ready:
        chunks.insert(0, (process.stderr, os.read(process.stderr, _CHUNK)))
        ready = dict(poller.poll(0))
    if process.stdout in ready:
        chunks.insert(0, (process.stdout, os.read(process.stdout, _CHUNK)))
    return chunks


class _Stopper:
    def __init__(self, process: Process, watch: Watch) -> None:
        self.interruption: Interruption | None = None
        self._process = process
        self._watch = watch
        self._quiet_since = time.monotonic()
        self._next_look = self._quiet_since + self.pause()
        self._signals = iter(_ESCALATION)
        self._next_signal = float("inf")

    def pause(self) -> float:
        return pause_after(time.monotonic() - self._quiet_since)

    def act(self) -> None:
        if (now := time.monotonic()) < self._next_look:
            return
        if interruption := self._watch():
            self._quiet_since = now
        self._next_look = now + self.pause()
        if interruption and not self.interruption:
            self.interruption, self._next_signal = interruption, now
        if interruption and interruption.at_once:
            self._process.kill_group()
        elif now >= self._next_signal:
            number, patience = next(self._signals)
            self._process.signal(number)
            self._next_signal = now + patience


def _discard_output(fd: int) -> None:
    """Drains a pipe that a daemon still holds, since closing it would kill the daemon."""

    def discard() -> None:
        while os.read(fd, 65536):
            pass
        os.close(fd)

    Thread(target=discard, daemon=True).start()
