"""Finds and reads the action that a step uses."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.sources.actions import fetch_tree
from roost.store.files import published_folder, safe_name
from roost.worker.actions.builtins import is_built_in
from roost.worker.forge_access import job_access
from roost.worker.runtime.contexts import workflow_origin
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.tasks import absolute_reference
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.action import FILE_NAMES, Action, load_action
from roost.workflow.model import Step, flatten
from roost.workflow.pins import RELOCK
from roost.workflow.problems import raise_errors
from roost.workflow.references import LocalReference, RemoteReference, SiblingReference
from roost.workflow.source import Source

MAX_NESTING = 9


class FoundAction(Struct, frozen=True):
    """An action, with the place where its files are."""

    action: Action
    folder: Path  # on the host
    origin: RemoteReference | None


class Use(Struct, frozen=True):
    """A `uses:` step, with its action if that can be read before the job's first step."""

    step: Step
    depth: int  # how many composite actions it is inside
    found: FoundAction | None = None
    error: RoostError | None = None  # why it was not found


def walk_uses(
    steps: tuple[Step, ...],
    origin: RemoteReference | None,
    find: Callable[[RemoteReference | SiblingReference], FoundAction | None],
    depth: int = 0,
) -> Iterator[Use]:
    """Yields each `uses:` step, followed by those inside its action."""
    for step in flatten(steps):
        reference = absolute_reference(step, origin)
        if isinstance(reference, RemoteReference | SiblingReference) and not is_built_in(reference):
            try:
                found = find(reference)
            except RoostError as error:
                yield Use(step, depth, error=error)
                continue
            yield Use(step, depth, found)
            if found and depth < MAX_NESTING:
                yield from walk_uses(found.action.steps, found.origin, find, depth + 1)
        elif reference:
            yield Use(step, depth)


def fetch_uses(spec: JobSpec, secrets: JobSecrets) -> list[Use]:
    """Fetches the job's published actions into the cache, and those that they use in turn."""

    def find(reference: RemoteReference | SiblingReference) -> FoundAction | None:
        if isinstance(reference, SiblingReference):
            return None  # Its files are written out only once the job has a folder.
        tree, action = _fetch_action(reference, spec, secrets)
        return FoundAction(action, tree / reference.path, reference)

    return list(walk_uses(spec.job.steps, workflow_origin(spec), find))


def _read_action(folder: Path, shown_as: str, repository: Path, spec: JobSpec) -> Action:
    """Reads action.yml, which may be a link, but not out of its folder and its repository."""
    for name in FILE_NAMES:
        file = folder / name
        tops = (folder, repository)
        if file.is_file() and any(file.resolve().is_relative_to(top.resolve()) for top in tops):
            return _parse(Source.decode(f"{shown_as}/{name}", file.read_bytes()), spec)
    for name in ("Dockerfile", "dockerfile"):
        if (folder / name).is_file():
            return _parse(Source(shown_as, f"runs: {{using: docker, image: {name}}}"), spec)
    raise RoostError(f"{shown_as} has no action.yml")


def _parse(source: Source, spec: JobSpec) -> Action:
    action, problems = load_action(source, spec.accept_keys)
    raise_errors(problems)
    assert action
    return replace(action, steps=spec.adaptations.of_action(action.steps))


def _fetch_action(
    reference: RemoteReference, spec: JobSpec, secrets: JobSecrets
) -> tuple[Path, Action]:
    """The repository's folder in the cache, and the action in it."""
    if reference.folder:
        if not (tree := Path(reference.folder)).is_dir():
            raise RoostError(f"[actions.replace] names {tree}, which is not a folder")
        return tree, _read_action(tree / reference.path, str(tree / reference.path), tree, spec)
    if (refusal := spec.pins.refusal(reference)) and not spec.adaptations.is_replacement(reference):
        raise RoostError(f"{refusal}; {RELOCK}")
    access, called = job_access(spec, secrets), workflow_origin(spec)
    remotes = access.for_action(reference.repository)
    if access.served and called and called.repository.lower() == reference.repository.lower():
        remotes = access.for_repository(reference.repository)  # where the workflow came from
    tree = fetch_tree(spec.home, spec.pins.locked(reference), remotes, spec.run.pins)
    if not (tree / reference.path).resolve().is_relative_to(tree.resolve()):
        raise RoostError(f"{reference} points outside its repository")
    return tree, _read_action(tree / reference.path, str(reference), tree, spec)


class ActionResolver:
    """Finds the actions of a running job, wherever they are."""

    def __init__(self, job: JobContext) -> None:
        self._job = job
        self._published = cache(self._fetch)

    def find(self, reference: LocalReference | SiblingReference | RemoteReference) -> FoundAction:
        if isinstance(reference, RemoteReference):
            return self._published(reference)
        job = self._job
        if isinstance(reference, SiblingReference):
            top = self._own_repository()
            folder = job.locate(f"{job.executor.inside(top)}/{reference.path}")
        else:
            top, folder = job.locate("."), job.locate(f"./{reference.path}")
            if not folder.is_dir():
                hint = "check the path, and that actions/checkout runs before this step"
                raise RoostError(f"the workspace has no folder ./{reference.path}; {hint}")
        return FoundAction(
            _read_action(folder, os.path.normpath(reference.path), top, job.spec), folder, None
        )

    def _fetch(self, reference: RemoteReference) -> FoundAction:
        job = self._job
        tree, action = _fetch_action(reference, job.spec, job.secrets)
        # Composite actions often build in their own folder, and no container sees the user's.
        if action.using == "composite" or reference.folder:
            import shutil

            version = tree.name
            if reference.folder:  # It may be edited before the job is resumed.
                version = safe_name(f"{job.spec.run_id}{tree}")
            copy = self._own_folder(f"{reference.repository}/{version}")
            if not copy.exists():
                with published_folder(copy) as draft:
                    shutil.copytree(tree, draft, symlinks=True, dirs_exist_ok=True)
            tree = copy
        return FoundAction(action, tree / reference.path, reference)

    def _own_repository(self) -> Path:
        from roost.sources.git import git

        spec, copy = self._job.spec, self._own_folder("_self")
        if spec.snapshot and not copy.exists():
            with published_folder(copy) as draft:
                env = {"GIT_INDEX_FILE": f"{spec.folders.root}/index", "GIT_WORK_TREE": str(draft)}
                git(spec.run.source, "read-tree", "--reset", "-u", spec.snapshot.commit, env=env)
        return copy

    def _own_folder(self, name: str) -> Path:
        return self._job.locate(self._job.executor.inside(self._job.spec.folders.actions / name))
