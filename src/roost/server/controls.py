"""Cancel, rerun and dispatch. A server with threads must not fork, so it runs `roost` for those."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.ci.service import Dispatchable, DispatchInput, Service
from roost.errors import RoostError
from roost.executors.host.shims import roost_command
from roost.sources.repository import WORKFLOWS
from roost.store.files import list_folder
from roost.store.view import RunView
from roost.workflow.loader import load_workflow
from roost.workflow.source import Source
from roost.workflow.yaml_reader import MAX_CHARACTERS

_COMMAND_SECONDS = 300
_LONGEST_INPUTS = 65535  # as on GitHub


class _Started(Struct):
    id: str


class Controls:
    """An empty repository name stands for the folder that the server was started in."""

    def __init__(self, service: Service, folder: Path) -> None:
        self._service = service
        self.folder = folder

    def cancel(self, run: RunView, force: bool) -> None:
        if run.status == "interrupted":
            _roost("cancel", run.record.id, "--no-wait", *["--force"] * force)
        elif run.conclusion:
            raise RoostError("the run has ended already")
        else:
            run.folder.ask_to_cancel("the run was cancelled from the dashboard", force)

    def rerun(self, run: RunView, failed_only: bool) -> str:
        if not run.conclusion:
            raise RoostError("the run has not ended; cancel it first")
        return self._service.rerun(run.record.id, failed_only) or _start(
            "rerun", run.record.id, *["--failed"] * failed_only
        )

    def workflows(self) -> list[Dispatchable]:
        return [*self._service.dispatchable(), *_dispatchable_in(self.folder)]

    def dispatch(self, repository: str, path: str, ref: str, inputs: Mapping[str, str]) -> str:
        if sum(len(f"{name}={text}".encode()) for name, text in inputs.items()) > _LONGEST_INPUTS:
            raise RoostError(f"the inputs are longer than {_LONGEST_INPUTS} bytes")
        if repository:
            return self._service.dispatch(repository, path, ref, inputs)
        if path not in (workflow.path for workflow in _dispatchable_in(self.folder)):
            raise RoostError(f'{self.folder.name} has no workflow "{path}" for workflow_dispatch')
        if ref:
            raise RoostError("a local workflow runs on the working tree, so it takes no ref")
        if any("=" in name or "\0" in name + text for name, text in inputs.items()):
            raise RoostError('an input cannot hold a NUL, nor its name a "="')
        given = [f"--input={name}={text}" for name, text in inputs.items()]
        return _start("run", path, "-C", str(self.folder), "--event=workflow_dispatch", *given)


def _dispatchable_in(folder: Path) -> Iterator[Dispatchable]:
    for name in list_folder(folder / WORKFLOWS):
        path, workflow = f"{WORKFLOWS}/{name}", None
        if name.endswith((".yml", ".yaml")):
            with suppress(OSError), open(folder / path, "rb") as file:
                workflow, _ = load_workflow(Source.decode(path, file.read(4 * MAX_CHARACTERS + 4)))
        if workflow and (trigger := workflow.triggers.get("workflow_dispatch")):
            inputs = tuple(map(DispatchInput.of, trigger.inputs))
            yield Dispatchable("", path, workflow.name, "", inputs)


def _start(*arguments: str) -> str:
    return msgspec.json.decode(_roost(*arguments, "--detach", "--json"), type=_Started).id


def _roost(*arguments: str) -> bytes:
    try:
        done = subprocess.run(
            [*roost_command("roost"), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            start_new_session=True,  # It must not ask for a secret on the server's terminal.
        )
    except subprocess.TimeoutExpired:
        raise RoostError(f"roost {arguments[0]} took more than {_COMMAND_SECONDS} s") from None
    if done.returncode and not done.stdout:
        said = done.stderr.decode(errors="replace").strip().removeprefix("roost: ")
        raise RoostError(said or f"roost {arguments[0]} ended with code {done.returncode}")
    return done.stdout
