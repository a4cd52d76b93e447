"""Starts workflows by hand: those of the forges, and those of the server's own folder."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from roost.ci.service import Service
from roost.config import load_config
from roost.errors import RoostError
from roost.expressions.values import Object
from roost.forges.base import UnavailableError
from roost.runs.request import RunRequest, WorkingTree
from roost.runs.spawn import start_detached
from roost.server.controls import as_refusal
from roost.server.principals import LOCAL
from roost.server.readers.workflows import Workflows
from roost.sources.events.request import EventRequest
from roost.store.home import Home
from roost.store.record import RunOptions

_LONGEST_INPUTS = 65535  # as on GitHub


class Dispatcher:
    """Lists and starts them. As on the command line, each local run reads roost.toml afresh."""

    def __init__(self, home: Home, service: Service, folder: Path) -> None:
        self._home = home
        self._service = service
        self._served = {repo.name: repo for repo in service.repositories}
        self.folder = folder
        self.repositories = [*self._served, LOCAL]

    def workflows(self, repository: str, ref: str = "") -> Workflows:
        if repository:
            return Workflows.at_ref(self._served[repository], ref)
        if ref:
            raise RoostError("a local workflow runs on the working tree, so it takes no ref")
        return Workflows.in_folder(self.folder, load_config().workflows.accept_keys)

    def fetch(self, repository: str) -> None:
        """Catch up with the forge, as a dispatch would. If it is down, the last fetch will do."""
        if repo := self._served.get(repository):
            repo.mirror.create()
            with suppress(UnavailableError):
                repo.mirror.refresh(time.time())

    def refs(self, repository: str) -> list[str]:
        """Branches and tags by name. A branch hides a tag of its name, which keeps its full one."""
        repo = self._served.get(repository)
        refs = repo.mirror.refs() if repo and repo.mirror.git_dir.is_dir() else {}
        names: dict[str, None] = {}
        for ref in refs:
            name = ref.split("/", 2)[2]
            names[ref if name in names else name] = None
        return list(names)

    def dispatch(
        self, repository: str, path: str, ref: str, inputs: Mapping[str, str], actor: str
    ) -> str:
        """Start a workflow by hand. No repository stands for the server's own folder."""
        if sum(len(f"{name}={text}".encode()) for name, text in inputs.items()) > _LONGEST_INPUTS:
            raise RoostError(f"the inputs are longer than {_LONGEST_INPUTS} bytes")
        if repository:
            return self._service.dispatch(repository, path, ref, inputs, actor)
        self.workflows(LOCAL, ref).find(path)
        if any("\0" in text for text in inputs.values()):
            raise RoostError("an input cannot hold a NUL")
        sender: Object = {"sender": {"login": actor}} if actor else {}
        config, event = load_config(), EventRequest("workflow_dispatch", overrides=sender)
        options = RunOptions(vars=config.vars)
        tree = WorkingTree(str(self.folder), (path,), event, dict(inputs), options)
        with as_refusal():
            return start_detached(self._home, config, RunRequest(tree))
