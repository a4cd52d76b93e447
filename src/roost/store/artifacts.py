"""A run's artifacts: plain folders, one set for each of its workflows."""

import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.store.files import fresh, list_folder, safe_name
from roost.store.run_folder import RunFolder


class About(Struct, frozen=True):
    name: str
    job: str  # the key of the job that uploaded it
    attempt: str  # tells that job's retries and reruns from a second upload
    created: float


class Artifact(Struct, frozen=True):
    """An uploaded artifact."""

    folder: Path
    about: About

    @property
    def id(self) -> int:
        return zlib.crc32(self.about.name.encode())

    @property
    def root(self) -> Path:
        return self.folder / "files"

    def files(self) -> Iterator[Path]:
        return (path for path in sorted(self.root.rglob("*")) if fresh(path).is_file())


def artifact_folder(run: RunFolder, job_key: str, name: str) -> Path:
    return _workflow_folder(run, job_key) / safe_name(name.lower())


def _workflow_folder(run: RunFolder, job_key: str) -> Path:
    return run.artifacts / safe_name(job_key.partition("/")[0])


def describe_artifact(folder: Path, name: str, job_key: str, attempt: str) -> None:
    about = About(name, job_key, attempt, time.time())
    (folder / "about.json").write_bytes(msgspec.json.encode(about))


def read_artifact(folder: Path) -> Artifact | None:
    try:
        about = fresh(folder / "about.json").read_bytes()
        return Artifact(folder, msgspec.json.decode(about, type=About))
    except FileNotFoundError:
        return None


def list_artifacts(run: RunFolder, job_key: str | None = None) -> list[Artifact]:
    """A run's artifacts, oldest first. With a key, only those of that job's workflow."""
    everywhere = [run.artifacts / name for name in list_folder(run.artifacts)]
    parents = everywhere if job_key is None else [_workflow_folder(run, job_key)]
    found = (read_artifact(parent / name) for parent in parents for name in list_folder(parent))
    return sorted(filter(None, found), key=lambda artifact: artifact.about.created)
