"""`events.jsonl`: what happened in one attempt at a job. All text in it is already masked."""

from typing import Literal

from msgspec import Struct

from roost.expressions.values import Value
from roost.planning.conditions import Conclusion
from roost.processes import ProcessId
from roost.store.journal import Entry

SET_UP = 0  # the number under which a job's own set-up logs


class Claimed(Entry, frozen=True, tag="Claimed"):
    """The first event: a keeper has taken the attempt."""

    keeper: ProcessId
    node: str
    folder: str  # holds the workspace
    gpus: tuple[str, ...] = ()
    slurm_job: str = ""
    gpu_count: int | None = None  # on all its nodes, less those lent by a job that it runs in


class StepStarted(Entry, frozen=True, tag="StepStarted"):
    number: int
    name: str
    line: int
    script: str = ""  # of a `run` step
    reused: bool = False  # It ran in an earlier run or attempt, whose workspace this one has.


class StepEnded(Entry, frozen=True, tag="StepEnded"):
    number: int
    outcome: Conclusion
    conclusion: Conclusion
    reason: str = ""


class Annotated(Entry, frozen=True, tag="Annotated"):
    step: int
    level: Literal["error", "warning", "notice"]
    message: str
    title: str = ""
    file: str = ""
    line: int | None = None
    column: int | None = None
    log_line: int | None = None  # where it is in its step's log


class Recorded(Entry, frozen=True, tag="Recorded"):
    """A measurement, such as training throughput."""

    step: int
    kind: str
    data: Value


class RequeueAllowed(Entry, frozen=True, tag="RequeueAllowed"):
    """A training has begun that can resume, whatever the site does to this attempt."""

    limit: int


class RequeueAsked(Entry, frozen=True, tag="RequeueAsked"):
    limit: int
    reason: str


class NodeFaulted(Entry, frozen=True, tag="NodeFaulted"):
    """A check found one of the job's nodes unfit."""

    node: str
    reason: str
    gpu: str = ""  # empty if the fault is the whole node's
    cluster: str = ""  # Slurm's name for the node's cluster


class JobEnded(Entry, frozen=True, tag="JobEnded"):
    """The worker has run the job, with this result."""

    status: Conclusion
    reason: str = ""
    outputs: dict[str, str] = {}
    url: str = ""  # of its environment
    terminated: bool = False  # by a SIGTERM from outside Roost
    infrastructure: bool = False  # A failure is the site's, and not the workflow's.
    disrupted: bool = False  # Its training lost a node or its supervisor.
    prepared: bool = False  # It has not ended, but goes on on its own runner.


class Usage(Struct, frozen=True, omit_defaults=True):
    cpu_seconds: float
    peak_memory: int
    gpu_peak_memory: int | None = None
    gpu_utilisation: float | None = None


class Cleared(Entry, frozen=True, tag="Cleared"):
    """The last event: none of the job's processes is left."""

    usage: Usage


JobEvent = (
    Claimed
    | StepStarted
    | StepEnded
    | Annotated
    | Recorded
    | RequeueAllowed
    | RequeueAsked
    | NodeFaulted
    | JobEnded
    | Cleared
)
