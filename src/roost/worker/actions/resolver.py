"""Finds and reads the action that a step uses."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.sources.actions import fetch_tree
from roost.store.files import published_folder
from roost.worker.actions.builtins import is_built_in
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.tasks import absolute_reference
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.action import FILE_NAMES, Action, load_action
from roost.workflow.model import Step, flatten
from roost.workflow.problems import raise_errors
from roost.workflow.references import (
    LocalReference,
    RemoteReference,
    SiblingReference,
)
from roost.workflow.source import Source

MAX_NESTING = 9


class FoundAction(Struct, frozen=True):
    action: Action
    folder: Path  # on the host
    origin: RemoteReference | None


def read_action(folder: Path, shown_as: str, repository: Path) -> Action:
    """The file may be a link, but not to a place outside its folder and its repository."""
    for name in FILE_NAMES:
        file = folder / name
        tops = (folder, repository)
        if file.is_file() and any(file.resolve().is_relative_to(top.resolve()) for top in tops):
            return _parse(Source.decode(f"{shown_as}/{name}", file.read_bytes()))
    for name in ("Dockerfile", "dockerfile"):
        if (folder / name).is_file():
            return _parse(Source(shown_as, f"runs: {{using: docker, image: {name}}}"))
    raise RoostError(f"{shown_as} has no action.yml")


def _parse(source: Source) -> Action:
    action, problems = load_action(source)
    raise_errors(problems)
    assert action
    return action


def fetch_action(
    reference: RemoteReference, spec: JobSpec, private: JobSecrets
) -> tuple[Path, Action]:
    """The repository's folder in the cache, and the action in it."""
    own_server = private.actions_url == spec.github("server_url")
    token = private.secrets.get("GITHUB_TOKEN", "") if own_server else ""
    tree = fetch_tree(spec.home, reference, private.actions_url, spec.run.pins, token)
    if not (tree / reference.path).resolve().is_relative_to(tree.resolve()):
        raise RoostError(f"{reference} points outside its repository")
    return tree, read_action(tree / reference.path, str(reference), tree)


def prefetch(
    steps: Iterable[Step],
    origin: RemoteReference | None,
    spec: JobSpec,
    private: JobSecrets,
    depth: int = 0,
) -> list[Action]:
    """Fetches all that the steps use, for a node without the network. Failures are left to it."""
    found = []
    for step in flatten(tuple(steps)) if depth <= MAX_NESTING else ():
        reference = absolute_reference(step, origin)
        if isinstance(reference, RemoteReference) and not is_built_in(reference):
            try:
                _, action = fetch_action(reference, spec, private)
            except RoostError:
                continue
            found += [action, *prefetch(action.steps, reference, spec, private, depth + 1)]
    return found


class ActionResolver:
    def __init__(self, site: JobContext) -> None:
        self._site = site
        self._remote: dict[RemoteReference, FoundAction] = {}

    def find(self, reference: LocalReference | SiblingReference | RemoteReference) -> FoundAction:
        if isinstance(reference, RemoteReference):
            if reference not in self._remote:
                self._remote[reference] = self._fetch(reference)
            return self._remote[reference]
        site = self._site
        if isinstance(reference, SiblingReference):
            top = self._own_repository()
            folder = site.locate(f"{site.executor.inside(top)}/{reference.path}")
        else:
            top, folder = site.locate("."), site.locate(f"./{reference.path}")
            if not folder.is_dir():
                hint = "check the path, and that actions/checkout runs before this step"
                raise RoostError(f"the workspace has no folder ./{reference.path}; {hint}")
        return FoundAction(read_action(folder, os.path.normpath(reference.path), top), folder, None)

    def _fetch(self, reference: RemoteReference) -> FoundAction:
        site = self._site
        tree, action = fetch_action(reference, site.spec, site.private)
        if action.using == "composite":  # These often install or build in their own folder.
            import shutil

            copy = self._own_folder(f"{reference.repository}/{tree.name}")
            if not copy.exists():
                with published_folder(copy) as draft:
                    shutil.copytree(tree, draft, symlinks=True, dirs_exist_ok=True)
            tree = copy
        return FoundAction(action, tree / reference.path, reference)

    def _own_repository(self) -> Path:
        from roost.sources.git import git

        spec, copy = self._site.spec, self._own_folder("_self")
        if spec.snapshot and not copy.exists():
            with published_folder(copy) as draft:
                env = {
                    "GIT_INDEX_FILE": f"{self._site.folders.root}/index",
                    "GIT_WORK_TREE": str(draft),
                }
                git(spec.run.source, "read-tree", "--reset", "-u", spec.snapshot.commit, env=env)
        return copy

    def _own_folder(self, name: str) -> Path:
        return self._site.locate(self._site.executor.inside(self._site.folders.actions / name))
