"""A working tree's uncommitted changes, and which of them must stay out of a snapshot."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.sources.git import GitError, RunningGit

_STATUS = ("status", "--porcelain=v2", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
_USUAL_SECRET_FILE = ".secrets"


class Change(Struct, frozen=True):
    """A path at which the index or the working tree differs from HEAD."""

    path: str  # as the file system has it; an untracked repository's ends in "/"
    staged: str = "?"  # the two letters of `git status`, where "." is no change
    unstaged: str = "?"
    committed: str = ""  # the mode and object id in HEAD
    staged_object: str = ""

    @property
    def is_untracked(self) -> bool:
        return self.staged == "?"

    @property
    def is_deletion(self) -> bool:
        return self.unstaged == "D" or (self.staged, self.unstaged) == ("D", ".")


class Changes(Struct, frozen=True):
    """What `git status` found."""

    included: tuple[Change, ...] = ()
    secret: tuple[Change, ...] = ()
    unreadable_folders: tuple[str, ...] = ()
    committed_secrets: tuple[str, ...] = ()  # secret files that HEAD has, byte for byte
    secret_files: tuple[str, ...] = ()  # all that are known, ignored ones too

    @property
    def need_commit(self) -> bool:
        return bool(self.included or self.committed_secrets)


class PrivatePaths(Struct, frozen=True):
    """What a snapshot leaves out, wherever it lies."""

    secret_files: tuple[Path, ...] = ()
    own_folders: tuple[Path, ...] = ()  # Roost's, with no link in their paths

    def sort_out(self, root: Path, changes: Changes) -> Changes:
        """Drops Roost's own files, and moves secret ones, under any of their names, to `secret`."""
        secrets = {_identity(file) for file in self.secret_files} - {None}
        own = tuple(
            f"{path.relative_to(root)}/" for path in self.own_folders if path.is_relative_to(root)
        )
        included, secret = [], []
        for change in changes.included:
            if change.is_deletion:
                included.append(change)
            elif _USUAL_SECRET_FILE in change.path.split("/") or (
                secrets and _identity(f"{root}/{change.path}") in secrets
            ):
                secret.append(change)
            elif not (change.staged in "?A" and change.path.startswith(own)):
                included.append(change)
        unreadable = (path for path in changes.unreadable_folders if not path.startswith(own))
        files = (*self.secret_files, root / _USUAL_SECRET_FILE, *(root / c.path for c in secret))
        paths = {os.path.realpath(file) for file in files if os.path.isfile(file)}
        return Changes(tuple(included), tuple(secret), tuple(unreadable), (), tuple(paths))


def _identity(path: Path | str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        about = os.stat(path)
        return about.st_dev, about.st_ino
    return None


class RunningStatus:
    """A `git status` that has been started."""

    def __init__(self, root: Path, env: Mapping[str, str] | None = None) -> None:
        self._root, self._env = root, env
        self._git = RunningGit(root, *_STATUS, env=env)

    def changes(self, retries: int = 9) -> Changes:
        try:
            entries = os.fsdecode(self._git.output_bytes()).split("\0")[:-1]
        except GitError:
            if not retries:
                raise
            # Git dies if a file shrinks or goes while it compares it.
            return RunningStatus(self._root, self._env).changes(retries - 1)
        unreadable = re.findall(r"could not open directory '(.*)': Perm", self._git.complaints)
        return Changes(tuple(_parse(entries)), (), tuple(unreadable))


def _parse(entries: Iterable[str]) -> Iterable[Change]:
    for entry in entries:
        if entry[0] == "?":
            yield Change(entry[2:])
        elif entry[0] == "1":
            _, letters, _, mode, _, _, sha, staged, path = entry.split(" ", 8)
            yield Change(path, letters[0], letters[1], f"{mode} {sha}", staged)
        elif entry[0] == "u":  # A conflict, whose second stage is HEAD.
            _, _, _, _, mode, _, _, _, sha, _, path = entry.split(" ", 10)
            yield Change(path, "U", "U", f"{mode} {sha}")
