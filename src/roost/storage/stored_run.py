"""What pruning needs to know of a run, even of one that cannot be opened."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from roost.backends.activity import is_at_work
from roost.errors import RoostError
from roost.sources.pool import needed_by
from roost.store.files import list_folder
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.record import Snapshot
from roost.store.run_folder import AttemptFolder, DamagedRunError, RunFolder
from roost.store.shells import has_shell
from roost.store.view import AttemptView, RunView
from roost.worker.spec import attempt_marker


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


class _Runner(Struct):
    backend: str = "local"


class _Spec(Struct):
    """The little of a job's spec that matters here."""

    key: str
    scratch: str
    runner: _Runner


def slurm_job_names() -> list[str] | None:
    """The names of the user's jobs that have yet to end. None while Slurm does not answer."""
    from roost.slurm.commands import SlurmBusyError, SlurmError, list_queue

    try:
        return [entry.name for entry in list_queue() if not entry.has_ended]
    except SlurmBusyError:
        return None
    except SlurmError:
        return []


def read_facts(folder: RunFolder, queue: Callable[[], list[str] | None]) -> RunFacts:
    """`queue` is `slurm_job_names`, which the caller remembers from run to run."""
    try:
        view = RunView.read(folder)
    except DamagedRunError:
        scratch, pool = _scratch_in_specs(folder), _borrowed_pool(folder)
        is_busy = may_be_at_work(folder, False, queue)
        return RunFacts(folder, "damaged", is_busy, folder.is_kept, scratch, pool=pool)
    except (RoostError, OSError):
        return RunFacts(folder, "unreadable", False, folder.is_kept, pool=_borrowed_pool(folder))
    record = view.record
    return RunFacts(
        folder,
        state="ended" if view.conclusion else "unfinished",
        is_at_work=may_be_at_work(folder, bool(view.conclusion), queue),
        is_kept=folder.is_kept,
        scratch=(Path(record.scratch),),
        created=record.created,
        ended=view.conclusion.time if view.conclusion else 0,
        snapshot=needed_by(record),
        pool=Path(record.snapshot.objects).parent.name if record.snapshot else "",
        is_command=record.options.direct is not None,
    )


def may_be_at_work(
    folder: RunFolder, has_ended: bool, queue: Callable[[], list[str] | None] = list
) -> bool:
    """True unless it is certain that the run has no job anywhere, no hold, shell or resume."""
    try:
        home = Home.of(folder)
        takers = map(home.run, list_folder(folder.resumed_by))
        if Holds(home).of_runs([folder.id]) or any(map(is_at_work, takers)):
            return True
        if has_shell(folder) or any(_goes_on(a, folder.id, queue) for a in _attempts(folder)):
            return True
        return not has_ended and is_at_work(folder)
    except (RoostError, OSError):
        return True


def _attempts(folder: RunFolder) -> Iterator[AttemptFolder]:
    """Found without the journal, which may be damaged, or have given an attempt up."""
    jobs = folder.path / "jobs"
    for job in list_folder(jobs):
        numbers = {name.removesuffix(".json") for name in list_folder(jobs / job)}
        yield from (AttemptFolder(jobs / job / number) for number in filter(str.isdigit, numbers))


def _goes_on(folder: AttemptFolder, run_id: str, queue: Callable[[], list[str] | None]) -> bool:
    attempt = AttemptView(folder)
    attempt.refresh()
    if attempt.is_alive():
        return True
    if attempt.usage or not (spec := _read_spec(folder)) or spec.runner.backend != "slurm":
        return False
    marker = attempt_marker(run_id, spec.key, folder.number)
    return (names := queue()) is None or marker in names


def _read_spec(attempt: AttemptFolder) -> _Spec | None:
    with suppress(OSError, msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(attempt.spec.read_bytes(), type=_Spec)
    return None


def _borrowed_pool(folder: RunFolder) -> str:
    with suppress(OSError):
        objects = (folder.source / "objects/info/alternates").read_bytes()
        return Path(os.fsdecode(objects)).parent.name
    return ""


def _scratch_in_specs(folder: RunFolder) -> tuple[Path, ...]:
    """Each job's spec repeats where the run's workspaces are."""
    with suppress(OSError):
        for spec in filter(None, map(_read_spec, _attempts(folder))):
            return (Path(spec.scratch),)
    return ()
