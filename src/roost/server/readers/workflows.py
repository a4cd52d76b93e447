"""The workflows that can be started by hand, at one ref of a repository or in a working tree."""

from collections.abc import Container, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import of_ref
from roost.coordinator.loading import Parsed, Reader, link, parse
from roost.errors import RoostError, suggest
from roost.planning.inputs import written_default
from roost.runs.workflow_files import read_workflow, workflow_paths
from roost.server.principals import LOCAL
from roost.workflow.calls import UnreachableError
from roost.workflow.model import Parameter
from roost.workflow.nodes import START
from roost.workflow.problems import InvalidFileError, Problem
from roost.workflow.references import RemoteReference, parse_reference
from roost.workflow.source import Source

_EVENT = "workflow_dispatch"


class DispatchInput(Struct, frozen=True):
    name: str
    type: str  # string, boolean, number, choice or environment
    required: bool
    default: str
    options: tuple[str, ...]
    description: str

    @classmethod
    def of(cls, parameter: Parameter, source: Source) -> "DispatchInput":
        return cls(
            name=parameter.name,
            type=parameter.type,
            required=parameter.required,
            default=written_default(parameter, source),
            options=tuple(option.text for option in parameter.options),
            description=parameter.description,
        )


class Dispatchable(Struct, frozen=True):
    """A workflow that can be started by hand."""

    repository: str
    path: str
    name: str
    default_ref: str  # the default branch's name
    inputs: tuple[DispatchInput, ...]


class Workflows(Struct, frozen=True):
    """The workflow files of one commit, or of a working tree."""

    repository: str
    place: str  # what messages call the commit or the tree
    default_ref: str
    files: Sequence[Parsed]
    read: Reader
    accept_keys: Container[str]

    @classmethod
    def in_folder(cls, folder: Path, accept_keys: Container[str]) -> "Workflows":
        read, files = partial(read_workflow, folder), []
        for path in workflow_paths(folder):
            try:
                files.append(parse(read(path), accept_keys))
            except RoostError as error:
                source = Source(path, "")
                files.append(Parsed(source, None, [Problem(source, START, "file", str(error))]))
        return cls(LOCAL, folder.name, "", files, read, accept_keys)

    @classmethod
    def at_ref(cls, repo: ServedRepository, ref: str) -> "Workflows":
        """As of the last fetch. No ref means the default branch, which an empty mirror lacks."""
        mirror = repo.mirror
        sha = of_ref(mirror, ref).sha if ref else mirror.commit("HEAD")
        default = mirror.default_branch if sha else ""
        files, read = mirror.workflows(sha) if sha else (), partial(mirror.read, sha or "HEAD")
        place = f"{repo.name} at {ref or default}" if sha else repo.name
        return cls(repo.name, place, default, files, read, repo.config.workflows.accept_keys)

    def dispatchable(self) -> list[Dispatchable]:
        found = []
        for file in self.files:
            workflow = None if file.errors else file.workflow
            if workflow and (trigger := workflow.triggers.get(_EVENT)):
                inputs = tuple(DispatchInput.of(p, workflow.source) for p in trigger.inputs)
                name, ref = workflow.name, self.default_ref
                found.append(Dispatchable(self.repository, file.path, name, ref, inputs))
        return found

    def broken(self) -> list[str]:
        """The paths of those that have errors, and seem meant to be started by hand."""
        return [file.path for file in self.files if file.errors and _EVENT in file.source.text]

    def find(self, path: str) -> Dispatchable:
        """That workflow, or an error that says why it cannot be started."""
        files, found = {file.path: file for file in self.files}, self.dispatchable()
        if not (file := files.get(path)):
            hint = suggest(path, (each.path for each in found)) or f"none there runs on {_EVENT}"
            raise RoostError(f'{self.place} has no workflow "{path}"; {hint}')
        if file.errors or not file.workflow:
            raise InvalidFileError(file.errors)
        if _EVENT not in (triggers := file.workflow.triggers):
            span = next((trigger.span for trigger in triggers.values()), START)
            message, hint = f"it does not run on {_EVENT}", f'add {_EVENT} to its "on"'
            raise InvalidFileError([Problem(file.source, span, "event", message, hint)])
        link([file.workflow], self._read_own, self.accept_keys)
        return next(each for each in found if each.path == path)

    def _read_own(self, path: str) -> Source:
        if isinstance(parse_reference(path), RemoteReference):
            raise UnreachableError("another repository is fetched only for a run")
        return self.read(path)
