"""Copies the user's code for `roost train --freeze`, in the layout that `frozen_view` reads."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from roost.errors import RoostError
from roost.sources import frozen_view
from roost.sources.changes import Change, Changes, PrivatePaths
from roost.sources.code_stamps import is_environment, project_of
from roost.sources.git import GitError, RunningGit
from roost.sources.repository import Repository

_LARGEST_FILE = 10 * 10**6
_MOST_FILES = 20_000
_MOST_BYTES = 500 * 10**6
_LISTING_SECONDS = 30


def files_to_freeze(
    folder: Path, scripts: Sequence[Path], outputs: Sequence[Path], private: PrivatePaths
) -> list[Path]:
    """The text files that git does not ignore, in the folder's project and in each script's."""
    root = project_of(folder)
    files = set(_listed(root, private, root != folder or (root / ".git").exists()))
    for script in (script for script in scripts if script not in files):
        other = project_of(script.parent)
        files.update(_listed(other, private, (other / ".git").exists()) if other != root else ())
        if script not in files:  # Git ignores it, and so perhaps all that it imports.
            files.update([script, *_listed(script.parent, private, False)])
    spared = tuple(f"{output}/" for output in outputs)
    files = {file for file in files if file.suffix == ".py" or not str(file).startswith(spared)}
    if len(files) > _MOST_FILES:
        raise _too_much(f"{len(files):,} files, and may take {_MOST_FILES:,}", Counter(files))
    sizes = Counter({file: size for file in files if (size := _text_size(file, files)) is not None})
    if sizes.total() > _MOST_BYTES:
        amounts = f"{sizes.total() // 10**6:,} MB, and may take {_MOST_BYTES // 10**6}"
        raise _too_much(amounts, sizes)
    return sorted(sizes)


def write_copies(files: Sequence[Path], working_folder: Path, target: Path) -> None:
    copies = target / frozen_view.COPIES
    for folder in {working_folder, *(file.parent for file in files)}:
        (copies / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
    for file in files:
        copy = copies / file.relative_to("/")
        try:
            shutil.copy(file, copy)
        except FileNotFoundError:  # An editor's own file comes and goes.
            continue
    names = {name for file in files for name in file.parts[1:]}
    (target / frozen_view.NAMES).write_bytes(os.fsencode("".join(f"{name}\0" for name in names)))
    shutil.copyfile(frozen_view.__file__, target / "sitecustomize.py")


def _listed(root: Path, private: PrivatePaths, is_checkout: bool) -> Iterator[Path]:
    """What git would commit in the folder, and in the repositories inside it."""
    repository = Repository(root, "", "", root / ".git" if is_checkout else None)
    command = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    try:
        with repository.as_work_tree() as env:
            listing = RunningGit(root, *command, env=env).output_bytes(timeout=_LISTING_SECONDS)
    except GitError as error:
        raise RoostError(f"--freeze cannot list the files of {root}: {error}") from None
    found = Changes(tuple(map(Change, os.fsdecode(listing).split("\0")[:-1])))

    @cache
    def is_installed(folder: str) -> bool:
        above = os.path.dirname(folder)
        return bool(folder) and (is_installed(above) or is_environment(f"{root}/{folder}"))

    own = (c.path for c in private.sort_out(root, found).included)
    for path in (path for path in own if not is_installed(os.path.dirname(path))):
        if os.path.exists(f"{root}/{path}/.git") and not os.path.islink(root / path):
            yield from _listed(root / path, private, True)
        else:
            yield root / path


def _text_size(file: Path, listed: set[Path]) -> int | None:
    """Its size, unless it is large, binary or a link to what is not listed: those are data."""
    try:
        about = file.stat()
        if not stat.S_ISREG(about.st_mode) or about.st_size > _LARGEST_FILE:
            return None
        if file.is_symlink() and file.resolve() not in listed:
            return None
        with open(file, "rb") as content:
            return None if b"\0" in content.read(8000) else about.st_size  # as git decides
    except OSError:
        return None


def _too_much(amounts: str, weights: Counter[Path]) -> RoostError:
    by_folder: Counter[Path] = Counter()
    for file, weight in weights.items():
        by_folder.update(dict.fromkeys(file.parents, weight))
    half = weights.total() / 2
    culprit = max((f for f in by_folder if by_folder[f] > half), key=lambda f: len(f.parts))
    hint = "list data and outputs in .gitignore"
    return RoostError(f"--freeze would copy {amounts}; most is in {culprit}, so {hint}")
