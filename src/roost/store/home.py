"""ROOST_HOME: where runs and caches live."""

import os
import zlib
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.store.files import list_folder, safe_name
from roost.store.prune_log import PruneLog
from roost.store.run_folder import RunFolder
from roost.user import roost_home


class Home(Struct, frozen=True):
    """The folder that ROOST_HOME names."""

    root: Path
    scratch: Path | None = None  # Only `cache` needs it.

    @classmethod
    def of(cls, run: RunFolder) -> "Home":
        return cls(run.path.parents[1])

    @classmethod
    def locate(cls) -> "Home":
        return cls(Path(roost_home()))

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def own_cache(self) -> Path:
        """The folder of the small caches, and of the large ones if there is no scratch folder."""
        return self.root / "cache"

    @property
    def cache(self) -> Path:
        """The folder of the large caches. Several homes may have one in the same scratch folder."""
        if self.scratch is None or self.scratch == self.work:
            return self.own_cache
        return self.scratch / f"cache-{zlib.crc32(os.fsencode(self.root)):08x}"

    @property
    def actions(self) -> Path:
        """The cached actions. They are small, and safe here from a site that purges scratch."""
        return self.own_cache / "actions"

    @property
    def tools(self) -> Path:
        """Where the commands that Roost suggests install a Node, a Python or uv."""
        return self.root / "tools"

    @property
    def sources(self) -> Path:
        return self.root / "sources"

    @property
    def work(self) -> Path:
        """The scratch folder, unless roost.toml names another."""
        return self.root / "work"

    @property
    def mount_point(self) -> Path:
        """An empty folder, at which each job that has a mount namespace sees its own."""
        return self.root / "job"

    @property
    def checkpoints(self) -> Path:
        """For training in an allocation that Slurm may requeue, which spans several runs."""
        return self.root / "checkpoints"

    @property
    def holds(self) -> Path:
        return self.root / "holds"

    @property
    def usage_ledger(self) -> Path:
        """The GPU time of the runs that have been pruned."""
        return self.root / "usage.jsonl"

    @property
    def prune_log(self) -> PruneLog:
        return PruneLog(self.root)

    def prepare(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.runs.mkdir(exist_ok=True)
            if not os.access(self.runs, os.W_OK):
                raise PermissionError(0, "it is read-only")
        except OSError as error:
            hint = "set ROOST_HOME to a folder that you can write to"
            raise RoostError(f"cannot keep runs in {self.root}: {error.strerror}; {hint}") from None

    def secrets_of(self, run_id: str) -> Path:
        """The folder of a run's secrets.

        It is outside the run's own, and goes when the run ends.
        """
        return self.root / "secrets" / run_id

    def run_ids(self) -> list[str]:
        """The ids of the stored runs, newest first."""
        return list_folder(self.runs)[::-1]

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.runs / run_id)

    def find_run(self, name: str) -> RunFolder:
        """Find a run by its id, a unique start or end of its id, or `last`."""
        if name == safe_name(name) and (self.runs / name).is_dir():
            return self.run(name)
        ids = self.run_ids()
        if name == "last" and not ids:
            raise RoostError(f"there are no runs in {self.root} yet; start one with: roost run")
        found = (
            ids[:1]
            if name == "last"
            else [i for i in ids if name in (i[: len(name)], i[-len(name) :])]
        )
        if not found and (line := self.prune_log.about_run(name)):
            raise RoostError(f'there is no run "{name}" any more: {line}')
        if len(found) != 1:
            fault = f"{len(found)} runs match" if found else "there is no run"
            raise RoostError(f'{fault} "{name}"; list them with: roost runs')
        return self.run(found[0])

    def next_run_number(self, repository: str, workflow: str) -> int:
        """Count a workflow's runs. The count is a file's length, so one append is all it takes."""
        counter = self.root / "counters" / safe_name(f"{repository}/{workflow}".replace("/", "+"))
        counter.parent.mkdir(exist_ok=True)
        with open(counter, "ab", buffering=0) as file:
            file.write(b".")
            return file.tell()
