"""Finds and measures everything under ROOST_HOME and the scratch folder."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

from roost.config import StorageSettings, expand_path
from roost.executors.base import CHECKPOINT, JobFolders
from roost.planning.runners import size_in_bytes
from roost.storage.footprint import Footprint, Meter
from roost.storage.stored_run import RunFacts, read_facts, slurm_job_names
from roost.store.caches import linked_caches
from roost.store.home import Home
from roost.store.job_slots import Slot, slot_paths

Kind: TypeAlias = Literal[
    "runs",
    "workspaces",
    "checkpoints",
    "sources",
    "serve",
    "mirrors",
    "leftovers",
    "other",
    "caches",
]

TRASH_SUFFIX = ".pruned"
MIRRORS = "mirrors"  # the folder of the checkouts that --remote has brought from other machines
_DRAFT_OR_TRASH = re.compile(r"\.[0-9a-f]+\.(tmp|pruned)")
_RUN_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")
_CHECKPOINTS_LINK = ".roost-checkpoints-"  # as training's agent names it
_ABANDONED_SECONDS = 3600
# How far below each cache lie the things that can be deleted alone. Anything else there stays:
# shims and locks serve a run from its first moment, and the rest may be the user's own.
_CACHE_DEPTHS = {"actions": 3, "clones": 2, "entries": 2, "packages": 2, "images": 1, "check": 0}
_ACTION_REFS = re.compile(r"actions/[^/]+/[^/]+/refs")  # They are small, and find actions offline.


class Part(Struct, frozen=True):
    """Files and folders that belong together, such as the kept workspaces of one run."""

    kind: Kind
    paths: tuple[Path, ...]
    footprint: Footprint
    run_id: str = ""

    @property
    def size(self) -> int:
        return self.footprint.size


class StoredRun(Struct, frozen=True):
    """A run with the space that it takes, apart from its sources."""

    facts: RunFacts
    scratch: tuple[Path, ...]  # its own folders there
    files: Part
    workspaces: Part
    checkpoints: Part
    slots: tuple[Slot, ...] = ()  # Their paths are in those two parts.

    @property
    def id(self) -> str:
        return self.facts.folder.id

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.files, self.workspaces, self.checkpoints


class Budget(Struct, frozen=True):
    """A limit of `[storage]`, and the parts that count towards it."""

    name: str
    setting: str
    parts: list[Part]

    @property
    def limit(self) -> int:
        return size_in_bytes(self.setting)

    @property
    def used(self) -> int:
        return sum(part.size for part in self.parts)


class Inventory:
    """All that is stored, in parts that each count towards one budget. It only reads."""

    def __init__(self, home: Home, settings: StorageSettings) -> None:
        self.home, self.meter = home, Meter()
        self.cache_budget = Budget("cache-budget", settings.cache_budget, [])
        self.runs_budget = Budget("runs-budget", settings.runs_budget, [])
        self.caches: list[Part] = []  # those that can be deleted, least recently used first
        self.leftovers: list[Part] = []  # of processes that were killed
        # To take an unreadable list of runs for an empty one would free all that they need.
        self.names_in_runs = set(os.listdir(home.runs) if home.runs.exists() else ())
        self._scratch = expand_path(settings.scratch) if settings.scratch else home.work
        folders = (home.own_cache, Home(home.root, self._scratch).cache)
        by_place = {_resolved(path): path for path in (*linked_caches(home.own_cache), *folders)}
        self.cache_folders = list(by_place.values())
        for folder in self.cache_folders:
            self._find_caches(folder)
        self.caches.sort(key=lambda part: _modified(part.paths[0]))
        queue = cache(slurm_job_names)
        self._slots_in = cache(_slots_by_run)
        self.runs = [  # newest first
            self._find_run(read_facts(home.run(run_id), queue))
            for run_id in self._run_ids(settings)
        ]
        pools = filter(_is_folder, self._entries(home.sources))
        self.pools = [self._add("sources", pool) for pool in pools]
        mirrors = filter(_is_folder, self._entries(home.root / MIRRORS))
        self.mirrors = [self._add("mirrors", mirror) for mirror in mirrors]
        self._find_the_rest()
        self.meter.finish()

    @property
    def caches_are_in_use(self) -> bool:
        drafts = (self.home.runs / name for name in self.names_in_runs if name.endswith(".tmp"))
        return any(run.facts.uses_caches for run in self.runs) or not all(map(_is_old, drafts))

    def _add(self, kind: Kind, *paths: Path, run_id: str = "") -> Part:
        part = Part(kind, paths, self.meter.measure(*paths), run_id)
        if paths:
            (self.cache_budget if kind == "caches" else self.runs_budget).parts.append(part)
        return part

    def _entries(self, folder: Path, kind: Kind = "leftovers") -> Iterator[Path]:
        """What is in one of Roost's own folders. Drafts and trash are set apart."""
        for name in _names(folder):
            if not _DRAFT_OR_TRASH.fullmatch(name):
                yield folder / name
            elif name.endswith(TRASH_SUFFIX) or _is_old(folder / name):
                self.leftovers.append(self._add(kind, folder / name))

    def _find_caches(self, cache: Path) -> None:
        known = (path for path in self._entries(cache, "caches") if path.name in _CACHE_DEPTHS)
        pending = [(path, _CACHE_DEPTHS[path.name]) for path in known]
        while pending:
            path, depth = pending.pop()
            if _ACTION_REFS.fullmatch(str(path.relative_to(cache))):
                continue
            if depth and os.path.isdir(path):
                pending += ((inner, depth - 1) for inner in self._entries(path, "caches"))
            elif not self._scratch.is_relative_to(path):
                self.caches.append(self._add("caches", path))

    def _run_ids(self, settings: StorageSettings) -> list[str]:
        """Also the ids of runs of which only a scratch folder is left, if that is surely ours."""
        ids = {
            path.name
            for path in self._entries(self.home.runs)
            if _RUN_ID.fullmatch(path.name) or os.path.exists(path / "run.json")
        }
        # Another home with the same settings would have its runs there too.
        is_named = settings.scratch and _resolved(self._scratch) == _resolved(self.home.work)
        if not is_named and not os.path.islink(self.home.work):
            orphans = (path for path in self._entries(self.home.work) if path.name not in ids)
            ids |= {path.name for path in orphans if _RUN_ID.fullmatch(path.name) and _is_old(path)}
        return sorted(ids, reverse=True)

    def _find_run(self, facts: RunFacts) -> StoredRun:
        run_id, scratch = facts.folder.id, self._scratch_of(facts)
        workspaces, checkpoints = list[Path](), list[Path]()
        for folder in scratch:
            if not _can_list(folder):  # It may hold anything.
                checkpoints.append(folder)
            for job in self._entries(folder):
                inside = list(self._entries(job)) if _is_folder(job) else []
                if _is_folder(job) and not _can_list(job):
                    checkpoints.append(job)
                elif lasting := list(filter(_holds_checkpoints, inside)):
                    checkpoints += lasting
                    workspaces += (path for path in inside if path not in lasting)
                else:
                    workspaces.append(job)
        slots = [slot for one in scratch for slot in self._slots_in(one.parent).get(run_id, ())]
        for slot in slots:
            (checkpoints if _holds_checkpoints(slot.job_folder) else workspaces).append(slot.path)
        saved = self._add("checkpoints", *checkpoints, run_id=run_id)
        kept = self._add("workspaces", *workspaces, run_id=run_id)
        files = self._add("runs", facts.folder.path, *scratch, run_id=run_id)
        return StoredRun(facts, scratch, files, kept, saved, tuple(slots))

    def _scratch_of(self, facts: RunFacts) -> tuple[Path, ...]:
        """The run's scratch folders. The setting may have changed, and the home may have moved."""
        run_id, found = facts.folder.id, []
        for folder in {self.home.work / run_id, self._scratch / run_id, *facts.scratch}:
            if folder.name != run_id or not _is_folder(folder):
                continue
            twin = Home(folder.parent.parent)  # If this home is a copy, the original's.
            is_twins = (
                folder.parent == twin.work
                and os.path.exists(twin.run(run_id).path)
                and _resolved(twin.root) != _resolved(self.home.root)
            )
            if not is_twins:
                found.append(_resolved(folder))
        return tuple(sorted(set(found)))

    def _find_the_rest(self) -> None:
        home = self.home
        for folder in self._entries(home.checkpoints):
            self._add("checkpoints", folder)
        rest: dict[Path, Kind] = dict.fromkeys(self._entries(home.root), "other")
        for folder in (home.root, home.runs, home.sources, home.work, self._scratch):
            rest[_resolved(folder)] = "other"  # Any of them may be a symlink.
        rest[_resolved(home.root / "serve")] = "serve"
        for folder in self.cache_folders:
            rest[_resolved(folder)] = "caches"
        for path in sorted(rest, reverse=True):  # A folder comes after those that lie in it.
            self._add(rest[path], path)


def _slots_by_run(scratch: Path) -> dict[str, list[Slot]]:
    found: dict[str, list[Slot]] = {}
    for slot in filter(None, map(Slot.read, slot_paths(scratch))):
        found.setdefault(slot.holder.run_id, []).append(slot)
    return found


def _holds_checkpoints(path: Path) -> bool:
    """Whether this is a job's ROOST_CHECKPOINT_DIR, or an attempt that trained into its workspace.

    An empty folder does not count, nor does the link that a resume leaves in the folder's place.
    """
    if path.name == CHECKPOINT:
        return not path.is_symlink() and Meter().measure(path).has_files
    path = _resolved(path)  # It may be a link to a slot.
    temp = JobFolders.under(path, "").temp
    named = (_resolved(temp / name) for name in _names(temp) if name.startswith(_CHECKPOINTS_LINK))
    return Meter().measure(*(folder for folder in named if folder.is_relative_to(path))).has_files


def _names(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _can_list(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.lstat().st_mtime
    return time.time()


def _is_old(path: Path) -> bool:
    return time.time() - _modified(path) > _ABANDONED_SECONDS
