"""What the state machine asks the world to do. Journal entries are decisions too."""

from typing import TypeAlias

from msgspec import Struct

from roost.expressions.values import Object
from roost.planning.legs import Concurrency, LegPlan
from roost.store.journal import JobConcluded, JobListed, JobWaiting, RunConcluded
from roost.workflow.model import Job, Workflow


class JoinGroup(Struct, frozen=True):
    key: str  # a job's, or a workflow's, which ends in "/"
    concurrency: Concurrency


class LeaveGroup(Struct, frozen=True):
    key: str


class Start(Struct, frozen=True):
    """Run a job on a worker."""

    key: str
    name: str
    workflow: Workflow
    job: Job
    contexts: Object
    secrets: dict[str, str]
    plan: LegPlan
    follows_new_work: bool = False  # A job that it needs has run in this run.


class Stop(Struct, frozen=True):
    key: str
    reason: str
    force: bool


Decision: TypeAlias = (
    JobListed | JobWaiting | JobConcluded | RunConcluded | JoinGroup | LeaveGroup | Start | Stop
)
