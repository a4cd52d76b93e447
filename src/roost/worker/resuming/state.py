"""`JobState`: all that a job's finished steps have left for the next, apart from files.

It is a private file in the job's folder. Any part that may hold one of the run's secrets is
*sealed*: each secret in it is replaced by a digest, and only the same secret can undo that.
"""

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.values import Object, Value
from roost.planning.conditions import Conclusion
from roost.store.files import fresh, write_whole
from roost.worker.output.masking import Masker, is_disguised
from roost.worker.output.matchers import Matcher
from roost.worker.runtime.artifact_subjects import Subject
from roost.worker.runtime.traces import Checkout, Login, Mention
from roost.worker.spec import JobSpec
from roost.worker.steps.sequence import StepResult
from roost.workflow.model import Step
from roost.workflow.references import RemoteReference
from roost.workflow.source import Source

_VERSION = 1
_Sealed = TypeVar("_Sealed")


class InnerStep(Struct, frozen=True):
    """A step of a composite action, with what its scope adds to that of the action's caller."""

    step: Step
    source: Source
    inputs: Value
    github: Object
    origin: RemoteReference | None
    env: dict[str, str]
    steps: Object
    result: Conclusion


class Post(Struct, frozen=True):
    """A post stage that is still to run."""

    order: int  # among the job's
    id: str  # of the job's own step
    inside: list[InnerStep]  # the way from that to the action, outermost first
    state: dict[str, str]


class Effects(Struct):
    """What one step has changed, and what it was seen to read."""

    results: list[StepResult]  # its own, and those of any background steps that it waited for
    env: dict[str, str]
    path: list[str]
    path_tail: list[str]
    matchers: dict[str, Matcher] | None  # all of them, if it changed any
    subjects: dict[str, Subject]
    mentions: list[Mention]
    logins: list[Login]
    posts: list[Post] = []


class FinishedStep(Struct):
    """One of the job's own steps, a parallel group counting as one."""

    fingerprint: str
    began: int  # in nanoseconds, by the file system's clock
    ended: int
    serial: int  # above those of its temporary files, and below those of later steps'
    checkouts: list[Checkout]
    effects: str = ""  # sealed
    doubt: str = ""  # why it must run again, if that is known already
    has_run_post: bool = False  # Its post stage ran when the job failed.


class JobState(Struct):
    """A job between two steps."""

    fixed_path: str  # of the job's folder
    checkpoint: str  # ROOST_CHECKPOINT_DIR
    setting: str  # a fingerprint of what the job gives all of its steps
    env: str  # the job's own, sealed
    masks: list[str] = []  # those that steps added, each sealed
    serial: int = 1  # the first that no temporary file has
    steps: list[FinishedStep] = []
    # Files that were edited after those steps ran, by their path from the workspace. The value is
    # the time at which the job itself had changed the file, or 0.
    edits: dict[str, int] = {}
    version: int = _VERSION

    @classmethod
    def read(cls, spec: JobSpec) -> "JobState":
        try:
            state = _decode(fresh(_file(spec)).read_text("ascii"), cls)
        except (OSError, ValueError) as error:
            raise RoostError(f"the job's state cannot be read ({error}); start a new run") from None
        if state.version > _VERSION:
            raise RoostError("the job's state was stored by a newer Roost; upgrade to resume it")
        return state

    def write(self, spec: JobSpec) -> None:
        """Stores it, which makes the job's folder outlast the attempt."""
        write_whole(_file(spec), _encode(self).encode(), 0o600)
        write_whole(spec.record_folder.resumable, str(len(self.steps)).encode())

    def step_at(self, time: int) -> int | None:
        """The place of the first step that was running at this time."""
        return next((n for n, s in enumerate(self.steps) if s.began <= time <= s.ended), None)


def seal(value: object, secrets: Masker) -> str:
    return secrets.disguise(_encode(value))


def unseal(sealed: str, kind: type[_Sealed], secrets: Masker) -> _Sealed | None:
    """None if it holds a secret that the job no longer has."""
    text = secrets.reveal(sealed)
    return None if is_disguised(text) else _decode(text, kind)


def _file(spec: JobSpec) -> Path:
    return spec.folders.root / "state.json"


# Unlike msgspec, `json` can write the names of files and masks that are not UTF-8.
def _encode(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))


def _decode(text: str, kind: type[_Sealed]) -> _Sealed:
    return msgspec.convert(json.loads(text), kind)
