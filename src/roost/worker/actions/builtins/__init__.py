"""Actions that need GitHub's own services, and so are Roost's own here."""

import re
from collections.abc import Callable
from importlib import import_module

from roost.errors import RoostError
from roost.worker.runtime.step_process import StepProcess
from roost.workflow.references import Reference, RemoteReference

PostStep = Callable[[StepProcess], None]
# Each function takes a StepProcess and Inputs, and may return a step for the end of the job.
_FUNCTIONS = {
    "actions/cache": "cache.restore_and_save",
    "actions/cache/restore": "cache.restore",
    "actions/cache/save": "cache.save",
    "actions/checkout": "checkout.checkout",
    "actions/download-artifact": "artifacts.download",
    "actions/upload-artifact": "artifacts.upload",
    "actions/upload-artifact/merge": "artifacts.merge",
    "styfle/cancel-workflow-action": "cancel_workflow.cancel_older_runs",
}


class Inputs:
    """A built-in action's `with`, and the version that the step asks for."""

    def __init__(self, given: dict[str, str], ref: str) -> None:
        self._given = {name.lower(): value.strip() for name, value in given.items()}
        numbers = re.match(r"v?([0-9]{1,2})(?:\.([0-9]{1,2}))?(?![0-9a-f])", ref)
        # Major and minor. A commit or branch counts as the newest, and `v4` as the newest of 4.
        self.version = (int(numbers[1]), int(numbers[2] or 99)) if numbers else (99, 99)

    def text(self, name: str, default: str = "") -> str:
        return self._given.get(name) or default

    def required(self, name: str) -> str:
        if not self.text(name):
            raise RoostError(f'this action needs the input "{name}"')
        return self.text(name)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.text(name, str(default)).lower() == "true"

    def lines(self, name: str) -> list[str]:
        return [line for line in map(str.strip, self.text(name).splitlines()) if line]


def _name(reference: RemoteReference) -> str:
    return f"{reference.repository}/{reference.path}".lower().rstrip("/")


def is_built_in(reference: Reference) -> bool:
    return isinstance(reference, RemoteReference) and _name(reference) in _FUNCTIONS


def run(reference: RemoteReference, process: StepProcess, given: dict[str, str]) -> PostStep | None:
    module, function = _FUNCTIONS[_name(reference)].split(".")
    action = getattr(import_module(f"{__name__}.{module}"), function)
    post: PostStep | None = action(process, Inputs(given, reference.ref))
    return post
