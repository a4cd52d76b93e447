"""Prunes ROOST_HOME: when the user asks, and by itself after a run."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from roost.config import StorageSettings
from roost.errors import RoostError, explain
from roost.sizes import size
from roost.store.home import Home
from roost.store.lock import folder_lock, holder_of

if TYPE_CHECKING:  # Most runs end without a prune, and need not import its parts.
    from roost.storage.deletion import Removal
    from roost.storage.plan import Plan

_INTERVAL_SECONDS = 3600  # between automatic prunes, since measuring the folders is slow
_SILENT_SECONDS = 3600  # after which a prune on another host counts as dead
_MOST_NAMED = 3  # of each kind of removal


class _AnotherPruneError(Exception):
    """Ends an automatic prune that finds another at work."""


@contextmanager
def pruning(home: Home, while_waiting: Callable[[str], None]) -> Iterator[None]:
    """Be the only prune, and begin it by deleting the secrets that nothing is using.

    `while_waiting` is told who prunes instead. No run takes this lock, so none waits for a prune.
    """
    from roost.backends.activity import remove_idle_secrets

    if not all(os.access(path, os.W_OK) for path in (home.root, home.runs) if path.exists()):
        raise RoostError(f"cannot prune {home.root}: it is read-only")
    lock = home.root / "pruning"

    def wait() -> None:
        if holder := holder_of(lock):
            while_waiting(f"process {holder.pid} on {holder.host}")

    remove_idle_secrets(home)
    with ExitStack() as stack:
        try:
            stack.enter_context(folder_lock(lock, _SILENT_SECONDS, wait))
        except OSError as error:
            # A full disk has no room for a lock, and is when a prune is needed most.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        yield


def prune(plan: "Plan", by: str) -> Iterator["Removal"]:
    """Carry the plan out, and log it as the work of `by`. The caller holds the lock."""
    from roost.storage.deletion import carry_out

    home = plan.inventory.home
    for removal in carry_out(plan):
        if not removal.error:
            home.prune_log.add(f"{by} deleted {removal}")
        yield removal
    home.prune_log.trim()


def prune_to_budget(
    home: Home, settings: StorageSettings, say: Callable[[str], None] | None = None
) -> None:
    """The automatic prune. It comes after a run, whose result nothing here may change.

    Without `say`, its words are left as news, for the next command or server that has a reader.
    """
    try:
        lines = _prune_if_due(home, settings)
    except _AnotherPruneError:
        lines = []
    except Exception as error:
        reason = explain(error) if isinstance(error, OSError) else str(error)
        lines = [f"roost: warning: the automatic prune failed: {reason}"]
    if say:
        with suppress(OSError):
            for line in (*home.prune_log.take_news(), *lines):
                say(line)
    elif lines:
        home.prune_log.leave_news(lines)


def _prune_if_due(home: Home, settings: StorageSettings) -> list[str]:
    marker = home.root / "pruned"
    if not marker.exists():
        with suppress(OSError):
            marker.touch()
            return []
    elif abs(time.time() - marker.stat().st_mtime) < _INTERVAL_SECONDS:
        return []
    from roost.storage.inventory import Inventory
    from roost.storage.plan import Plan
    from roost.storage.shortfall import shortfalls

    def give_way(_: str) -> None:
        raise _AnotherPruneError

    with pruning(home, give_way):
        with suppress(OSError):
            marker.touch()
        plan = Plan(Inventory(home, settings), None)
        removals = list(prune(plan, "The automatic prune"))
        return [*_in_short(removals, home), *shortfalls(plan)]


def _in_short(removals: list["Removal"], home: Home) -> Iterator[str]:
    done = [removal for removal in removals if not removal.error]
    if done:
        freed = size(sum(removal.size for removal in done))
        yield f"Freed {freed} for the budgets of [storage]; {home.prune_log.file} lists it all:"
    for kind in dict.fromkeys(removal.kind for removal in done):
        alike = [removal for removal in done if removal.kind == kind]
        yield from (f"  Pruned {removal}" for removal in alike[:_MOST_NAMED])
        if rest := alike[_MOST_NAMED:]:
            yield f"    and {len(rest)} more ({size(sum(removal.size for removal in rest))})"
    for removal in [removal for removal in removals if removal.error][:_MOST_NAMED]:
        yield f"roost: warning: cannot prune {removal}: {removal.error}"
