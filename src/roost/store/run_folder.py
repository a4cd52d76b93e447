"""The layout of one run's folder."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.planning.preparation import PREPARATION
from roost.store.events import JobEvent
from roost.store.files import fresh, list_folder, safe_name, write_whole
from roost.store.journal import CancelAsked, JournalEntry
from roost.store.json_lines import Follower
from roost.store.record import FORMAT, RunRecord


def new_run_id() -> str:
    """A new id, which sorts by time of creation in UTC."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
    return f"{stamp}-{nanoseconds * 0x10000 // 10**9:04x}{os.urandom(1).hex()}"


def job_folder_name(key: str) -> str:
    return safe_name(key.replace("/", "+"))


class AttemptFolder(Struct, frozen=True):
    """One attempt at a job. A worker claims the attempt by creating the folder.

    Its files are written on one host and read on another, so their paths come `fresh`. Ask for a
    path anew for each look.
    """

    path: Path
    last_prepared: int = -1  # The steps up to this number ran in the job's preparation.

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def spec(self) -> Path:
        return fresh(self.path.with_suffix(".json"))

    @property
    def events(self) -> Path:
        return fresh(self.path / "events.jsonl")

    @property
    def stop_request(self) -> Path:
        return fresh(self.path.with_suffix(".stop"))

    @property
    def worker_output(self) -> Path:
        """The file for what the worker itself prints, which is nothing unless it cannot start."""
        return fresh(self.path.with_suffix(".out"))

    @property
    def failed_step(self) -> Path:
        return fresh(self.path / "failed-step.json")

    @property
    def resumable(self) -> Path:
        """The mark of a workspace that has a `JobState`. It holds the number of finished steps."""
        return fresh(self.path / "resumable")

    @property
    def taken_by(self) -> Path:
        """The file with the id of the run that has taken the workspace over."""
        return fresh(self.path / "taken-by")

    @property
    def held_until(self) -> Path:
        """The file with the last time at which its hold is known to have lasted."""
        return fresh(self.path / "held-until")

    @property
    def was_kept(self) -> bool:
        """Whether its workspace was to outlast it, for `roost shell` or for another attempt."""
        return self.failed_step.exists() or self.resumable.exists()

    @property
    def can_be_resumed(self) -> bool:
        return self.resumable.exists() and not self.taken_by.exists()

    def log(self, step: int) -> Path:
        return self._of_step(step, "log")

    def side_log(self, step: int, name: str) -> Path:
        return self._of_step(step, f"{safe_name(name)}.log")

    def summary(self, step: int) -> Path:
        return self._of_step(step, "md")

    def _of_step(self, step: int, suffix: str) -> Path:
        folder = self.path if step > self.last_prepared else self.path.with_name(str(PREPARATION))
        return fresh(folder / f"{step}.{suffix}")

    def follow(self) -> Follower[JobEvent]:
        return Follower(self.events, JobEvent)


class DamagedRunError(RoostError):
    pass


class _Versioned(Struct):
    format: int


class RunFolder(Struct, frozen=True):
    """The files of one run."""

    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def source(self) -> Path:
        """A bare repository of the snapshot, which is `origin` to the run's checkouts."""
        return self.path / "source.git"

    @property
    def coordinator_output(self) -> Path:
        """Why a detached coordinator, or a fetch that it started, failed."""
        return self.path / "coordinator.out"

    @property
    def pins(self) -> Path:
        return self.path / "pins"

    @property
    def artifacts(self) -> Path:
        return self.path / "artifacts"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics"

    @property
    def is_kept(self) -> bool:
        """Whether the user has protected the run from pruning."""
        return os.path.exists(fresh(self.path / "kept"))

    @property
    def resumed_by(self) -> Path:
        """A folder with an empty file for each run that is to take a workspace of this one."""
        return self.path / "resumed-by"

    def set_kept(self, kept: bool) -> None:
        if kept:
            write_whole(self.path / "kept", b"", durable=True)
        else:
            (self.path / "kept").unlink(missing_ok=True)

    def attempt(self, key: str, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / f"jobs/{job_folder_name(key)}/{number}")

    def follow(self) -> Follower[JournalEntry]:
        return Follower(self.journal, JournalEntry)

    def write_record(self, record: RunRecord) -> None:
        (self.path / "run.json").write_bytes(msgspec.json.encode(record))

    def read_record(self) -> RunRecord:
        file = self.path / "run.json"
        try:
            content = file.read_bytes()
            if msgspec.json.decode(content, type=_Versioned).format > FORMAT:
                raise RoostError(f"run {self.id} was stored by a newer Roost; upgrade to open it")
            return msgspec.json.decode(content, type=RunRecord)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeError) as error:
            raise DamagedRunError(f"{file} is damaged ({error}); roost prune removes it") from None
        except OSError as error:
            raise RoostError(f"cannot read {file}: {error.strerror}") from None

    def ask_to_cancel(self, reason: str, force: bool = False, key: str = "", by: str = "") -> None:
        """Leave a request for the coordinator, which alone writes the journal."""
        requests = self.path / "requests"
        requests.mkdir(exist_ok=True)
        request = CancelAsked(key, reason, force, by)
        write_whole(requests / new_run_id(), msgspec.json.encode(request))

    def waiting_requests(self) -> dict[Path, CancelAsked]:
        """The requests that the coordinator has yet to take, by file."""
        folder, requests = self.path / "requests", {}
        for file in (folder / name for name in list_folder(folder)):
            with suppress(FileNotFoundError):  # It has taken this one meanwhile.
                requests[file] = msgspec.json.decode(file.read_bytes(), type=CancelAsked)
        return requests

    def take_requests(self) -> list[CancelAsked]:
        requests = self.waiting_requests()
        for file in requests:
            file.unlink()
        return list(requests.values())
