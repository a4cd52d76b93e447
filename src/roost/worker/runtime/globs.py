"""File patterns as `hashFiles`, artifacts and caches read them."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePosixPath

from msgspec import Struct

from roost.errors import RoostError

_MAGIC = re.compile(r"[*?]|\[.+\]")
_ESCAPED = re.compile(r"\\(.)")
_ONE_CHARACTER_SET = re.compile(r"\[([^!])\]")


class _Pattern(Struct, frozen=True):
    negated: bool
    start: tuple[str, ...]  # the leading segments, which have no wildcard
    rest: tuple[str, ...]
    only_folders: bool

    def covers(self, path: tuple[str, ...], is_folder: bool, descendants: bool) -> bool:
        """Whether it matches `path`, or with `descendants` a folder above it."""
        *above, last = self._progress(path)
        if descendants and any(len(self.rest) in positions for positions in above):
            return True
        return len(self.rest) in last and (is_folder or not self.only_folders)

    def could_match_below(self, path: tuple[str, ...]) -> bool:
        return any(position < len(self.rest) for position in self._progress(path)[-1])

    def _progress(self, path: tuple[str, ...]) -> list[set[int]]:
        """How much of `rest` may have been used up, at each level of `path` from `start` on."""
        if path[: len(self.start)] != self.start:
            return [set()]
        levels = [self._past_globstars({0})]
        for name in path[len(self.start) :]:
            going_on = levels[-1] - {len(self.rest)}
            staying = {i for i in going_on if self.rest[i] == "**"}
            moving = {i + 1 for i in going_on - staying if fnmatchcase(name, self.rest[i])}
            levels.append(self._past_globstars(staying | moving))
        return levels

    def _past_globstars(self, positions: set[int]) -> set[int]:
        for index, segment in enumerate(self.rest):
            if segment == "**" and index in positions:
                positions.add(index + 1)
        return positions


class Glob:
    """Lines of patterns. `!` takes matches away. With `descendants`, a folder matches all in it.

    Paths are as the job sees them; `outside` finds one on the host, or refuses.
    """

    def __init__(
        self,
        lines: str,
        workspace: str,
        home: str,
        outside: Callable[[str], Path],
        descendants: bool,
    ) -> None:
        self._outside = outside
        self._descendants = descendants
        self._patterns = [
            _parse(line, workspace, home)
            for line in map(str.strip, lines.splitlines())
            if line and not line.startswith("#")
        ]

    def roots(self) -> list[PurePosixPath]:
        """Where the search starts. None of these is below another."""
        starts = list(dict.fromkeys(p.start for p in self._patterns if not p.negated))
        return [
            PurePosixPath(*start)
            for start in starts
            if not any(other != start and start[: len(other)] == other for other in starts)
        ]

    def matches(self, follow_links: bool = True) -> Iterator[tuple[PurePosixPath, Path]]:
        """Files, folders and links, depth first, each with its path on the host."""
        for root in self.roots():
            if os.path.lexists(host := self._outside(str(root))):
                yield from self._visit(root, host, follow_links, ())

    def files(self, follow_links: bool = True) -> Iterator[tuple[PurePosixPath, Path]]:
        for path, host in self.matches(follow_links):
            if (target := self._outside(str(path)) if host.is_symlink() else host).is_file():
                yield path, target

    def _visit(
        self, path: PurePosixPath, host: Path, follow_links: bool, above: tuple[Path, ...]
    ) -> Iterator[tuple[PurePosixPath, Path]]:
        is_link = host.is_symlink()
        is_folder = (follow_links or not is_link) and host.is_dir()
        included = False
        for pattern in self._patterns:
            if pattern.covers(path.parts, is_folder, self._descendants):
                included = not pattern.negated
        if included:
            yield path, host
        if not ((is_folder or (is_link and follow_links)) and self._leads_further(path)):
            return
        if is_link or not above:
            try:
                host = Path(os.path.realpath(self._outside(str(path))))
            except RoostError:  # a link to a place that only the job's container has
                return
        if host.is_dir() and host not in above:
            for name in sorted(os.listdir(host)):
                yield from self._visit(path / name, host / name, follow_links, (*above, host))

    def _leads_further(self, folder: PurePosixPath) -> bool:
        return any(
            pattern.could_match_below(folder.parts)
            or (self._descendants and pattern.covers(folder.parts, True, True))
            for pattern in self._patterns
            if not pattern.negated
        )


def absolute(path: str, workspace: str, home: str) -> str:
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", path):
        raise RoostError("a path may not have a NUL, or half a surrogate pair, in it")
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return os.path.normpath(os.path.join(workspace, path))


def _parse(line: str, workspace: str, home: str) -> _Pattern:
    body = line.lstrip("! ")
    negated = line[: len(line) - len(body)].count("!") % 2 == 1
    # The workspace's own path is never a pattern, whatever characters it has.
    if f"{body}/".startswith(f"{workspace}/"):
        body = "." + body.removeprefix(workspace)
    segments = _ESCAPED.sub(_literally, body.replace("[^", "[!")).split("/")
    literal = list(takewhile(_is_literal, segments))
    start = _ONE_CHARACTER_SET.sub(r"\1", "/".join(literal)) or ("/" if body[:1] == "/" else "")
    rest = tuple(segment for segment in segments[len(literal) :] if segment not in ("", "."))
    parts = PurePosixPath(absolute(start, workspace, home)).parts
    return _Pattern(negated, parts, rest, only_folders=body.endswith("/"))


def _literally(escape: re.Match[str]) -> str:
    return f"[{escape[1]}]" if escape[1] in "*?[]" else escape[1]


def _is_literal(segment: str) -> bool:
    return not _MAGIC.search(_ONE_CHARACTER_SET.sub("_", segment))
