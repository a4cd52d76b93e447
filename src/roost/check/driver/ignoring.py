"""Which findings the user has asked not to see, in `roost.toml` or in comments."""

import re
from fnmatch import fnmatchcase

from roost.config import Section
from roost.workflow.problems import Problem
from roost.workflow.source import Source

_COMMENT = re.compile(r"(?:^|\s)#\s*roost:\s*ignore(-file)?(?:\[([^\]]*)\]|(?=\s*$))")
SHELLCHECK_CODE = re.compile(r"SC\d{4}")


class CheckSettings(Section, frozen=True):
    """The `[check]` table."""

    ignore: tuple[str, ...] = ()
    ignore_in: dict[str, tuple[str, ...]] = {}
    exclude: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    variables: tuple[str, ...] | None = None

    def excludes(self, path: str) -> bool:
        return any(_matches(path, pattern) for pattern in self.exclude)


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"*/{pattern}")


class Ignored:
    """The problems to leave out of one file. Ask with `problem in ignored`."""

    def __init__(self, source: Source, settings: CheckSettings, also: tuple[str, ...] = ()) -> None:
        self._everywhere = {*settings.ignore, *also}
        for pattern, names in settings.ignore_in.items():
            if _matches(source.path, pattern):
                self._everywhere.update(names)
        self._by_line: dict[int, list[set[str]]] = {}
        lines = source.lines() if "roost:" in source.text else ()
        waiting: set[str] = set()  # named by comments that have yet to meet a line of code
        for index, line in enumerate(lines):
            if "roost:" in line and (comment := _COMMENT.search(line)):
                listed = {"*"} if comment[2] is None else set(comment[2].replace(",", " ").split())
                (self._everywhere if comment[1] else waiting).update(listed)
            if waiting and _is_code(line):
                for number in _block(lines, index):
                    self._by_line.setdefault(number, []).append(waiting)
                waiting = set()

    def __contains__(self, problem: Problem) -> bool:
        codes = SHELLCHECK_CODE.findall(problem.message)[-1:] if problem.rule == "shell" else ()
        names = {"*", problem.rule, *codes}
        lists = (self._everywhere, *self._by_line.get(problem.span.line, ()))
        return not all(map(names.isdisjoint, lists))


def _block(lines: tuple[str, ...], first: int) -> range:
    """The numbers of the line at this index and of all that is indented under it."""
    outside = (
        at
        for at in range(first + 1, len(lines))
        if _is_code(lines[at]) and _indent(lines[at]) <= _indent(lines[first])
    )
    return range(first + 1, next(outside, len(lines)) + 1)


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
