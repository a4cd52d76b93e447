"""The artifacts that a job reaches, through the built-in actions and through the service alike."""

import re
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.store.artifact_zips import Digest
from roost.store.artifacts import (
    FILES,
    About,
    Artifact,
    artifact_folder,
    describe_artifact,
    list_artifacts,
    read_artifact,
)
from roost.store.files import published_folder
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder
from roost.store.workflow_runs import find_workflow_run
from roost.worker.forge_access import is_served
from roost.worker.output.masking import Masker
from roost.worker.runtime.job_context import JobContext
from roost.worker.spec import JobSpec

_FORBIDDEN_IN_NAME = re.compile(r'[":<>|*?\r\n\\/\0]')
_FORBIDDEN_IN_PATH = re.compile(r'[":<>|*?\r\n\0]')


class NameTakenError(RoostError):
    def __init__(self, name: str) -> None:
        hint = "give each upload its own name, or set overwrite: true"
        super().__init__(f'this run has an artifact "{name}" already; {hint}')


def check_name(name: str) -> None:
    if not name:
        raise RoostError("the artifact's name is empty")
    if forbidden := _FORBIDDEN_IN_NAME.search(name):
        raise RoostError(f'the artifact name "{name}" may not have {forbidden[0]!r} in it')


def subfolder(name: str) -> str:
    """The folder for one of several artifacts. A fork may have chosen the name."""
    return "__" if name == ".." else name


def check_paths(paths: Iterable[str]) -> None:
    for path in paths:
        if forbidden := _FORBIDDEN_IN_PATH.search(path):
            raise RoostError(f'GitHub refuses to upload "{path}", for its {forbidden[0]!r}')


class ReadableArtifacts(Struct, frozen=True):
    """The artifacts of one workflow of one run. Secrets in their names are stored in disguise."""

    job: JobContext
    masker: Masker
    run: RunFolder
    key: str

    def folder(self, name: str) -> Path:
        return artifact_folder(self.run, self.key, self.masker.disguise(name))

    def name_of(self, artifact: Artifact) -> str:
        return self.masker.reveal(artifact.about.name)

    def all(self) -> list[Artifact]:
        """Oldest first."""
        stored = list_artifacts(self.run, self.key)
        self.job.artifact_folders.update({str(found.id): found.folder for found in stored})
        return stored

    def named(self, name: str) -> Artifact | None:
        # The second look finds one whose uploader knew other secrets than this job does.
        return read_artifact(self.folder(name)) or next(
            (found for found in self.all() if self.name_of(found).lower() == name.lower()), None
        )

    def with_ids(self, ids: Set[int]) -> list[Artifact]:
        """Oldest first. The others are read only if the job has yet to see one of these."""
        parent = self.folder("any").parent
        folders = filter(None, (self.job.artifact_folders.get(str(id)) for id in ids))
        seen = filter(None, (read_artifact(f) for f in folders if f.parent == parent))
        stored = sorted(seen, key=lambda artifact: artifact.about.created)
        if ids == {artifact.id for artifact in stored}:
            return stored
        return [artifact for artifact in self.all() if artifact.id in ids]


class OwnArtifacts(ReadableArtifacts, frozen=True):
    """Those of the job's own workflow and run, which alone it may change."""

    @classmethod
    def of(cls, job: JobContext, masker: Masker) -> "OwnArtifacts":
        return cls(job, masker, job.spec.run, job.spec.key)

    def check_free(self, name: str) -> None:
        if (earlier := read_artifact(self.folder(name))) and not self._is_retried(earlier):
            raise NameTakenError(name)

    def add(
        self,
        name: str,
        fill: Callable[[Path], Digest],
        is_raw: bool = False,
        overwrite: bool = False,
    ) -> Artifact:
        """Stores the folder that `fill` fills. An earlier one goes only once that has worked."""
        check_name(name)
        if not overwrite:
            self.check_free(name)
        spec, folder = self.job.spec, self.folder(name)
        with published_folder(folder) as draft:
            (draft / FILES).mkdir()
            digest, now = fill(draft), time.time_ns()
            about = About(
                name=self.masker.disguise(name),
                job=spec.key,
                attempt=spec.marker,
                created=now / 1e9,
                id=now // 1000 % 10**15,  # Clients take the highest id for the newest.
                digest=digest.sha256,
                size=digest.size,
                is_raw=is_raw,
            )
            describe_artifact(draft, about)
            if (earlier := read_artifact(folder)) and (overwrite or self._is_retried(earlier)):
                earlier.delete()
        if read_artifact(folder) != (stored := Artifact(folder, about)):
            raise NameTakenError(name)
        self.job.artifact_folders[str(stored.id)] = folder
        return stored

    def extensible(self, name: str) -> Artifact:
        """An artifact to copy files into, as several uploads of one name did before version 4."""
        folder = self.folder(name)
        if not (earlier := read_artifact(folder)) or earlier.about.digest:
            with suppress(NameTakenError):  # Another job may have got there first.
                return self.add(name, lambda _: Digest())
        if (shared := read_artifact(folder)) and not shared.about.digest:
            return shared
        raise NameTakenError(name)

    def _is_retried(self, earlier: Artifact) -> bool:
        spec = self.job.spec
        return earlier.about.job == spec.key and earlier.about.attempt != spec.marker


def artifacts_of_run(job: JobContext, masker: Masker, run_id: int) -> ReadableArtifacts:
    """Those of the run with this `github.run_id`. One that is closed to the job seems missing."""
    spec = job.spec
    if str(run_id) == spec.github("run_id"):
        return OwnArtifacts.of(job, masker)
    found = find_workflow_run(spec.home, run_id)
    if found and may_read(spec, found.record):
        return ReadableArtifacts(job, masker, found.folder, found.key)
    if not spec.trusted:
        hint = "a fork's job reads only the runs of its own pull request"
    else:
        hint = "it may have been pruned, and Roost cannot download from GitHub's own runs"
    raise RoostError(f"{spec.github('repository')} has no run {run_id} here; {hint}")


def may_read(spec: JobSpec, other: RunRecord) -> bool:
    """Whether a job may download another run's artifacts. No token decides this: none is sent."""
    event = other.event
    if event.repository.lower() != spec.github("repository").lower():
        return False
    # A run of someone's working tree never was on the forge.
    is_of_this_forge = other.is_of_a_forge and event.server_url == spec.github("server_url")
    if is_served(spec) and not is_of_this_forge:
        return False
    if spec.trusted:
        return True
    number = spec.github("event", "pull_request", "number")
    is_same_request = bool(number) and number == event.read("pull_request", "number")
    return is_same_request and not other.options.trusted
