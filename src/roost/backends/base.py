"""What the coordinator asks of a backend."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from roost.store.files import write_whole
from roost.worker.keeper import stop_signal
from roost.worker.spec import JobSecrets, JobSpec


class Held(Struct, frozen=True):
    """The job has not started, for this reason."""

    key: str
    reason: str


class Noted(Struct, frozen=True):
    """The job gets something other than it asked for, which the user should know."""

    key: str
    note: str


class Gone(Struct, frozen=True):
    """Nothing of the attempt is running. Its events say how it went, unless `cause` does."""

    key: str
    cause: str = ""
    worth_retrying: bool = False
    cancelled: bool = False  # by someone other than Roost
    overran: bool = False  # its time or memory, which is the job's own fault


class Backend(Protocol):
    """Starts, watches and signals the keepers of jobs."""

    def start(self, spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int]) -> None:
        """Start the attempt, without waiting. If an earlier coordinator did, only watch it."""

    def stop(self, key: str, force: bool) -> None:
        """Ask the job to end, without waiting. `poll` reports `Gone` once it has."""

    def poll(self) -> Sequence[Held | Noted | Gone]:
        """Report what has changed. It is called many times a second, so spare any server."""

    def wakeups(self) -> list[int]:
        """Return descriptors that become readable when `poll` has news."""

    def close(self) -> None:
        """Release what the backend holds, as the coordinator ends. Stop no job."""


def leave_stop_request(spec: JobSpec, force: bool) -> int:
    """Asks a keeper to stop through a file, which reaches any host. Returns the signal meant."""
    number = stop_signal(force)
    write_whole(spec.record_folder.stop_request, str(number).encode())
    return number
