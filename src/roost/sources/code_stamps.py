"""Notes the user's code at submission, so that an attempt can say what has changed since.

Every training pays for this before its first step. So it looks only at the nearest files, never
lists an ignored folder, and needs no git on the node that compares.
"""

import os
import stat
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.sources.git import RunningGit

_FILE = "stamps.json"
_CODE = (".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".h")
_SETTINGS = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin")
_SETTINGS_OR_OUTPUT = (".json", ".txt")  # They count if git tracks them.
_MOST_FILES = 1000
_MOST_ENTRIES = 5000
_MOST_OF_ONE_FOLDER = 500
_LARGEST_FILE = 10**6
_LISTING_SECONDS, _STATUS_SECONDS = 2, 10


class _Stamp(Struct, frozen=True, array_like=True):
    path: bytes
    size: int
    modified: int
    checksum: int


def project_of(folder: Path) -> Path:
    """The top of the checkout that the folder is in, or else the folder itself."""
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), folder)


def is_environment(folder: str) -> bool:
    """Whether it holds installed packages, as a virtualenv or a conda environment does."""
    return any(os.path.exists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))


def write_stamps(
    folder: Path,
    scripts: Sequence[Path],
    arguments: Sequence[str],
    outputs: Sequence[Path],
    target: Path,
) -> None:
    """Note the scripts, the settings that the arguments name, and the nearest code."""
    values = {word.rpartition("=")[2] for word in arguments}
    named = [f"{folder / value}" for value in values if value.endswith((*_SETTINGS, ".json"))]
    near = tuple({f"{place}/" for place in (folder, *(script.parent for script in scripts))})
    roots = {project_of(Path(place)) for place in near}
    spared = tuple(f"{output}/" for output in outputs)
    found = {file for root in roots for file in _code_in(root, spared)}
    nearest = sorted(found, key=lambda file: (not file.startswith(near), file.count("/"), file))
    files = dict.fromkeys([*map(str, scripts), *map(os.path.normpath, named), *nearest])
    stamps = [stamp for file in islice(files, _MOST_FILES) if (stamp := _stamp(os.fsencode(file)))]
    (target / _FILE).write_bytes(msgspec.json.encode((os.fsencode(folder), stamps)))


def has_edits(root: Path, commit: str) -> bool:
    """Whether the checkout differs from the commit, in a tracked file or by new code.

    A training leaves its logs and checkpoints there, so other untracked files do not count.
    """
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-unormal", "-z")
    try:
        status = RunningGit(root, "status", *options).output(timeout=_STATUS_SECONDS)
    except RoostError:
        return True  # In doubt, a figure must not stand for the commit.
    entries = status.split("\0")[:-1]
    new = [f"{root}/{entry[2:]}" for entry in entries if entry[0] == "?"]
    if f"# branch.oid {commit}" not in entries or any(entry[0] not in "#?" for entry in entries):
        return True
    # Settings in a new folder are most often those that a framework has saved with its output.
    in_folders = islice(_walk([path[:-1] for path in new if path[-1] == "/"], ()), _MOST_ENTRIES)
    has_new_file = any(path.endswith(_CODE + _SETTINGS) for path in new)
    return has_new_file or any(path.endswith(_CODE) for path in in_folders)


def changed_files(target: Path) -> dict[str, Path]:
    """The noted files that differ now or are gone, by their names in the working folder."""
    try:
        content = (target / _FILE).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    folder, stamps = msgspec.json.decode(content, type=tuple[bytes, list[_Stamp]])
    now = ((then, _stamp(then.path, then)) for then in stamps)
    changed = (old.path for old, new in now if not new or new.checksum != old.checksum)
    return {os.fsdecode(os.path.relpath(path, folder)): Path(os.fsdecode(path)) for path in changed}


def _stamp(path: bytes, earlier: _Stamp | None = None) -> _Stamp | None:
    # Opening, unlike `stat`, makes NFS ask its server.
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        about = os.fstat(file.fileno())
        if earlier and (earlier.size, earlier.modified) == (about.st_size, about.st_mtime_ns):
            return earlier
        if stat.S_ISREG(about.st_mode) and about.st_size <= _LARGEST_FILE:
            return _Stamp(path, about.st_size, about.st_mtime_ns, zlib.crc32(file.read()))
    return None


def _code_in(root: Path, spared: tuple[str, ...]) -> Iterator[str]:
    folders = [str(root)]
    if (root / ".git").exists():
        with suppress(RoostError):  # Without git's help, it is a plain folder.
            options = ("-z", "-t", "--cached", "--others", "--directory", "--exclude-standard")
            listing = RunningGit(root, "ls-files", *options).output_bytes(timeout=_LISTING_SECONDS)
            folders = []
            for entry in os.fsdecode(listing).split("\0")[:-1]:
                path, is_tracked = f"{root}/{entry[2:]}", entry[0] != "?"
                if path.startswith(spared):
                    continue
                if path.endswith(_CODE + _SETTINGS + (_SETTINGS_OR_OUTPUT if is_tracked else ())):
                    yield path
                elif path.endswith("/"):
                    folders.append(path.removesuffix("/"))
            folders += _submodules(root)
    walked = islice(_walk(folders, spared), _MOST_ENTRIES)
    yield from (path for path in walked if path.endswith(_CODE + _SETTINGS))


def _submodules(root: Path) -> list[str]:
    with suppress(OSError):
        lines = os.fsdecode((root / ".gitmodules").read_bytes()).splitlines()
        settings = (line.partition("=") for line in lines)
        return [f"{root}/{value.strip()}" for key, _, value in settings if key.strip() == "path"]
    return []


def _walk(folders: Sequence[str], spared: tuple[str, ...]) -> Iterator[str]:
    """The paths in the folders, level by level, without hidden ones and installed packages."""
    pending = deque(folders)
    while pending:
        if f"{(folder := pending.popleft())}/".startswith(spared) or is_environment(folder):
            continue
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_OF_ONE_FOLDER):
                if not entry.name.startswith("."):
                    yield entry.path
                    pending += [entry.path] if entry.is_dir(follow_symlinks=False) else []
