"""A job's log: a section for each step, and one for each log beside it, such as a rank's."""

import re
from collections.abc import Generator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from roost.server.readers import BLOCK_BYTES
from roost.server.readers.log_file import Group, log_file
from roost.store.files import list_folder
from roost.store.view import AttemptView, Status, StepView

MAX_MATCHES = 1000
_SIDE_LOG = re.compile(r"(\d+)\.(.+)\.log")


class Section(Struct, frozen=True):
    step: str  # "3", or for a log beside that step's, "3.rank-1"
    name: str
    status: Status | None  # None beside a step
    started: float
    ended: float | None
    size: int
    lines: int
    groups: list[Group]
    script: str  # of a `run` step


class Match(Struct, frozen=True):
    step: str
    line: int


class Matches(Struct, frozen=True):
    matches: list[Match]
    more: bool


class JobLog:
    """The log files of one attempt at a job."""

    def __init__(self, attempt: AttemptView | None) -> None:
        self.files: dict[str, Path] = {}
        self._steps: dict[str, StepView] = {}
        if attempt is None:
            return
        beside: dict[int, list[str]] = {}
        for name in sorted(list_folder(attempt.folder.path), key=len):  # rank 2 before rank 10
            if match := _SIDE_LOG.fullmatch(name):
                beside.setdefault(int(match[1]), []).append(name)
        shown = {step.number for step in attempt.shown_steps()}
        for number, step in attempt.steps.items():
            if number in shown or attempt.folder.log(number).exists():
                others = [attempt.folder.path / name for name in beside.get(number, ())]
                for path in (attempt.folder.log(number), *others):
                    self.files[path.stem], self._steps[path.stem] = path, step

    def sections(self) -> list[Section]:
        return [self._section(key, step) for key, step in self._steps.items()]

    def _section(self, key: str, step: StepView) -> Section:
        outline, side_name = log_file(self.files[key]).outline(), key.partition(".")[2]
        return Section(
            step=key,
            name=side_name or step.name + (" (reused)" if step.reused else ""),
            status=None if side_name else step.status,
            started=step.started,
            ended=step.ended,
            size=outline.size,
            lines=outline.lines,
            groups=outline.groups,
            script="" if side_name else step.script,
        )

    def search(self, query: str, within: dict[str, int]) -> Matches:
        """Searches every section, or those `within`, each from its line there."""
        hits = (
            Match(step, line)
            for step, path in self.files.items()
            if step in within or not within
            for line in log_file(path).search(query, within.get(step, 1))
        )
        found = list(islice(hits, MAX_MATCHES + 1))
        return Matches(found[:MAX_MATCHES], len(found) > MAX_MATCHES)

    def text(self, step: str = "") -> Generator[bytes, None, None]:
        """One section as it is stored, or all of them, each under its name."""
        for key in [step] if step else self.files:
            if not step:
                title = " ".join(filter(None, (self._steps[key].name, key.partition(".")[2])))
                yield f"##[section]{title}\n".encode(errors="replace")
            if self.files[key].exists():
                with open(self.files[key], "rb", buffering=0) as file:
                    while block := file.read(BLOCK_BYTES):
                        yield block
