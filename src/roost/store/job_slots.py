"""Numbered folders in the scratch space, which one job after another works in.

    SCRATCH/slot-FAMILY-0/MARKER.json    the attempt that has the slot
    SCRATCH/slot-FAMILY-0/job/           its folder
    SCRATCH/RUN/JOB/ATTEMPT              its *origin*, where that folder would otherwise be: a link

A slot appears whole, by a rename that succeeds only while the name is free, and leaves by a rename
too. It is held until its job ends, or for as long as a failed job's workspace is kept.
"""

import errno
import os
import re
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from roost import processes
from roost.errors import RoostError
from roost.processes import ProcessId
from roost.store.files import fresh, list_folder, remove_tree, temporary_sibling, write_whole
from roost.store.home import Home
from roost.store.lease import seems_alive
from roost.store.lock import folder_lock
from roost.store.run_folder import job_folder_name
from roost.store.view import JournalView

_NAME = re.compile(r"slot-[0-9a-f]{8}-[0-9]+")
_JOB = "job"


class Holder(Struct, frozen=True):
    """The attempt that has a slot."""

    run_id: str
    key: str
    attempt: int
    marker: str  # of its processes
    keeper: ProcessId
    worker: ProcessId

    def origin(self, scratch: Path) -> Path:
        return scratch / self.run_id / job_folder_name(self.key) / str(self.attempt)


class Slot(Struct, frozen=True):
    """A slot with the holder that it had when it was read."""

    path: Path
    holder: Holder

    @classmethod
    def read(cls, path: Path) -> "Slot | None":
        """Each holder's file has a name of its own, so no cache can answer with an earlier one."""
        with suppress(OSError, msgspec.DecodeError):
            for name in list_folder(path):
                if name.endswith(".json"):
                    return cls(path, msgspec.json.decode((path / name).read_bytes(), type=Holder))
        return None

    @classmethod
    def held_by(cls, origin: Path) -> "Slot | None":
        """The slot that an attempt's folder links to, if the attempt still has it."""
        with suppress(OSError):
            scratch = origin.parents[2]
            slot = cls.read(scratch / fresh(origin).readlink().parent.name)
            return slot if slot and slot.holder.origin(scratch) == origin else None
        return None

    @property
    def job_folder(self) -> Path:
        return self.path / _JOB

    @property
    def origin(self) -> Path:
        return self.holder.origin(self.path.parent)

    def release(self) -> None:
        """Moves the job's folder to its origin, and frees the slot. Only its holder may."""
        if (origin := fresh(self.origin)).is_symlink():
            origin.unlink()
        origin.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            self.job_folder.rename(origin)
        remove_tree(self.path.rename(temporary_sibling(origin)))

    def pass_to(self, holder: Holder) -> None:
        """Gives the slot to the attempt that has taken its holder's folder over."""
        write_whole(self.path / f"{holder.marker}.json", msgspec.json.encode(holder))
        (self.path / f"{self.holder.marker}.json").unlink()

    def evict(self) -> None:
        """Releases the slot for a holder that has ended, unless another has done that first."""
        with folder_lock(self.path.with_name(f".{self.path.name}.lock")):
            if Slot.read(self.path) == self:
                self.release()


def take_slot(home: Home, scratch: Path, repository: str, holder: Holder) -> Slot:
    """Takes the lowest free slot. Each repository of each home has a family of its own."""
    family = zlib.crc32(os.fsencode(f"{home.root}\n{repository.lower()}"))
    origin = holder.origin(scratch)
    draft = temporary_sibling(origin)
    draft.mkdir(mode=0o700, parents=True)
    try:
        (draft / f"{holder.marker}.json").write_bytes(msgspec.json.encode(holder))
        paths = (scratch / f"slot-{family:08x}-{number}" for number in count())
        slot = Slot(next(path for path in paths if _claim(home, path, draft)), holder)
    except OSError:
        remove_tree(draft)
        raise
    origin.symlink_to(os.path.relpath(slot.job_folder, origin.parent))
    return slot


def slot_paths(scratch: Path) -> list[Path]:
    with suppress(OSError):
        return [scratch / name for name in list_folder(scratch) if _NAME.fullmatch(name)]
    return []


def _claim(home: Home, path: Path, draft: Path) -> bool:
    if slot := Slot.read(path):
        try:
            if not _is_abandoned(home, slot.holder):
                return False
            processes.kill_marked(slot.holder.marker)
            slot.evict()
        except (OSError, RoostError):
            return False  # There is always a next one.
    try:
        draft.rename(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            raise
        return False
    return True


def _is_abandoned(home: Home, holder: Holder) -> bool:
    """Whether the attempt was killed, and keeps no workspace."""
    is_alive = holder.keeper.is_alive() or holder.worker.is_alive()
    run = home.run(holder.run_id)
    attempt = run.attempt(holder.key, holder.attempt)
    if is_alive or attempt.was_kept:
        return False
    if is_alive is False or not attempt.events.exists():
        return True
    # On another host. A silent job may only be suspended, and a lost node may still be writing.
    if seems_alive(holder.keeper, attempt.events):
        return False
    job = JournalView.read(run).by_key.get(holder.key)
    return bool(job and (job.conclusion or job.attempt_number > holder.attempt))
