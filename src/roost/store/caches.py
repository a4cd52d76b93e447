"""The folder of large caches that a ROOST_HOME has in a scratch folder.

It links back to ROOST_HOME's own caches, so that what was cached before there was a scratch folder
is still found. ROOST_HOME links to it in turn, so that a prune finds it after the setting changes.
A link is a file that holds a path, which no backup or search follows.
"""

import os
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.store.files import fresh, list_folder, remove_tree, safe_name, write_whole

_EARLIER = "earlier"
_ELSEWHERE = "elsewhere"


def link_caches(own: Path, folder: Path) -> None:
    """Make `folder`, and link it with `own`. If scratch space is full, a job will say so."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            folder.chmod(0o700)
        except PermissionError:  # Its owner could plant packages and images in it.
            hint = "set scratch under [storage] to a folder of your own"
            raise RoostError(f"{folder}, for your caches, is another user's; {hint}") from None
        (own / _ELSEWHERE).mkdir(parents=True, exist_ok=True)
        for link, target in ((folder / _EARLIER, own), (_link_to(folder, own), folder)):
            if _follow(link) != target:
                write_whole(link, os.fsencode(target))


def linked_caches(own: Path) -> list[Path]:
    """The folders that were linked with `own`, less those of a home that this one is a copy of."""
    found = []
    for name in list_folder(own / _ELSEWHERE):
        if (folder := _follow(own / _ELSEWHERE / name)) and os.path.isdir(folder):
            owner = _follow(folder / _EARLIER) or own
            if not os.path.exists(owner) or own.samefile(owner):
                found.append(folder)
    return found


def unlink_if_empty(own: Path, folder: Path) -> None:
    """Remove a linked folder that has no file left. No run may be using it."""
    if not any(set(files) - {_EARLIER} for _, _, files in os.walk(folder)):
        remove_tree(folder)
        with suppress(OSError):
            _link_to(folder, own).unlink()


def _link_to(folder: Path, own: Path) -> Path:
    return own / _ELSEWHERE / safe_name(str(folder))


def _follow(link: Path) -> Path | None:
    with suppress(OSError):
        path = Path(os.fsdecode(fresh(link).read_bytes()))
        return path if path.is_absolute() else None
    return None


def places(cache: Path, name: str | Path) -> list[Path]:
    """Where something may be cached: in `cache`, and where it was before a scratch folder."""
    return [folder / name for folder in (cache, _follow(cache / _EARLIER)) if folder]


def find_cached(cache: Path, name: str | Path) -> Path:
    """Where something is cached, or else where it is to go."""
    return next((path for path in places(cache, name) if fresh(path).exists()), cache / name)


def drop_if_purged(folder: Path, *files: str) -> None:
    """Remove a folder that lacks one of its files. Sites delete unused files in scratch space."""
    if fresh(folder).is_dir() and not all(fresh(folder / name).exists() for name in files):
        remove_tree(folder)
