"""Brings a folder from the far side, as plain files and folders that stay where they are put."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.remote.dialogue import Dialogue, TakeFolder
from roost.store.files import remove_tree, temporary_sibling


class _Entry(Struct, frozen=True, array_like=True):
    """A folder, or a file whose content follows."""

    path: bytes
    is_folder: bool
    mode: int
    modified: int


def send_folder(source: Path, target: Path, dialogue: Dialogue) -> None:
    """Copy `source` to `target`, which is a path below the client's output folder."""
    dialogue.say(TakeFolder(os.fsencode(target)))
    for path in _walk(source):
        about, name = path.stat(), os.fsencode(path.relative_to(source))
        dialogue.say(_Entry(name, path.is_dir(), about.st_mode, about.st_mtime_ns))
        if not path.is_dir():
            with open(path, "rb") as file:
                dialogue.send_file(file)
    dialogue.say(None)
    dialogue.hear(bool)


def receive_folder(output: Path, question: TakeFolder, dialogue: Dialogue) -> None:
    """The folder appears whole or not at all."""
    target = _below(output, question.path)
    if os.path.lexists(target):
        raise RoostError(f"{target} exists already; remove it, or name another folder")
    (draft := temporary_sibling(target)).mkdir(parents=True)
    try:
        while entry := dialogue.hear_optional(_Entry):
            path = _below(draft, entry.path)
            if entry.is_folder:
                path.mkdir()
                continue
            with open(path, "xb") as file:
                dialogue.receive_file(file)
            path.chmod(entry.mode & 0o777)
            os.utime(path, ns=(entry.modified, entry.modified))
        draft.rename(target)
    finally:
        remove_tree(draft)
    dialogue.say(True)


def _walk(folder: Path) -> Iterator[Path]:
    """Links are followed, as in a local copy."""
    for top, folders, files in os.walk(folder, followlinks=True):
        yield from (Path(top, name) for name in (*folders, *files))


def _below(folder: Path, name: bytes) -> Path:
    path = folder / os.fsdecode(name)
    is_plain = b"\0" not in name and not {b"", b".", b".."} & set(name.split(b"/"))
    if not (is_plain and path.parent.resolve().is_relative_to(folder.resolve())):
        raise RoostError(f"refusing the path {os.fsdecode(name)!r}, which leads out of its folder")
    return path
