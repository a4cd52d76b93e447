"""Deletes the mirrors that no stored run works in."""

from collections.abc import Iterator
from pathlib import Path

from roost.errors import RoostError
from roost.remote.mirror import LOCK
from roost.storage.deletion import Removal, to_trash
from roost.storage.plan import Plan
from roost.store.files import remove_tree
from roost.store.home import Home
from roost.store.lock import break_if_dead, holder_of


def prune_mirrors(plan: Plan, is_dry_run: bool) -> Iterator[Removal]:
    """Call it once the plan has been carried out, unless it `is_dry_run`."""
    home = plan.inventory.home
    going = {run.id for run in plan.runs} if is_dry_run else set()
    for part in plan.inventory.mirrors:
        (folder,) = part.paths
        break_if_dead(folder / LOCK)
        # A command holds the lock until its run is stored, so the lock is looked at first.
        if holder_of(folder / LOCK) or _is_used(home, folder, going):
            continue
        removal = Removal("mirror", str(folder), part.size)
        if not is_dry_run:
            remove_tree(to_trash(folder))
            home.prune_log.add(f"roost prune deleted {removal}")
        yield removal


def _is_used(home: Home, mirror: Path, going: set[str]) -> bool:
    try:
        records = (home.run(name).read_record() for name in home.run_ids() if name not in going)
        return any(mirror.name in Path(record.directory).parts for record in records)
    except (RoostError, OSError):  # A run that cannot be read may work in any.
        return True
