"""Starts workflows by hand: those of the forges, and those of the server's own folder."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from roost.ci.service import Dispatchable, DispatchInput, Service
from roost.config import load_config
from roost.errors import RoostError
from roost.expressions.values import Object
from roost.runs.request import RunRequest, WorkingTree
from roost.runs.spawn import start_detached
from roost.runs.workflow_files import read_workflow, workflow_paths
from roost.server.controls import as_refusal
from roost.sources.events.request import EventRequest
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.workflow.loader import load_workflow

_LONGEST_INPUTS = 65535  # as on GitHub


class Dispatcher:
    """Lists and starts them. As on the command line, each local run reads roost.toml afresh."""

    def __init__(self, home: Home, service: Service, folder: Path) -> None:
        self._home = home
        self._service = service
        self.folder = folder

    def workflows(self) -> list[Dispatchable]:
        return [*self._service.dispatchable(), *_dispatchable_in(self.folder)]

    def dispatch(
        self, repository: str, path: str, ref: str, inputs: Mapping[str, str], actor: str
    ) -> str:
        """Start a workflow by hand. No repository stands for the server's own folder."""
        if sum(len(f"{name}={text}".encode()) for name, text in inputs.items()) > _LONGEST_INPUTS:
            raise RoostError(f"the inputs are longer than {_LONGEST_INPUTS} bytes")
        if repository:
            return self._service.dispatch(repository, path, ref, inputs, actor)
        if path not in (workflow.path for workflow in _dispatchable_in(self.folder)):
            raise RoostError(f'{self.folder.name} has no workflow "{path}" for workflow_dispatch')
        if ref:
            raise RoostError("a local workflow runs on the working tree, so it takes no ref")
        if any("\0" in text for text in inputs.values()):
            raise RoostError("an input cannot hold a NUL")
        sender: Object = {"sender": {"login": actor}} if actor else {}
        config, event = load_config(), EventRequest("workflow_dispatch", overrides=sender)
        options = RunOptions(vars=config.vars)
        tree = WorkingTree(str(self.folder), (path,), event, dict(inputs), options)
        with as_refusal():
            return start_detached(self._home, config, RunRequest(tree))


def _dispatchable_in(folder: Path) -> Iterator[Dispatchable]:
    for path in workflow_paths(folder):
        with suppress(RoostError):
            workflow, _ = load_workflow(read_workflow(folder, path))
            if workflow and (trigger := workflow.triggers.get("workflow_dispatch")):
                inputs = tuple(DispatchInput.of(p, workflow.source) for p in trigger.inputs)
                yield Dispatchable("", path, workflow.name, "", inputs)
