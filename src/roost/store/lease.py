"""Which process coordinates a run. Each new owner writes the next numbered file."""

import os
import signal
import time
from pathlib import Path

import msgspec

from roost import process_table
from roost.errors import RoostError
from roost.processes import ProcessId
from roost.store.files import fresh, write_once
from roost.store.run_folder import RunFolder

HEARTBEAT_SECONDS = 5
# A process of another host can only be judged by its heartbeat, which NFS may show late.
SILENCE_SECONDS = 90


class LeaseLostError(RoostError):
    """This process was silent for so long that another has taken its run over."""


def seems_alive(process: ProcessId, heartbeat: Path) -> bool:
    alive = process.is_alive()
    return time.time() - heartbeat.stat().st_mtime < SILENCE_SECONDS if alive is None else alive


def _file(run: RunFolder, generation: int) -> Path:
    return fresh(run.path / f"lease-{generation}")


def _newest_generation(run: RunFolder) -> int:
    """Found by doubling the stride, since a long run on Slurm has thousands."""
    generation, stride = 0, 1
    while stride:
        if _file(run, generation + stride).exists():
            generation, stride = generation + stride, 2 * stride
        else:
            stride //= 2
    return generation


def _holder(file: Path) -> ProcessId | None:
    try:
        process = msgspec.json.decode(file.read_bytes(), type=ProcessId)
        return process if seems_alive(process, file) else None
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def coordinator_of(run: RunFolder) -> ProcessId | None:
    """The process that coordinates the run. None if it has died."""
    return _holder(_file(run, _newest_generation(run)))


def has_coordinator(run: RunFolder) -> bool:
    return coordinator_of(run) is not None


def is_suspended(process: ProcessId) -> bool:
    """Whether a process is stopped. That cannot be seen of one on another host."""
    return bool(process.is_alive()) and process_table.is_stopped(process.pid)


def seconds_silent(run: RunFolder) -> float:
    """The time since the coordinator's last heartbeat."""
    return time.time() - _file(run, _newest_generation(run)).stat().st_mtime


def wake_coordinator(run: RunFolder) -> None:
    """Resume a suspended coordinator, so that it acts on a request to cancel."""
    if process := coordinator_of(run):
        process.signal(signal.SIGCONT)


class Lease:
    """The right to coordinate a run."""

    def __init__(self, run: RunFolder, generation: int) -> None:
        self.run = run
        self._generation = generation
        self._renewed = time.monotonic()

    @classmethod
    def take(cls, run: RunFolder) -> "Lease | None":
        """Take the lease. None while another process holds it."""
        newest = _newest_generation(run)
        if _holder(_file(run, newest)):
            return None
        return cls._write(run, newest + 1)

    @classmethod
    def _write(cls, run: RunFolder, generation: int) -> "Lease | None":
        won = write_once(_file(run, generation), msgspec.json.encode(ProcessId.current()))
        return cls(run, generation) if won else None

    def moved_to(self, run: RunFolder) -> "Lease":
        return Lease(run, self._generation)

    def inherit(self) -> "Lease | None":
        """Take the lease as a child of its holder, so that the run is never unowned."""
        return self._write(self.run, self._generation + 1)

    def release(self) -> None:
        """Give the lease up, so that another host need not wait for this one's silence."""
        write_once(_file(self.run, self._generation + 1), b"")

    def renew(self) -> None:
        if time.monotonic() - self._renewed < HEARTBEAT_SECONDS:
            return
        if _file(self.run, self._generation + 1).exists():
            raise LeaseLostError(f"another process has taken run {self.run.id} over")
        os.utime(_file(self.run, self._generation))
        self._renewed = time.monotonic()
