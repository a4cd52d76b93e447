"""The files of an artifact that may be handed out, and all of them as a zip."""

import io
import os
import zipfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from roost.server.readers import BLOCK_BYTES
from roost.store.artifacts import Artifact, list_artifacts
from roost.store.files import fresh
from roost.store.run_folder import RunFolder

_SORTED_AT_ONCE = 100


class ArtifactFile(Struct, frozen=True):
    path: str
    size: int


class ArtifactListing(Struct, frozen=True):
    id: str
    name: str
    job: str
    created: float
    size: int
    files: list[ArtifactFile]


def _id_of(artifact: Artifact) -> str:
    """An artifact's id. Its name will not do: two workflows of one run may use the same."""
    return f"{artifact.folder.parent.name}:{artifact.folder.name}"


def find_artifact(run: RunFolder, artifact_id: str) -> Artifact | None:
    return next((found for found in list_artifacts(run) if _id_of(found) == artifact_id), None)


def artifacts_of(run: RunFolder) -> list[ArtifactListing]:
    return [_listing(artifact) for artifact in list_artifacts(run)]


def _listing(artifact: Artifact) -> ArtifactListing:
    files = [ArtifactFile(name, path.stat().st_size) for name, path in _files(artifact)]
    files.sort(key=lambda file: file.path.split("/"))
    about, size = artifact.about, sum(file.size for file in files)
    return ArtifactListing(_id_of(artifact), about.name, about.job, about.created, size, files)


def file_in(artifact: Artifact, name: str) -> Path | None:
    """The path of a plain file inside the artifact. None if links or `..` lead outside."""
    root = artifact.folder.resolve() / artifact.root.name
    try:
        path = (root / name).resolve()
        return path if path.is_relative_to(root) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):  # too long, a NUL, a loop of links
        return None


def _files(artifact: Artifact) -> Iterator[tuple[str, Path]]:
    for listed in _walk(artifact.root):
        name = str(listed.relative_to(artifact.root))
        if path := file_in(artifact, name):
            yield os.fsencode(name).decode(errors="replace"), path


def _walk(folder: Path) -> Iterator[Path]:
    """All that is not a folder. Few names are held at a time, since a download may stall."""
    with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        kinds = ((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
        while batch := sorted(islice(kinds, _SORTED_AT_ONCE)):
            for name, is_folder in batch:
                yield from _walk(folder / name) if is_folder else [folder / name]


class _ZipBuffer(io.RawIOBase):
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._parts.append(bytes(content))
        return len(content)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def as_zip(artifact: Artifact) -> Generator[bytes, None, None]:
    """Stream the artifact as a zip, uncompressed: checkpoints are large, and hardly shrink."""
    buffer = _ZipBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in _files(artifact):
            # On Windows, a backslash in a name would be a way out of the folder.
            stored_name = name.replace("\\", "_")
            entry = zipfile.ZipInfo.from_file(fresh(path), stored_name, strict_timestamps=False)
            with open(path, "rb", buffering=0) as source, archive.open(entry, "w") as target:
                while target.write(source.read(BLOCK_BYTES)):
                    yield buffer.take()
            yield buffer.take()
    yield buffer.take()
