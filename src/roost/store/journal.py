"""`journal.jsonl`: what a run's coordinator learned and decided, in order."""

from time import time as now
from typing import Literal, TypeAlias

from msgspec import Struct, field

from roost.expressions.values import Object
from roost.planning.conditions import Conclusion
from roost.planning.runners import Placement

FETCHING_FIRST = "fetching the actions and images of the run's jobs"  # a reason to wait
# What holds a job back. "run" is a limit of the run's own, "slot" the server's, and "lease" this
# machine's GPUs, CPUs or memory.
Cause: TypeAlias = Literal[
    "", "max-parallel", "group", "review", "run", "slot", "lease", "fetch", "slurm"
]
ReviewState: TypeAlias = Literal["approved", "rejected"]


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A line of a journal or of a job's events. Each kind spells out the tag that stores it."""

    time: float = field(default_factory=now)


class JobListed(Entry, frozen=True, tag="JobListed"):
    """A job or leg has become known. Its key is its call path and matrix index.

    A job gives way to its legs or callees.
    """

    key: str
    id: str
    name: str
    workflow: str
    line: int
    parent: str = ""
    needs: tuple[str, ...] = ()
    matrix: Object | None = None


class JobWaiting(Entry, frozen=True, tag="JobWaiting"):
    key: str
    reason: str
    note: str = ""  # stays with the job, once it no longer waits
    cause: Cause = ""
    gpus: int = 0  # that it is in line for; none while its workflow still holds it back


class ReviewAsked(Entry, frozen=True, tag="ReviewAsked"):
    """A job waits for one of its environment's reviewers."""

    key: str
    environment: str
    reviewers: tuple[str, ...]
    reason: str
    barred: tuple[str, ...] = ()  # the reviewers who may not, since they started the run
    gpus: int = 0  # that it will ask for


class Reviewed(Entry, frozen=True, tag="Reviewed"):
    """A person has approved or rejected a job that waited for a review."""

    key: str
    state: ReviewState
    by: str
    comment: str = ""
    bypassed: bool = False  # They are no reviewer, but run the server or own the run's files.

    def describe(self, environment: str) -> str:
        told = f'{self.by} {self.state} it for the environment "{environment}"'
        told += ", bypassing its reviewers" if self.bypassed else ""
        return f"{told}: {self.comment}" if self.comment else told


class GroupEntered(Entry, frozen=True, tag="GroupEntered"):
    key: str


class JobLaunched(Entry, frozen=True, tag="JobLaunched"):
    """An attempt goes to a backend. This is written first, so the worker may not exist yet."""

    key: str
    attempt: int
    runner: Placement
    note: str = ""


class CancelAsked(Entry, frozen=True, tag="CancelAsked"):
    key: str  # empty for the whole run
    reason: str
    force: bool = False
    by: str = ""  # the person who asked, if one did


class JobConcluded(Entry, frozen=True, tag="JobConcluded"):
    key: str
    status: Conclusion
    reason: str = ""
    outputs: dict[str, str] = {}
    infrastructure: bool = False  # A failure is the site's, and not the workflow's.


class Booking(Struct, frozen=True):
    """A Slurm job that was submitted in advance, for an attempt that may come."""

    id: str
    key: str
    attempt: int
    after: tuple[str, ...]  # the ids of the jobs that it waits for


class FollowUpChanged(Entry, frozen=True, tag="FollowUpChanged"):
    """The run has another follow-up: a Slurm job that takes over if nothing else does."""

    job: str  # Slurm's id. Empty if the run now has none.
    cluster: str = ""
    after: dict[str, str] = {}  # the ids of the jobs that it waits for, by name; or else a delay
    delay: int = 0  # in seconds
    bookings: dict[str, Booking] = {}  # by name; in place of a follow-up
    withdrawn: tuple[str, ...] = ()  # the ids of the bookings that are now cancelled
    obstacle: str = ""  # why the run can have neither


class RunConcluded(Entry, frozen=True, tag="RunConcluded"):
    status: Conclusion


def needs_coordinator(run_id: str, obstacle: str) -> str:
    """What to tell the user of a run that can have no follow-up."""
    way_out = f"if that is killed, later jobs wait for: roost attach {run_id}"
    return f"the run needs its coordinator on this machine, since {obstacle}; {way_out}"


JournalEntry = (
    JobListed
    | JobWaiting
    | ReviewAsked
    | Reviewed
    | GroupEntered
    | JobLaunched
    | CancelAsked
    | JobConcluded
    | FollowUpChanged
    | RunConcluded
)
