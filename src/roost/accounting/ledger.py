"""The charges of all runs: of those that are stored, and of those that have been pruned."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from roost.accounting.charges import RunCharges, read_charges
from roost.errors import RoostError
from roost.store.catalogue import Catalogue
from roost.store.files import fresh
from roost.store.home import Home
from roost.store.json_lines import Appender, Follower
from roost.store.run_folder import RunFolder


def all_charges(home: Home) -> list[RunCharges]:
    """Those of each run that has had GPUs, or has waited for some."""
    # In this order, a run that is pruned meanwhile is in one of the two, or in both.
    stored = list(Catalogue(home, "charges", RunCharges).lines(read_charges))
    pruned = Follower[RunCharges](fresh(home.usage_ledger), RunCharges).read(wait=False)
    return list({run.id: run for run in (*pruned, *stored) if run.jobs}.values())


@contextmanager
def keeping_charges(home: Home, folder: RunFolder) -> Iterator[None]:
    """Enter a run in the ledger, for a caller that deletes it and holds the lock of prunes."""
    charges = RunCharges(folder.id)
    with suppress(RoostError, OSError):  # A damaged run is deleted all the same.
        charges, _ = read_charges(folder)
    is_entered = not charges.jobs
    if not is_entered:
        with suppress(OSError):
            _enter(home, charges)
            is_entered = True
    yield
    if not is_entered:  # A full disk has room only now.
        _enter(home, charges)


def _enter(home: Home, charges: RunCharges) -> None:
    with closing(Appender(home.usage_ledger)) as ledger:
        ledger.append(charges)
    with open(home.usage_ledger, "ab") as file:
        os.fsync(file.fileno())
