"""Actions that need GitHub's own services, and so are Roost's own here."""

from collections.abc import Callable
from importlib import import_module

from roost.errors import RoostError
from roost.worker.actions.builtins import versions
from roost.worker.runtime.step_process import StepProcess
from roost.workflow.references import Reference, RemoteReference
from roost.workflow.source import Source

# Each function takes a StepProcess and Inputs.
_FUNCTIONS = {
    "actions/cache": "cache.restore_and_save",
    "actions/cache/restore": "cache.restore",
    "actions/cache/save": "cache.save",
    "actions/checkout": "checkout.checkout",
    "actions/download-artifact": "download_artifact.download",
    "actions/upload-artifact": "upload_artifact.upload",
    "actions/upload-artifact/merge": "upload_artifact.merge",
    "styfle/cancel-workflow-action": "cancel_workflow.cancel_older_runs",
}
# These run at the end of a job that succeeds, even if their own step failed.
_POSTS = {"actions/cache": "cache.save_unless_hit"}


class Inputs:
    """A built-in action's `with`, and the version that the step asks for."""

    def __init__(self, given: dict[str, str], version: str) -> None:
        self._given = {name.lower(): value.strip() for name, value in given.items()}
        self.release = versions.release_named(version) or versions.NEWEST
        self.version = self.release[:2]  # major and minor

    def has(self, name: str) -> bool:
        """Whether the step names the input, even with an empty value."""
        return name in self._given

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
    if not isinstance(reference, RemoteReference) or reference.folder:
        return False
    return _name(reference) in _FUNCTIONS


def has_versions(reference: RemoteReference) -> bool:
    """Whether it is built in, and what it does here depends on its version."""
    return is_built_in(reference) and _name(reference).startswith("actions/")


def run(
    reference: RemoteReference,
    process: StepProcess,
    given: dict[str, str],
    source: Source,
    locked: str,
) -> None:
    """`source` is the file with the step, and `locked` the commit that actions.lock gives it."""
    action = _load(_FUNCTIONS[_name(reference)])
    version = _version(reference, process, source, locked) if has_versions(reference) else ""
    action(process, Inputs(given, version))


def has_post(reference: RemoteReference) -> bool:
    return _name(reference) in _POSTS


def run_post(reference: RemoteReference, process: StepProcess, given: dict[str, str]) -> None:
    _load(_POSTS[_name(reference)])(process, Inputs(given, ""))


def _load(name: str) -> Callable[[StepProcess, Inputs], None]:
    module, function = name.split(".")
    loaded = import_module(f"{__name__}.{module}")
    action: Callable[[StepProcess, Inputs], None] = getattr(loaded, function)
    return action


def _version(reference: RemoteReference, process: StepProcess, source: Source, locked: str) -> str:
    job, ref = process.job, reference.ref
    for candidate in filter(None, (locked, ref)):
        if version := versions.find_version(reference.repository, candidate, job.spec, job.secrets):
            break
    version = version or versions.version_in_comment(source.text, ref)
    if not version:
        hint = 'to choose another, end its line with a comment such as "# v4.2.0"'
        process.log.warn(
            f"The version of {reference} is unknown, so it acts as the newest; {hint}."
        )
    elif version != ref:
        process.log.say(f"{reference} acts as version {version.removeprefix('v')}")
    return version
