"""File patterns as `hashFiles`, artifacts and caches read them."""

import os
import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import takewhile
from pathlib import Path, PurePosixPath

from roost.errors import RoostError
from roost.worker.runtime.glob_tree import Pattern, Progress, begin

_MAGIC = re.compile(r"[*?]|\[.+\]")
_ESCAPED = re.compile(r"\\(.)")
_ONE_CHARACTER_SET = re.compile(r"\[([^!])\]")


class Glob:
    """Lines of patterns. `!` takes matches away. With `descendants`, a folder matches all in it.

    Paths are as the job sees them; `outside` finds one on the host, or refuses. `check` is
    called for each path that is looked at, and may raise to end the search.
    """

    def __init__(
        self,
        lines: str,
        workspace: str,
        home: str,
        outside: Callable[[str], Path],
        descendants: bool,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._outside = outside
        self._check = check
        patterns = [
            _parse(line, workspace, home)
            for line in map(str.strip, lines.splitlines())
            if line and not line.startswith("#")
        ]
        self._starts = dict.fromkeys(pattern.start for pattern in patterns if not pattern.negated)
        self._top = begin(patterns, descendants)

    def roots(self) -> list[PurePosixPath]:
        """Where the search starts. None of these is below another."""
        return [PurePosixPath(*s) for s in self._starts if self._root_depth(s) == len(s)]

    def names_from_root(self, path: PurePosixPath) -> tuple[str, ...]:
        """The names in a path that was found, from that of its root on."""
        return path.parts[self._root_depth(path.parts) - 1 :]

    def matches(self, follow_links: bool = True) -> Iterator[tuple[PurePosixPath, Path]]:
        """Files, folders and links, depth first, each with its path on the host."""
        for root in self.roots():
            if os.path.lexists(host := self._outside(str(root))):
                yield from self._search(root, host, follow_links)

    def files(self, follow_links: bool = True) -> Iterator[tuple[PurePosixPath, Path]]:
        for path, host in self.matches(follow_links):
            if (target := self._outside(str(path)) if host.is_symlink() else host).is_file():
                yield path, target

    def _root_depth(self, parts: tuple[str, ...]) -> int:
        return next(depth for depth in range(len(parts) + 1) if parts[:depth] in self._starts)

    def _search(
        self, root: PurePosixPath, host: Path, follow_links: bool
    ) -> Iterator[tuple[PurePosixPath, Path]]:
        pending = [(root, host, reduce(Progress.below, root.parts, self._top), frozenset[Path]())]
        while pending:
            self._check()
            path, host, progress, above = pending.pop()
            is_link = host.is_symlink()
            is_folder = (follow_links or not is_link) and host.is_dir()
            if progress.includes(is_folder):
                yield path, host
            if not ((is_folder or (is_link and follow_links)) and progress.may_include_below()):
                continue
            if is_link or not above:
                try:
                    host = Path(os.path.realpath(self._outside(str(path))))
                except RoostError:  # a link to a place that only the job's container has
                    continue
            if host.is_dir() and host not in above:
                above |= {host}
                for name in sorted(os.listdir(host), reverse=True):
                    pending.append((path / name, host / name, progress.below(name), above))


def absolute(path: str, workspace: str, home: str) -> str:
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", path):
        raise RoostError("a path may not have a NUL, or half a surrogate pair, in it")
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return os.path.normpath(os.path.join(workspace, path))


def _parse(line: str, workspace: str, home: str) -> Pattern:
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
    return Pattern(negated, parts, rest, only_folders=body.endswith("/"))


def _literally(escape: re.Match[str]) -> str:
    return f"[{escape[1]}]" if escape[1] in "*?[]" else escape[1]


def _is_literal(segment: str) -> bool:
    return not _MAGIC.search(_ONE_CHARACTER_SET.sub("_", segment))
