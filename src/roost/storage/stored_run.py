"""What pruning needs to know of a run, even of one that cannot be opened."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from roost.backends.activity import is_at_work
from roost.errors import RoostError
from roost.store.files import list_folder
from roost.store.record import Snapshot
from roost.store.run_folder import AttemptFolder, DamagedRunError, RunFolder
from roost.store.shells import has_shell
from roost.store.view import AttemptView, RunView


class RunFacts(Struct, frozen=True):
    """A run's state, and what it needs outside its own folder."""

    folder: RunFolder
    # A run that is "unreadable", such as a newer Roost's, may be at work for all that we know.
    state: Literal["ended", "unfinished", "damaged", "unreadable"]
    is_at_work: bool
    is_kept: bool
    scratch: tuple[Path, ...] = ()
    created: float = 0
    ended: float = 0
    snapshot: Snapshot | None = None
    pool: str = ""  # the name of the folder that holds its sources, known even without a snapshot
    is_command: bool = False  # It runs in the user's own environment, without Roost's caches.

    @property
    def uses_caches(self) -> bool:
        return self.state == "unreadable" or (self.is_at_work and not self.is_command)


class _WithScratch(Struct):
    scratch: str


def read_facts(folder: RunFolder) -> RunFacts:
    try:
        view = RunView.read(folder)
    except DamagedRunError:
        scratch, pool = _scratch_in_specs(folder), _borrowed_pool(folder)
        is_busy = may_be_at_work(folder)
        return RunFacts(folder, "damaged", is_busy, folder.is_kept, scratch, pool=pool)
    except (RoostError, OSError):
        return RunFacts(folder, "unreadable", False, folder.is_kept, pool=_borrowed_pool(folder))
    record = view.record
    return RunFacts(
        folder,
        state="ended" if view.conclusion else "unfinished",
        is_at_work=may_be_at_work(folder, has_ended=bool(view.conclusion)),
        is_kept=folder.is_kept,
        scratch=(Path(record.scratch),),
        created=record.created,
        ended=view.conclusion.time if view.conclusion else 0,
        snapshot=record.snapshot,
        pool=Path(record.snapshot.objects).parent.name if record.snapshot else "",
        is_command=record.options.direct is not None,
    )


def may_be_at_work(folder: RunFolder, has_ended: bool = False) -> bool:
    """True unless it is certain that the run has no job anywhere, and no shell."""
    try:
        return has_shell(folder) or _has_keeper(folder) or (not has_ended and is_at_work(folder))
    except (RoostError, OSError):
        return True


def _has_keeper(folder: RunFolder) -> bool:
    """Whether a job's own events show it alive. The journal may be damaged, or have given it up."""
    jobs = folder.path / "jobs"
    for job in list_folder(jobs):
        for number in filter(str.isdigit, list_folder(jobs / job)):
            attempt = AttemptView(AttemptFolder(jobs / job / number))
            attempt.refresh()
            if attempt.is_alive():
                return True
    return False


def _borrowed_pool(folder: RunFolder) -> str:
    with suppress(OSError):
        objects = (folder.source / "objects/info/alternates").read_bytes()
        return Path(os.fsdecode(objects)).parent.name
    return ""


def _scratch_in_specs(folder: RunFolder) -> tuple[Path, ...]:
    """Each job's spec repeats where the run's workspaces are."""
    with suppress(OSError):
        for spec in folder.path.glob("jobs/*/*.json"):
            with suppress(OSError, msgspec.DecodeError, UnicodeError):
                return (Path(msgspec.json.decode(spec.read_bytes(), type=_WithScratch).scratch),)
    return ()
