"""Finds the reruns that `roost rerun` started without the server, so that they are reported."""

from contextlib import suppress

from msgspec import Struct

from roost.ci.launch import launch
from roost.ci.state.json_store import JsonStore
from roost.ci.state.repository import ServedRepository
from roost.errors import RoostError


class _LastSeen(Struct, frozen=True):
    run_id: str


class Reruns:
    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._marks = JsonStore(repo.folder, _LastSeen)
        self._seen: set[str] | None = None

    def follow_new_ones(self) -> None:
        """Add new reruns to the outbox. Twice does no harm: the forge is told only what is new."""
        repo = self._repo
        ids = repo.home.run_ids()
        if self._seen is None:
            if (mark := self._marks.get("reruns")) is None:
                self._marks.put("reruns", mark := _LastSeen(max(ids, default="")))
            self._seen = {run_id for run_id in ids if run_id <= mark.run_id}
        for run_id in sorted(set(ids) - self._seen):
            with suppress(RoostError):  # damaged, or just pruned
                record = repo.home.run(run_id).read_record()
                if record.rerun_of and repo.has_made(record):
                    launch.follow(repo, run_id, record)
            self._marks.put("reruns", _LastSeen(run_id))
            self._seen.add(run_id)
