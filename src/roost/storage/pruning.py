"""Deletes old runs and caches."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.backends.activity import is_at_work
from roost.config import StorageSettings
from roost.errors import RoostError
from roost.planning.runners import size_in_bytes
from roost.store.files import list_folder, remove_tree, temporary_sibling, tree_size
from roost.store.home import Home
from roost.store.run_folder import DamagedRunError
from roost.store.view import RunView

_HOUR = 3600
# Below the cache, the folders that can each be deleted alone.
_CACHE_UNITS = (
    "actions/*/*/[0-9a-f]*",
    "clones/*/*",
    "entries/*/*",
    "packages/*/*",
    "images/*",
    "check",
)


class Removal(Struct, frozen=True):
    """One thing that can be deleted, such as a run with its workspaces."""

    name: str
    paths: tuple[Path, ...]
    size: int

    def carry_out(self) -> None:
        for path in self.paths:
            # Renaming first means that nothing ever sees half a run or half an action.
            with suppress(OSError):
                path = path.rename(temporary_sibling(path))
            if path.is_dir():
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)


class Policy(Struct, frozen=True):
    """How much to keep."""

    runs_budget: int
    cache_budget: int
    keep: int | None = None
    max_age: float | None = None

    @classmethod
    def of(cls, settings: StorageSettings) -> "Policy":
        return cls(size_in_bytes(settings.runs_budget), size_in_bytes(settings.cache_budget))


def removals(home: Home, policy: Policy) -> list[Removal]:
    """What a policy deletes. It spares unfinished runs, and caches while a run may use them."""
    found, sources, used, busy = [], set(), 0, False
    for position, run_id in enumerate(home.run_ids()):
        run = home.run(run_id)
        try:
            view = RunView.read(run)
        except DamagedRunError:
            found.append(_removal(f"run {run_id} (damaged)", run.path, home.secrets_of(run_id)))
            continue
        except RoostError:  # A newer Roost's run may need anything that is here.
            busy = True
            continue
        record = view.record
        removal = _removal(f"run {run_id}", run.path, Path(record.scratch), home.secrets_of(run_id))
        used += removal.size
        by_request = (policy.keep is not None and position >= policy.keep) or (
            policy.max_age is not None and time.time() - record.created > policy.max_age
        )
        over_budget = used > policy.runs_budget and position > 0 and view.conclusion is not None
        active = view.conclusion is None and is_at_work(run)
        busy |= active
        if (by_request or over_budget) and not active:
            found.append(removal)
        elif record.snapshot:
            sources.add(Path(record.snapshot.objects).parent.name)
    found += _never_created(home)
    if not busy:
        found += _unused_sources(home, sources, policy)
        found += _over_cache_budget(home, policy.cache_budget)
    return found


def _removal(name: str, *paths: Path) -> Removal:
    return Removal(name, paths, sum(map(tree_size, paths)))


def _never_created(home: Home) -> Iterator[Removal]:
    """What is left by a process that was killed while it created or deleted a run."""
    secrets = (
        path for path in home.root.glob("secrets/2*") if not home.run(path.name).path.exists()
    )
    for path in (*home.runs.glob(".*.tmp"), *secrets):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _HOUR:
                yield _removal("what is left of a run that was never stored", path)


def _unused_sources(home: Home, used: set[str], policy: Policy) -> Iterator[Removal]:
    for name in set(list_folder(home.root / "sources")) - used:
        pool = home.root / "sources" / name
        # A run that is being created has frozen its source, but is not listed yet.
        if policy.keep == 0 or time.time() - pool.stat().st_mtime > _HOUR:
            yield _removal("a repository's git objects", pool)


def _over_cache_budget(home: Home, budget: int) -> Iterator[Removal]:
    units = [path for pattern in _CACHE_UNITS for path in home.cache.glob(pattern)]
    used = 0
    for path in sorted(units, key=lambda path: path.lstat().st_mtime, reverse=True):
        size = tree_size(path) if path.is_dir() else path.lstat().st_size
        if (used := used + size) > budget:
            used -= size
            yield Removal(f"cache {path.relative_to(home.cache)}", (path,), size)


def prune_to_budget(home: Home, settings: StorageSettings, say: Callable[[str], None]) -> None:
    """Prune to the budgets, at most once an hour, since measuring the folders is slow."""
    marker = home.root / "pruned"
    with suppress(OSError):
        if not marker.exists():
            marker.touch()
        elif time.time() - marker.stat().st_mtime > _HOUR:
            os.utime(marker)
            for removal in removals(home, Policy.of(settings)):
                removal.carry_out()
                say(f"Pruned {removal.name}")
