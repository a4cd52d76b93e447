"""The checkpoints of one training, as folders that appear whole or not at all.

    ROOST_CHECKPOINT_DIR/training-NAME-1/000007-step-1200/

NAME tells a job's commands apart, and the number after it counts the trainings in one program.
"""

from __future__ import annotations

import os
import pickle
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_NAME = re.compile(r"(\.draft-)?(\d+)-step-\d+(-link)?")
_NOTES = "roost.pickle"
_KEPT = 2


class Link(NamedTuple):
    """A checkpoint that the program wrote elsewhere, and how to tell that it is still the same."""

    path: str
    witness: str  # the file of it that is written last
    stamp: tuple[int, int] | None


class Checkpoint(NamedTuple):
    """A saved step, with what the library does not save itself."""

    step: int
    notes: list[dict[str, Any]]  # one for each rank
    link: Link | None = None
    is_final: bool = False


def stamp(file: str) -> tuple[int, int] | None:
    """The file's size and time. Opening it makes a shared file system look again."""
    with suppress(OSError), open(file, "rb") as opened:
        status = os.fstat(opened.fileno())
        return status.st_size, int(status.st_mtime)
    return None


class Checkpoints:
    """One training's folder. Every rank reads it, and rank 0 alone changes its entries."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def newest(self) -> tuple[Path, Checkpoint] | None:
        """The newest that is whole. A link counts while its target is unchanged."""
        for entry in self._entries():
            if not entry.name.startswith("."):
                found: Checkpoint = Checkpoint(*pickle.loads((entry / _NOTES).read_bytes()))
                if not found.link or stamp(found.link.witness) == found.link.stamp:
                    return entry, found
        return None

    def new_draft(self, step: int, is_link: bool = False) -> Path:
        """Make a folder to save into. No name is used twice, since nodes cache what they saw."""
        entries = self._entries()
        serial = _serial(entries[0]) + 1 if entries else 1
        draft = self._folder / f".draft-{serial:06}-step-{step}{'-link' * is_link}"
        draft.mkdir(parents=True)
        _remove([entry for entry in entries if entry.name.startswith(".")])
        return draft

    def publish(self, draft: Path, checkpoint: Checkpoint) -> None:
        """Make the draft the newest checkpoint, and remove those that it makes needless."""
        (draft / _NOTES).write_bytes(pickle.dumps(tuple(checkpoint)))
        draft.rename(draft.with_name(draft.name.removeprefix(".draft-")))
        entries = self._entries()
        whole = [entry for entry in entries if not entry.name.endswith("-link")]
        kept = [entries[0], *whole[: 1 if checkpoint.is_final else _KEPT]]
        _remove([entry for entry in entries if entry not in kept])

    def _entries(self) -> list[Path]:
        """Checkpoints and drafts, newest first."""
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        entries = (self._folder / name for name in names if _NAME.fullmatch(name))
        return sorted(entries, key=_serial, reverse=True)


def _serial(entry: Path) -> int:
    return int(entry.name.removeprefix(".draft-").partition("-")[0])


def _remove(entries: list[Path]) -> None:
    """Each becomes a draft first, so that a kill leaves nothing that looks whole."""
    for entry in entries:
        draft = entry.with_name(".draft-" + entry.name.removeprefix(".draft-"))
        shutil.rmtree(entry.rename(draft), ignore_errors=True)
