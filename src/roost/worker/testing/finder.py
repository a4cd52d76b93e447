"""Finds the files that a job's steps have written, and that may be test reports.

It walks the job's own folders, without following a link, and tells a new file from one that it has
seen by its inode, size and time. So a report that is only moved is not read twice.
"""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from string import Template
from typing import BinaryIO

from msgspec import Struct

from roost.errors import RoostError
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess

MAX_FOLDERS = 20_000  # in one walk, nearest the top first
MAX_OTHER_FILES = 2_000  # A folder with more files that are not XML holds data.
MAX_XML_FILES = 5_000  # in one folder
_NEVER_ENTERED = {
    *("node_modules", "site-packages", "dist-packages", "__pycache__", ".cache", ".mypy_cache"),
    *(".ruff_cache", ".npm", ".cargo", ".rustup", ".m2", ".gradle", ".conda"),
}
_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_REPORT_NAME = "[jx]unit|report|result|test"
_ENDINGS = (".xml", ".XML", ".junit", ".xunit")
_OPTIONS = ("PYTEST_ADDOPTS", "GTEST_OUTPUT", "JEST_JUNIT_OUTPUT_FILE")
_GENERATED = rb"- generated xml file: ([^\r\n\x1b]*)"
_NAMES_REPORT = (
    r"(?:--junit-?xml|--output-junit|--junitfile|--gtest_output|--xunit-file|JUNIT_OUTPUT_FILE)"
    r"""(?:=| +)(?:xml:)?(?:"(?:xml:)?([^"\n]+)"|'([^'\n]+)'|([^\s"';|&)]+))"""
    r"""|(?:xml:|> *["']?)(/[^\s"';|&)]{1,4096}\.xml)\b"""
)
_MOST_NAMED = 100
_LONGEST_INDEX = 64 * 1024**2


class Candidate(Struct, frozen=True):
    """A file that may be a report."""

    path: str  # on the host
    root: str  # the job's folder that it is in, which the job cannot replace; empty if none
    is_named: bool = False  # A command was told to write a report there.

    @property
    def looks_like_report(self) -> bool:
        return self.is_named or bool(re.search(_REPORT_NAME, os.path.basename(self.path).lower()))

    def open(self) -> BinaryIO:
        """Follows no link below the root, even one that a process puts there meanwhile."""
        parts = self.path[len(self.root) + 1 :].split("/") if self.root else [self.path]
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
        fd = os.open(self.root or "/", os.O_RDONLY | os.O_DIRECTORY)
        for depth, part in enumerate(parts, 1):
            outer = fd
            try:
                mode = os.lstat(part, dir_fd=outer).st_mode
                if stat.S_ISLNK(mode):
                    raise RoostError("its path has a symbolic link")
                if not (stat.S_ISREG(mode) or (stat.S_ISDIR(mode) and depth < len(parts))):
                    raise RoostError("it is not a regular file")
                fd = os.open(part, flags, dir_fd=outer)
            finally:
                os.close(outer)
        return open(fd, "rb")


class Finder:
    """One job's folders, and the files that have been seen in them."""

    def __init__(self, job: JobContext) -> None:
        folders, self._job = job.spec.folders, job
        roots = (folders.workspace.parent, folders.temp, folders.home)
        self._roots = {str(root): job.executor.inside(root) for root in roots}
        self._workspace = str(folders.workspace)
        # By the file system's clock. An older file has been unpacked or copied, and not written.
        self._began = folders.temp.stat().st_mtime
        self._seen: set[tuple[int, int, int]] = set()
        # What the last walk has found.
        self.python_files: list[str] = []
        self._checkouts: list[str] = []

    def tops(self) -> list[str]:
        """The folders that a file's path is told from, best first."""
        return [*self._checkouts, self._workspace, *self._roots]

    def on_host(self, path: str) -> str:
        """The host's name for a path of the job's. Empty unless it is in the job's own folders."""
        for root, inside in self._roots.items():
            if f"{path}/".startswith(f"{inside}/"):
                return root + path[len(inside) :]
        return ""

    def named_by(self, process: StepProcess, command: str, output: bytes) -> Iterator[Candidate]:
        """The files in which a step's options, or pytest itself, say that a report is."""
        env = process.environment({"HOME": self._job.executor.home()})
        text = "\n".join([command, *(f"{name}={env[name]}" for name in _OPTIONS if name in env)])
        lines = re.findall(_GENERATED, output) if output else []
        names = [os.fsdecode(line).rpartition(" -")[0] for line in lines]
        if re.search("xml|unit", text):
            text = Template(text).safe_substitute(env)
            names += ("".join(groups) for groups in re.findall(_NAMES_REPORT, text))
        for name in list(dict.fromkeys(names))[:_MOST_NAMED]:
            name = f"{env['HOME']}{name[1:]}" if name.startswith("~/") else name
            path = os.path.normpath(os.path.join(process.cwd, name))
            host = self.on_host(path)
            if host and not any(map(os.path.islink, self._folders_above(host))):
                yield Candidate(host, self._root_of(host), is_named=True)
            elif self._job.spec.trusted:
                with suppress(RoostError, OSError, ValueError):  # Only a container has it.
                    host = os.path.realpath(self._job.executor.outside(path))
                    yield Candidate(host, self._root_of(host), is_named=True)

    def new_files(self, named: Iterable[Candidate] = ()) -> list[Candidate]:
        """The files that have been written since the last call, oldest first."""
        found: list[tuple[int, Candidate]] = []
        for file in (*named, *self._walk()):
            with suppress(OSError, ValueError):
                about = os.lstat(file.path)
                if _mark(about) in self._seen or stat.S_ISDIR(about.st_mode):
                    continue
                self._seen.add(_mark(about))
                if about.st_mtime >= self._began and not self._leads_inside(file, about):
                    found.append((about.st_mtime_ns, file))
        return [file for _, file in sorted(found, key=lambda pair: pair[0])]

    def look_again(self, files: Iterable[Candidate]) -> None:
        """Has the next call of `new_files` return these, even if they do not change."""
        for file in files:
            with suppress(OSError):
                self._seen.discard(_mark(os.lstat(file.path)))

    def came_by_git(self, file: Candidate) -> bool:
        """Whether git has written the file, as in a step's own `git clone`."""
        tops = [top for top in self._checkouts if file.path.startswith(f"{top}/")]
        if not tops:
            return False
        git_dir = f"{tops[-1]}/.git"
        with suppress(OSError, RoostError, ValueError):
            if os.path.isfile(git_dir):  # a submodule's
                with Candidate(git_dir, file.root).open() as link:
                    name = os.fsdecode(link.read(4096).removeprefix(b"gitdir: ").strip())
                git_dir = os.path.normpath(os.path.join(tops[-1], name))
            if not git_dir.startswith(f"{file.root}/"):
                return False
            about = os.lstat(file.path)
            with Candidate(f"{git_dir}/index", file.root).open() as index:
                if os.fstat(index.fileno()).st_mtime_ns < about.st_mtime_ns:
                    return False
                # An entry has the file's time, its device and its inode, each cut to 32 bits.
                numbers = (*divmod(about.st_mtime_ns, 10**9), about.st_ino)
                words = (re.escape((number % 2**32).to_bytes(4)) for number in numbers)
                return bool(re.search(b"(?s)%s%s....%s" % (*words,), index.read(_LONGEST_INDEX)))
        return False

    def _folders_above(self, path: str) -> Iterator[str]:
        while self._root_of(path := os.path.dirname(path)):
            yield path

    def _root_of(self, path: str) -> str:
        return next((root for root in self._roots if path.startswith(f"{root}/")), "")

    def _leads_inside(self, candidate: Candidate, about: os.stat_result) -> bool:
        """Whether it is a link to a file that the walk comes to anyway."""
        if not stat.S_ISLNK(about.st_mode):
            return False
        target = os.path.join(os.path.dirname(candidate.path), os.readlink(candidate.path))
        target = os.path.normpath(target)
        return bool(self._root_of(target) or self.on_host(target))

    def _walk(self) -> Iterator[Candidate]:
        self.python_files, self._checkouts = [], []
        pending = deque((root, root) for root in self._roots)
        for _ in range(MAX_FOLDERS):
            if not pending:
                return
            root, folder = pending.popleft()
            with suppress(OSError):
                files, folders = self._list(folder, may_skip=folder not in (root, self._workspace))
                yield from (Candidate(file, root) for file in files)
                pending += ((root, inner) for inner in folders)

    def _list(self, folder: str, may_skip: bool) -> tuple[list[str], list[str]]:
        """A folder's candidates, and the folders to go on to."""
        files, folders, python_files = [], [], []
        others = 0
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.endswith(".py"):
                    python_files.append(entry.path)
                elif name in _OF_AN_ENVIRONMENT and may_skip:
                    return [], []
                elif name == ".git":
                    self._checkouts.append(folder)
                elif entry.is_dir(follow_symlinks=False):
                    if not (name in _NEVER_ENTERED or name.startswith("pytest-of-")):
                        folders.append(entry.path)
                elif name.endswith(_ENDINGS) or name in ("junit", "xunit"):
                    files.append(entry.path)
                else:
                    others += 1
                if may_skip and (others > MAX_OTHER_FILES or len(files) > MAX_XML_FILES):
                    break
        self.python_files += python_files
        return files, folders


def _mark(about: os.stat_result) -> tuple[int, int, int]:
    return about.st_ino, about.st_size, about.st_mtime_ns
