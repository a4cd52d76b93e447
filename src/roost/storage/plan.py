"""Decides what a prune deletes. It changes nothing.

What the user asks for goes first. Then caches go for their budget, and for that of runs, in this
order: sources that no run needs, kept workspaces, and the oldest runs.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.sources.pool import Garbage, unreferenced
from roost.storage.choosing import fewest
from roost.storage.inventory import Budget, Inventory, Part, StoredRun
from roost.store.record import Snapshot


class Request(Struct, frozen=True):
    """What the user asks of a prune, beyond the budgets."""

    keep: int | None = None  # how many of the newest runs
    max_age: float | None = None
    caches: bool = False  # all of them
    checkpoints: bool = False  # A run goes even if it has some.
    runs: frozenset[str] = frozenset()  # These go, and nothing goes for a budget.


class Plan:
    """What is to go. Without a request it is an automatic prune's, and serves the budgets alone."""

    def __init__(self, inventory: Inventory, request: Request | None) -> None:
        self.inventory = inventory
        self.caches: list[Part] = []
        self.workspaces: list[StoredRun] = []  # Only those go, and their runs stay.
        self.runs: list[StoredRun] = []
        self.asked_for: set[str] = set()  # the ids of those that do not go for a budget
        self.refused: list[tuple[StoredRun, str]] = []  # asked for, but staying, and why
        self.garbage: dict[Path, Garbage] = {}  # in each pool, once those runs have gone
        self._request, self._is_automatic = request or Request(), request is None
        self._unreferenced: dict[tuple[Path, frozenset[str]], Garbage] = {}
        self._stored = [run for run in inventory.runs if run.id in inventory.names_in_runs]
        self._latest = _latest(self._stored)
        self._unreported = {path.name for path in inventory.home.root.glob("serve/*/*/reports/*")}
        is_busy = inventory.caches_are_in_use
        self.leftovers = [p for p in inventory.leftovers if p.kind != "caches" or not is_busy]
        if request:
            self._take_what_is_asked(request)
        is_over = inventory.runs_budget.used > inventory.runs_budget.limit
        if not self._request.runs:
            if not is_busy:
                self._fit_caches()
            if is_over:
                self._fit_runs()
        if request or is_over:
            self.garbage = self._garbage(self.runs)

    def remaining(self, budget: Budget) -> int:
        """What the budget's parts take once the plan has been carried out."""
        sources = _size(self.garbage) if budget is self.inventory.runs_budget else 0
        return budget.used - self._freed(self.going(budget)) - sources

    def going(self, budget: Budget) -> list[Part]:
        parts = [*self.leftovers, *self.caches, *(run.workspaces for run in self.workspaces)]
        parts += (part for run in self.runs for part in run.parts)
        is_of_caches = budget is self.inventory.cache_budget
        return [part for part in parts if (part.kind == "caches") == is_of_caches]

    def protection(self, run: StoredRun) -> str | None:
        """Why no budget takes the run. All but "latest" hold for its workspaces too."""
        if run.facts.is_at_work:
            return "at work"
        if run.facts.is_kept:
            return "kept"
        if run.facts.state in ("unfinished", "unreadable"):
            return run.facts.state
        if run.id in self._unreported:
            return "unreported"
        return "latest" if run.id in self._latest else None

    def _take_what_is_asked(self, request: Request) -> None:
        beyond = {run.id for run in self._stored[request.keep :] if request.keep is not None}
        for run in self.inventory.runs:
            facts = run.facts
            is_old = request.max_age is not None and time.time() - facts.created > request.max_age
            if request.runs:
                is_asked = run.id in request.runs
            else:
                is_asked = run.id in beyond or is_old or facts.state == "damaged"
            if is_asked and (why := self._refusal(run)):
                self.refused.append((run, why))
            elif is_asked:
                self.runs.append(run)
                self.asked_for.add(run.id)

    def _refusal(self, run: StoredRun) -> str | None:
        if run.facts.is_at_work:
            return "it is at work"
        if run.facts.state == "unreadable":
            return "this Roost cannot read it"
        if run.facts.is_kept:
            return f"it is kept; to let it go: roost keep --undo {run.id}"
        if run.checkpoints.paths and not self._request.checkpoints:
            return "it has checkpoints; add --checkpoints to delete those too"
        return None

    def _fit_caches(self) -> None:
        budget, caches = self.inventory.cache_budget, self.inventory.caches
        if self._request.caches:
            self.caches = caches
        else:
            excess = self.remaining(budget) - budget.limit
            self.caches = [caches[number] for number in self._fewest(caches, budget, excess)]

    def _fit_runs(self) -> None:
        budget = self.inventory.runs_budget
        rest = [run for run in reversed(self.inventory.runs) if run.id not in self.asked_for]
        free = [run for run in rest if not self.protection(run)]
        latest = [run for run in rest if self.protection(run) == "latest"]
        self.garbage = self._garbage(self.runs)
        failed = [run for run in (*free, *latest) if run.workspaces.paths]
        excess = self.remaining(budget) - budget.limit
        chosen = self._fewest([run.workspaces for run in failed], budget, excess)
        self.workspaces = [failed[number] for number in chosen]
        if (excess := self.remaining(budget) - budget.limit) > 0:  # So every workspace goes.
            self.runs += self._oldest([run for run in free if not self._refusal(run)], excess)
        others = {run.id for run in self.runs}
        if self._is_automatic:  # Their workspaces go next time, and no run goes in their place.
            others |= self._latest
        self.workspaces = [run for run in self.workspaces if run.id not in others]

    def _fewest(self, parts: Sequence[Part], budget: Budget, excess: int) -> list[int]:
        going = self.going(budget)
        before = self._linked(going)

        def shared(chosen: Collection[int]) -> int:
            return self._linked([*going, *(parts[number] for number in chosen)]) - before

        return fewest([part.footprint.own for part in parts], shared, excess)

    def _oldest(self, runs: Sequence[StoredRun], excess: int) -> list[StoredRun]:
        budget = self.inventory.runs_budget
        going = self.going(budget)
        before = self._linked(going) + _size(self.garbage)

        def shared(chosen: Collection[int]) -> int:
            some = [runs[number] for number in chosen]
            parts = (part for run in some for part in (run.files, run.checkpoints))
            sources = _size(self._garbage([*self.runs, *some]))
            return self._linked([*going, *parts]) + sources - before

        own = [run.files.footprint.own + run.checkpoints.footprint.own for run in runs]
        if (most := sum(own) + shared(range(len(runs)))) < excess:
            # What must stay is over the budget by itself, so wiping history would not meet it.
            # History then gets the budget to itself, which still keeps it from growing for ever.
            excess = most - budget.limit
        return [runs[number] for number in fewest(own, shared, excess)]

    def _linked(self, parts: Sequence[Part]) -> int:
        return self.inventory.meter.shared_only_by(part.footprint for part in parts)

    def _freed(self, parts: Sequence[Part]) -> int:
        return sum(part.footprint.own for part in parts) + self._linked(parts)

    def _garbage(self, going: Sequence[StoredRun]) -> dict[Path, Garbage]:
        """What no run needs in each pool of sources, if these runs go."""
        ids = {run.id for run in going}
        staying: dict[str, dict[str, Snapshot | None]] = defaultdict(dict)
        for run in self._stored:
            if run.id not in ids:
                staying[run.facts.pool][run.id] = run.facts.snapshot
        found = {}
        for pool in (part.paths[0] for part in self.inventory.pools):
            users = staying[pool.name]
            snapshots = [snapshot for snapshot in users.values() if snapshot]
            if len(snapshots) < len(users):  # A run that cannot be read may need any of it.
                continue
            if (key := (pool, frozenset(users))) not in self._unreferenced:
                with suppress(RoostError, OSError):  # A damaged pool is left as it is.
                    self._unreferenced[key] = unreferenced(pool, snapshots)
            if key in self._unreferenced:
                found[pool] = self._unreferenced[key]
        return found


def _size(garbage: dict[Path, Garbage]) -> int:
    return sum(found.size for found in garbage.values())


def _latest(runs: Sequence[StoredRun]) -> set[str]:
    """The runs that were the last to begin and to end, which somebody is about to look at."""
    return {runs[0].id, max(runs, key=lambda run: run.facts.ended).id} if runs else set()
