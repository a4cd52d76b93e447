"""The tainted values of a file, as they change from job to job and from step to step."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter

from roost.check.engine.analysis.taint import Taint, worst

Path = tuple[str, ...]
_Change = tuple[int, Taint | None]  # the moment, and the value from then on


class TaintHistory:
    """Taints by path. Each change is a new *moment*, and every earlier one can still be read."""

    def __init__(self) -> None:
        self.now = 0
        self._changes: dict[Path, list[_Change]] = {}
        self._members: dict[Path, set[str]] = {}
        self._replaced: list[tuple[Path, Taint | None]] = []

    def change(self, path: Path, taint: Taint | None) -> None:
        if taint or path in self._changes:
            self._replaced.append((path, self.at(path, self.now)))
            self._record(path, taint)

    @contextmanager
    def block(self) -> Iterator[None]:
        """Takes back, at its end, the changes that were made in it."""
        outside = len(self._replaced)
        yield
        while len(self._replaced) > outside:
            self._record(*self._replaced.pop())

    def at(self, path: Path, moment: int) -> Taint | None:
        return self._last_change(path, moment)[1]

    def read(self, path: Path, whole: bool, moment: int) -> Taint | None:
        """The worst value that `path` leads to or into, or with `whole` to an object that holds."""
        if path[0] not in self._members.get((), ()):
            return None
        level: list[Path] = [()]
        reached: list[Path] = []
        for part in path:
            level = [inner for outer in level for inner in self._below(outer, part)]
            reached += level
        while whole and level:
            level = [inner for outer in level for inner in self._below(outer, "*")]
            reached += level
        changes = sorted((self._last_change(known, moment) for known in reached), key=itemgetter(0))
        return worst([taint for _, taint in changes])

    def _below(self, path: Path, name: str) -> list[Path]:
        members = self._members.get(path, set())
        return [(*path, member) for member in (members if name == "*" else members & {name, "*"})]

    def _last_change(self, path: Path, moment: int) -> _Change:
        changes = self._changes.get(path, [])
        count = bisect_right(changes, moment, key=itemgetter(0))
        return changes[count - 1] if count else (0, None)

    def _record(self, path: Path, taint: Taint | None) -> None:
        self.now += 1
        self._changes.setdefault(path, []).append((self.now, taint))
        for length, name in enumerate(path):
            self._members.setdefault(path[:length], set()).add(name)
