"""A request to start a run. It is plain data, so that it can travel to another process."""

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.planning.event import Event
from roost.planning.runners import Placement
from roost.sources.events.request import EventRequest
from roost.store.record import ChosenWorkflow, RunOptions, Snapshot

VERSION = 1


class WorkingTree(Struct, frozen=True, tag="working-tree"):
    """Workflows of a checkout, as its files are now."""

    folder: str
    workflows: tuple[str, ...]  # none stands for all that the event triggers
    event: EventRequest  # no name stands for the event that the user most likely means
    inputs: dict[str, str] = {}
    options: RunOptions = RunOptions()
    force: bool = False  # run them whatever their triggers say


class Frozen(Struct, frozen=True, tag="frozen"):
    """Workflows whose text, event and source are settled, such as those of a forge's commit."""

    directory: str
    event: Event
    workflows: tuple[ChosenWorkflow, ...]
    texts: dict[str, str]  # of those workflows and all that they call, by path
    unreachable: dict[str, str]
    options: RunOptions
    snapshot: Snapshot | None
    origins: dict[str, tuple[str, str]] = {}  # full ref and commit of other repositories' texts
    approved_by: str = ""


class Command(Struct, frozen=True, tag="command"):
    """One command, run as a job in the user's own folder and environment."""

    folder: str
    argv: tuple[str, ...]
    name: str
    placement: Placement
    timeout_minutes: float | None = None
    arguments: tuple[str, ...] = ()  # They follow `argv`, and a sweep's --combination options.
    requeues: int = 0
    sweep: dict[str, tuple[str, ...]] = {}  # It runs once for each combination of these values.
    parallel: int | None = None
    image: str = ""
    folders: tuple[str, ...] = ()  # what a container of the image sees
    code: str = ""  # a folder named CODE, which the run takes over
    is_frozen: bool = False  # Its Python reads the code from there.


class Rerun(Struct, frozen=True, tag="rerun"):
    """The source, workflows, event and action commits of a run that has ended."""

    run_id: str
    failed_only: bool = False
    actor: str = ""  # who asks for it; empty stands for the user of this process


class Resume(Struct, frozen=True, tag="resume"):
    """The failed jobs of a run that has ended, with the working tree as it is now."""

    run_id: str
    keys: tuple[str, ...] = ()  # of the jobs; none stands for all that did not succeed
    from_step: str = ""  # a pattern
    skip_steps: tuple[str, ...] = ()  # beside the run's own
    hold_seconds: float | None = None  # None keeps the run's own


class RunRequest(Struct, frozen=True):
    """What to run. It holds no secret: those go beside it, in a `Grant`."""

    subject: WorkingTree | Frozen | Command | Rerun | Resume
    run_id: str = ""  # for a caller that must know it before the run exists
    version: int = VERSION
    served: bool = False  # It is a server's, and counts against [serve] parallel.


class Grant(Struct, frozen=True):
    """The secrets that a run is given."""

    secrets: dict[str, str] = {}
    job_tokens: dict[str, str] = {}  # by "WORKFLOW_PATH/JOB_ID"


class _Versioned(Struct):
    version: int


def decode_request(content: bytes) -> RunRequest:
    if (version := msgspec.json.decode(content, type=_Versioned).version) != VERSION:
        hint = "both sides need the same release; restart roost serve after an upgrade"
        raise RoostError(f"the request for a run has version {version}, not {VERSION}; {hint}")
    return msgspec.json.decode(content, type=RunRequest)
