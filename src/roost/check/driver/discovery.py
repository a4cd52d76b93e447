"""Finds the files to check, and the repository that each belongs to."""

import os
from collections.abc import Iterator

from msgspec import Struct

from roost.check.driver.disk import Disk
from roost.errors import RoostError
from roost.workflow.action import FILE_NAMES

_SUFFIXES = (".yml", ".yaml")
_MAX_DEPTH = 6


class Target(Struct, frozen=True):
    path: str  # absolute
    root: str  # of its repository, or else its own folder
    is_in_repository: bool

    @property
    def relative_path(self) -> str:
        return os.path.relpath(self.path, self.root)


def find_targets(paths: list[str], disk: Disk) -> list[Target]:
    found: dict[str, Target] = {}
    for given in paths or [find_root(os.getcwd(), disk) or "."]:
        path = os.path.abspath(given)
        if not (kind := disk.kind(path)):
            raise RoostError(f"{given} does not exist")
        files = list(_files_in(path, disk)) if kind == "folder" else [path]
        if not files:
            raise RoostError(
                f"there are no workflows or actions in {path}; they go in .github/workflows"
            )
        for file in files:
            found.setdefault(file, target_for(file, disk))
    return list(found.values())


def target_for(path: str, disk: Disk) -> Target:
    folder = os.path.dirname(path)
    root = find_root(folder, disk)
    # A workflow that is kept elsewhere in a repository is a sample, not that repository's own.
    is_at_home = os.path.basename(path) in FILE_NAMES or os.path.basename(folder) == "workflows"
    return Target(path, root or folder, root is not None and is_at_home)


def find_root(folder: str, disk: Disk) -> str | None:
    while not any(disk.kind(os.path.join(folder, name)) for name in (".github", ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def _files_in(folder: str, disk: Disk) -> Iterator[str]:
    """A repository's workflows and actions, or else the YAML files in a plain folder."""
    github = os.path.join(folder, ".github")
    # An organisation's shared repository is itself called .github.
    if os.path.basename(folder) == ".github" and not disk.kind(github):
        github = folder
    is_repository = bool(disk.kind(github) or disk.kind(os.path.join(folder, ".git")))
    own_actions = [os.path.join(folder, name) for name in FILE_NAMES if name in disk.names(folder)]
    if is_repository:
        yield from _yaml_files(os.path.join(github, "workflows"), disk)
    elif not own_actions or os.path.basename(folder) == "workflows":
        yield from _yaml_files(folder, disk)
    yield from own_actions
    if is_repository or ".github" in folder.split(os.sep):
        yield from _actions_under(github if is_repository else folder, disk, _MAX_DEPTH)


def _yaml_files(folder: str, disk: Disk) -> Iterator[str]:
    paths = (os.path.join(folder, name) for name in disk.names(folder))
    return (path for path in paths if path.endswith(_SUFFIXES) and disk.kind(path) == "file")


def _actions_under(folder: str, disk: Disk, depth: int) -> Iterator[str]:
    for name in disk.names(folder):
        path = os.path.join(folder, name)
        if name in FILE_NAMES:
            yield path
        elif (
            depth
            and name != "node_modules"
            and not name.endswith(_SUFFIXES)
            and disk.kind(path) == "folder"
            and not os.path.islink(path)
        ):
            yield from _actions_under(path, disk, depth - 1)
