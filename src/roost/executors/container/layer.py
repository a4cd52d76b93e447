"""Keeps what steps have changed in an engine's container, as a tar in the job's folder.

An image made by `commit` would be on one node only, and would outlive the folder.
"""

import os
import re
import subprocess
import tarfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from roost.errors import RoostError
from roost.executors.container.client import Launch, last_line
from roost.executors.container.engine import Engine

_CHANGED, _DELETED = "layer.tar", "layer.deleted"
_OF_THE_ENGINE = """/dev /proc /sys /.dockerenv /run/.containerenv /run/secrets /etc/hostname
    /etc/hosts /etc/mtab /etc/resolv.conf"""
# Podman's `cp` may stop reading at the end of a tar's last file, and then take that for an error.
_ONLY_PADDING = re.compile(rb"1 error occurred:\s*\* io: read/write on closed pipe")
_DELETE = 'while IFS= read -r path; do rm -rf "$path" || exit; done'


def save_layer(engine: Engine, name: str, mounted: Collection[str], folder: Path) -> None:
    """Stores the running container's own files, which are those outside the `mounted` paths."""
    drop_layer(folder)
    foreign = set(map(PurePosixPath, (*mounted, *_OF_THE_ENGINE.split())))
    changed, deleted = list[str](), list[str]()
    for line in os.fsdecode(_pipe(engine.command("diff", name))).split("\n"):
        kind, _, text = line.partition(" ")
        if (path := PurePosixPath(text)).name and foreign.isdisjoint((path, *path.parents)):
            (deleted if kind == "D" else changed).append(text)
    (folder / _DELETED).write_bytes(_lines(deleted))
    draft, tar = folder / "layer.draft", ("tar", "-cf", "-", "--no-recursion", "-T", "-")
    with open(draft, "wb") as file:
        try:
            _pipe(_as_root(engine, name, *tar), _lines(changed), file.fileno())
        except RoostError:  # The image has no tar, or a file changed as it was read.
            _pick_from_export(engine, name, set(changed), draft)
    draft.rename(folder / _CHANGED)


def restore_layer(engine: Engine, name: str, folder: Path) -> bool:
    """Gives a new, running container the stored files. False if there are none."""
    if not (folder / _CHANGED).exists():
        return False
    if deleted := (folder / _DELETED).read_bytes():
        _pipe(_as_root(engine, name, "sh", "-c", _DELETE), deleted)
    with open(folder / _CHANGED, "rb", buffering=0) as file:
        try:
            _pipe(_as_root(engine, name, "tar", "-xpf", "-", "-C", "/"), file.fileno())
        except RoostError:  # The image has no tar.
            file.seek(0)
            _pipe(engine.command("cp", *engine.keeping_owners, "-", f"{name}:/"), file.fileno())
    return True


def drop_layer(folder: Path) -> None:
    (folder / _CHANGED).unlink(missing_ok=True)


def _pick_from_export(engine: Engine, name: str, paths: set[str], file: Path) -> None:
    """The slow way, which reads the whole image."""
    process = engine.command("export", name).start(subprocess.PIPE, errors=subprocess.DEVNULL)
    try:
        with (
            process,
            tarfile.open(fileobj=process.stdout, mode="r|") as whole,
            tarfile.open(file, "w") as part,
        ):
            for member in (m for m in whole if os.path.normpath(f"/{m.name}") in paths):
                part.addfile(member, whole.extractfile(member) if member.isreg() else None)
    except tarfile.TarError as error:
        raise RoostError(f"{engine.name} export: {error}") from None


def _as_root(engine: Engine, name: str, *argv: str) -> Launch:
    return engine.command("exec", "--interactive", "--user=0", name, *argv)


def _lines(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\n" for path in paths))


def _pipe(command: Launch, given: bytes | int = b"", output: int = subprocess.PIPE) -> bytes:
    """Runs the command on these bytes or this descriptor, for as long as it takes."""
    stdin = given if isinstance(given, int) else subprocess.PIPE
    process = command.start(output, stdin, subprocess.PIPE)
    printed, errors = process.communicate(None if isinstance(given, int) else given)
    if process.returncode and not _ONLY_PADDING.search(errors):
        raise RoostError(last_line(errors) or f"exit code {process.returncode}")
    return printed
