"""Carries out a plan, so that a failure or a kill at any point leaves what remains usable.

Nothing is deleted in place. It is first renamed to a name of trash, which all readers pass over and
the next prune deletes. A run's folder goes after its scratch folder, which only it can vouch for,
and before its sources.
"""

import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from roost.accounting.ledger import keeping_charges
from roost.errors import RoostError, explain
from roost.sizes import size
from roost.sources.pool import Garbage
from roost.storage.inventory import TRASH_SUFFIX, Inventory, Part, StoredRun
from roost.storage.plan import Plan
from roost.storage.stored_run import may_be_at_work
from roost.store.caches import unlink_if_empty
from roost.store.files import remove_tree, temporary_sibling
from roost.store.home import Home
from roost.store.lease import has_coordinator
from roost.store.run_folder import RunFolder

_LOOK_SECONDS = 0.05  # between looks at every interrupted run
_TAKEN_BACK = "it was kept or came into use meanwhile, so what is left of it stays"


class Removal(Struct, frozen=True):
    """One step of a prune."""

    kind: Literal["leftover", "cache", "workspaces", "run", "sources", "mirror"]
    name: str  # a run's id, or a path
    size: int
    remark: str = ""
    error: str = ""  # why it could not be done

    def __str__(self) -> str:
        noun = {
            "leftover": "what a killed process left in",
            "workspaces": "the workspaces of run",
            "sources": "the unreferenced sources in",
        }.get(self.kind, self.kind)
        return f"{noun} {self.name} ({size(self.size)}{self.remark and ', '}{self.remark})"


def planned(plan: Plan) -> Iterator[Removal]:
    """What the plan would delete."""
    return (removal for removal, _ in _steps(plan) if removal.size or removal.kind != "sources")


def carry_out(plan: Plan) -> Iterator[Removal]:
    """Yields each removal once it is done, or has failed. What came into use meanwhile stays."""
    for removal, delete in _steps(plan):
        try:
            if (freed := delete()) is not None:
                yield replace(removal, size=freed)
        except (OSError, RoostError) as error:
            reason = explain(error) if isinstance(error, OSError) else str(error)
            yield replace(removal, error=reason)
    inventory, own = plan.inventory, plan.inventory.home.own_cache
    if not (inventory.caches_are_in_use or _Arrivals(inventory).any()):
        for folder in inventory.cache_folders:
            if folder != own:
                unlink_if_empty(own, folder)


def _steps(plan: Plan) -> Iterator[tuple[Removal, Callable[[], int | None]]]:
    """Each removal with what does it. That returns the bytes freed, or None if it did nothing."""
    inventory = plan.inventory
    arrivals = _Arrivals(inventory)
    for part in plan.leftovers:
        yield Removal("leftover", str(part.paths[0].parent), part.size), partial(_delete, part)
    for part in plan.caches:
        path = part.paths[0]
        name = str(path.relative_to(max(filter(path.is_relative_to, inventory.cache_folders))))
        yield Removal("cache", name, part.size), partial(_delete_cache, part, arrivals)
    for run in plan.workspaces:
        yield Removal("workspaces", run.id, run.workspaces.size), partial(_delete_workspaces, run)
    for run in plan.runs:
        remarks = ["damaged"] if run.facts.state == "damaged" else []
        remarks += ["with its checkpoints"] if run.checkpoints.paths else []
        remarks += [] if run.id in plan.asked_for else ["for runs-budget"]
        removal = Removal("run", run.id, _size_of(run), ", ".join(remarks))
        yield removal, partial(_delete_run, inventory.home, run)
    for pool, garbage in plan.garbage.items():
        if garbage.size or not garbage.snapshots:
            yield Removal("sources", str(pool), garbage.size), partial(_sweep, garbage)


class _Arrivals:
    """Tells whether a run has begun, or been taken over, since an inventory was made."""

    def __init__(self, inventory: Inventory) -> None:
        self._runs, self._known = inventory.home.runs, inventory.names_in_runs
        facts = (run.facts for run in inventory.runs)
        self._interrupted = [f.folder for f in facts if f.state != "ended" and not f.is_at_work]
        self._listed_at: int | None = None
        self._next_look = 0.0
        self._found = False

    def any(self) -> bool:
        self._found = self._found or self._has_new_run() or self._has_new_coordinator()
        return self._found

    def _has_new_run(self) -> bool:
        with suppress(FileNotFoundError):
            if (changed := self._runs.stat().st_mtime_ns) != self._listed_at:
                self._listed_at = changed
                new = set(os.listdir(self._runs)) - self._known
                return any(not name.endswith(TRASH_SUFFIX) for name in new)
        return False

    def _has_new_coordinator(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        found = any(map(has_coordinator, self._interrupted))
        self._next_look = time.monotonic() + _LOOK_SECONDS
        return found


def _delete_cache(part: Part, arrivals: _Arrivals) -> int | None:
    return None if arrivals.any() else _delete(part)


def _delete_workspaces(run: StoredRun) -> int | None:
    if not _is_still_free(run):
        return None
    _delete_unless_kept(run, run.workspaces.paths)
    for folder in run.scratch:
        with suppress(OSError):  # It may hold checkpoints.
            folder.rmdir()
    return run.workspaces.size


def _delete_run(home: Home, run: StoredRun) -> int | None:
    if not _is_still_free(run):
        return None
    if os.path.lexists(folder := run.facts.folder.path) and not os.access(folder.parent, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only", str(folder.parent))
    _delete_unless_kept(run, [*run.workspaces.paths, *run.checkpoints.paths])
    for scratch in run.scratch:
        _remove_wholly(scratch)
    if not _is_still_free(run):
        raise RoostError(_TAKEN_BACK)
    with keeping_charges(home, run.facts.folder):
        trash = to_trash(folder)
        if RunFolder(trash).is_kept:  # Only now can no `roost keep` succeed any more.
            trash.rename(folder)
            raise RoostError(_TAKEN_BACK)
        _remove_wholly(trash)
    return _size_of(run)


def _delete_unless_kept(run: StoredRun, paths: Iterable[Path]) -> None:
    """One large folder can take minutes, which is time enough for the user to keep the run."""
    slots = {slot.path: slot for slot in run.slots}
    for path in sorted(paths, key=lambda path: path not in slots):  # before the links to them
        if run.facts.folder.is_kept:
            raise RoostError(_TAKEN_BACK)
        if slot := slots.get(path):  # By now, that path may be another job's.
            slot.evict()
            path = slot.origin
        _remove_wholly(to_trash(path))


def _sweep(garbage: Garbage) -> int | None:
    return garbage.remove() or None


def _size_of(run: StoredRun) -> int:
    return sum(part.size for part in run.parts)


def _is_still_free(run: StoredRun) -> bool:
    folder = run.facts.folder
    return not folder.is_kept and not may_be_at_work(folder, run.facts.state == "ended")


def _delete(part: Part) -> int:
    for path in part.paths:
        _remove_wholly(to_trash(path))
    return part.size


def to_trash(path: Path) -> Path:
    """Rename it to a name that the next prune removes, should this one be killed."""
    if not path.name.endswith(TRASH_SUFFIX) or not path.name.startswith("."):
        with suppress(FileNotFoundError):
            return path.rename(temporary_sibling(path).with_suffix(TRASH_SUFFIX))
    return path


def _remove_wholly(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    remove_tree(path)
    if os.path.lexists(path):
        raise OSError(errno.EACCES, "some of it is another user's, or in use", str(path))
