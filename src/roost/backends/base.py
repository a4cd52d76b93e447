"""What the coordinator asks of a backend."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from roost.store.files import write_whole
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import CANCEL, FORCE


class Held(Struct, frozen=True):
    """The job has not started, for this reason."""

    key: str
    reason: str


class Gone(Struct, frozen=True):
    """Nothing of the attempt is running. Its events say how it went, unless `cause` does."""

    key: str
    cause: str = ""
    worth_retrying: bool = False
    cancelled: bool = False  # by someone other than Roost


class Backend(Protocol):
    def start(self, spec: JobSpec, private: JobSecrets, lease_fds: Sequence[int]) -> None:
        """If an earlier coordinator has started this attempt, this only watches it."""

    def stop(self, key: str, force: bool) -> None: ...

    def poll(self) -> list[Held | Gone]:
        """Called many times a second; it must not make each call a request to a server."""

    def wakeups(self) -> list[int]:
        """Descriptors that become readable when `poll` has news."""

    def close(self) -> None: ...


def leave_stop_request(spec: JobSpec, force: bool) -> int:
    """Reaches a keeper that no signal can. Returns the signal that it stands for."""
    number = int(FORCE if force else CANCEL)
    write_whole(spec.record_folder.stop_request, str(number).encode())
    return number
