"""A run as its files show it now. Views only read; they evaluate nothing."""

from collections import deque
from typing import Literal, Self, TypeAlias

from msgspec import Struct

from roost.planning.conditions import Conclusion
from roost.planning.preparation import PREPARATION
from roost.planning.runners import Placement
from roost.store import events, journal
from roost.store.lease import has_coordinator, seems_alive
from roost.store.record import RunRecord
from roost.store.run_folder import AttemptFolder, RunFolder

Status: TypeAlias = Conclusion | Literal["pending", "queued", "running", "interrupted"]
FailureKind: TypeAlias = Literal["code", "infrastructure"]
# Format 1 tells a failure of the site only by the start of its reason.
_SLURMS_FAULTS = ("NODE_FAIL:", "BOOT_FAIL:", "PREEMPTED:")


class StepView(Struct):
    number: int
    name: str
    line: int
    started: float
    ended: float | None = None
    status: Status = "running"
    outcome: Status = "running"  # before continue-on-error
    reason: str = ""
    script: str = ""
    reused: bool = False


class AttemptView:
    """One attempt at a job, as its events show it."""

    def __init__(self, folder: AttemptFolder, note: str = "") -> None:
        self.folder = folder
        self.note = note  # why it was made
        self.claim: events.Claimed | None = None
        self.started: float | None = None
        self.steps: dict[int, StepView] = {}
        self.annotations: list[events.Annotated] = []
        self.records: list[events.Recorded] = []
        self.requeue: events.RequeueAsked | None = None
        self.requeue_limit = 0  # the --requeue of a training that has begun
        self.faults: list[events.NodeFaulted] = []
        self.end: events.JobEnded | None = None
        self.usage: events.Usage | None = None  # set once no process is left
        self.cleared: float | None = None  # when that was
        self._events = folder.follow()
        self.unreadable = self._events.unreadable

    @property
    def is_waiting(self) -> bool:
        """Whether it stands before an event that is not yet readable."""
        return self._events.is_waiting

    @property
    def is_prepared(self) -> bool:
        """Whether it has prepared the job, whose next attempt can now take the workspace."""
        return bool(self.usage and self.end and self.end.prepared)

    def refresh(self, wait: bool = True) -> None:
        """Read the new events. Without `wait`, also those after one that is not yet readable."""
        for event in self._events.read(wait) if self.usage is None else ():
            match event:
                case events.Claimed():
                    self.claim, self.started = event, self.started or event.time
                case events.StepStarted(number, name, line, script, reused):
                    step = StepView(number, name, line, event.time, script=script, reused=reused)
                    self.steps[number] = step
                case events.StepEnded() if event.number in self.steps:
                    step = self.steps[event.number]
                    step.ended, step.reason = event.time, event.reason
                    step.status, step.outcome = event.conclusion, event.outcome
                case events.Annotated():
                    self.annotations.append(event)
                case events.Recorded():
                    self.records.append(event)
                case events.RequeueAllowed():
                    self.requeue_limit = event.limit
                case events.RequeueAsked():
                    self.requeue = event
                case events.NodeFaulted():
                    self.faults.append(event)
                case events.JobEnded():
                    self.end = event
                case events.Cleared():
                    self.usage, self.cleared = event.usage, event.time

    def go_on_from(self, preparation: "AttemptView") -> None:
        """Begin with what the job's preparation shows, so that the two read as one attempt."""
        self.folder = AttemptFolder(self.folder.path, max(preparation.steps, default=-1))
        self.started, self.steps = preparation.started, dict(preparation.steps)
        self.annotations, self.records = list(preparation.annotations), list(preparation.records)

    def is_alive(self) -> bool:
        claim = self.claim
        return bool(claim and not self.usage and seems_alive(claim.keeper, self.folder.events))

    def close(self, status: Conclusion, time: float) -> None:
        """End the steps that a killed worker left open."""
        self.refresh(wait=False)
        for step in self.steps.values():
            if step.ended is None:
                step.ended = time
                step.status = step.outcome = "cancelled" if status == "cancelled" else "failure"

    def shown_steps(self) -> list[StepView]:
        """The steps to show. The job's set-up is one only if it went wrong."""
        return [
            s for s in self.steps.values() if s.number != events.SET_UP or s.status == "failure"
        ]


class JobView:
    """A job or leg, as the journal and its attempts show it."""

    def __init__(self, listing: journal.JobListed) -> None:
        self.listing = listing
        self.children: list[JobView] = []
        self.waiting_for = ""
        self.wait: journal.JobWaiting | None = None  # the first entry with the present cause
        self.review_asked: journal.ReviewAsked | None = None
        self.review: journal.Reviewed | None = None
        self.runner: Placement | None = None
        self.notes: list[str] = []
        self.attempts: list[AttemptView] = []
        self.launched = 0.0  # the time of its newest attempt
        self.conclusion: journal.JobConcluded | None = None

    @property
    def key(self) -> str:
        return self.listing.key

    @property
    def name(self) -> str:
        return self.listing.name

    @property
    def attempt(self) -> AttemptView | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def attempt_number(self) -> int:
        """That of the newest attempt. A preparation's is 0, and a job that has neither has -1."""
        return self.attempt.folder.number if self.attempt else -1

    @property
    def cause(self) -> journal.Cause:
        """What holds it back, while it is queued."""
        return self.wait.cause if self.wait and self.status == "queued" else ""

    @property
    def awaited_review(self) -> journal.ReviewAsked | None:
        return None if self.review or self.conclusion else self.review_asked

    @property
    def status(self) -> Status:
        if self.conclusion:
            return self.conclusion.status
        # Only Slurm holds back an attempt that was launched, so any other wait is the next one's.
        waits_again = self.wait and self.wait.cause in ("run", "slot", "lease")
        if self.attempt and self.attempt.claim and not (self.attempt.is_prepared or waits_again):
            return "running"
        return "queued" if self.attempt or self.waiting_for else "pending"

    @property
    def failure_kind(self) -> FailureKind | None:
        """Whose fault it is that the job failed. None if it did not."""
        if not (end := self.conclusion) or end.status != "failure":
            return None
        is_the_sites = end.infrastructure or end.reason.startswith(_SLURMS_FAULTS)
        return "infrastructure" if is_the_sites else "code"

    @property
    def is_over(self) -> bool:
        """Whether it has ended and gets no other attempt, even if the journal lacks that yet."""
        if self.conclusion:
            return True
        attempt = self.attempt
        if (
            not (attempt and attempt.usage)
            or attempt.requeue
            or attempt.faults
            or attempt.is_prepared
        ):
            return False
        if attempt.end is None:  # Its worker was killed.
            on_slurm = self.runner and self.runner.backend == "slurm"
            return not (on_slurm or any(earlier.requeue_limit for earlier in self.attempts))
        return not (attempt.end.terminated or attempt.end.disrupted)

    @property
    def reason(self) -> str:
        if self.conclusion:
            return self.conclusion.reason
        return self.waiting_for if self.status == "queued" else ""

    @property
    def started(self) -> float | None:
        return self.attempt.started if self.attempt else None

    @property
    def ended(self) -> float | None:
        return self.conclusion.time if self.conclusion else None

    @property
    def steps(self) -> list[StepView]:
        return self.attempt.shown_steps() if self.attempt else []

    @property
    def failed_step(self) -> StepView | None:
        return next((step for step in self.steps if step.status == "failure"), None)

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def wait_for(self, entry: journal.JobWaiting | None) -> None:
        """Take a new reason to wait, or with None or an empty one end the wait."""
        self.waiting_for = entry.reason if entry else ""
        if not (entry and entry.reason):
            self.wait = None
        elif not self.wait or entry.cause not in ("", self.wait.cause):
            self.wait = entry

    def leaves(self) -> "list[JobView]":
        return [leaf for child in self.children for leaf in child.leaves()] or [self]


class JournalView:
    """A run's jobs, which are known even if its record is damaged. `refresh` updates them."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.by_key: dict[str, JobView] = {}
        self.conclusion: journal.RunConcluded | None = None
        self.cancels: list[journal.CancelAsked] = []  # of the whole run
        self.partial_cancels: list[journal.CancelAsked] = []  # of one workflow or job
        self.follow_up: journal.FollowUpChanged | None = None
        self._roots: list[JobView] = []
        self._active: dict[str, JobView] = {}
        self._journal = folder.follow()
        self._unapplied: deque[journal.JournalEntry] = deque()

    @property
    def cancelling(self) -> bool:
        return bool(self.cancels)

    @property
    def may_start_jobs(self) -> bool:
        """Whether some job is not over, or none is listed yet."""
        return not (self.jobs and all(job.is_over for job in self.jobs))

    @property
    def is_waiting(self) -> bool:
        """Whether it stands before a line that is not yet readable, and so lacks later ones."""
        return self._journal.is_waiting or bool(self._unapplied)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """The run as it stands, with all the lines that can be read now."""
        view = cls(folder)
        view.refresh(wait=False)
        return view

    @property
    def jobs(self) -> list[JobView]:
        return [leaf for root in self._roots for leaf in root.leaves()]

    @property
    def status(self) -> Status:
        """How the run stands. It is `interrupted` while nothing will take it further."""
        if self.lacks_coordinator and not self.has_follow_up:
            return "interrupted"
        return self.conclusion.status if self.conclusion else "running"

    @property
    def lacks_coordinator(self) -> bool:
        """Whether it has not ended, and no process coordinates it."""
        if not self.conclusion and has_coordinator(self.folder):
            return False
        self.refresh()  # The coordinator may have concluded and left since the last look.
        return not (self.conclusion or self.is_waiting)

    @property
    def has_follow_up(self) -> bool:
        """Whether Slurm has a job that would take the run over: its follow-up, or a booking."""
        return bool(self.follow_up and (self.follow_up.job or self.follow_up.bookings))

    @property
    def is_unattended(self) -> bool:
        """Whether it goes on through Slurm alone."""
        return self.lacks_coordinator and self.has_follow_up

    @property
    def failure_kind(self) -> FailureKind | None:
        """Of a failed run: "infrastructure" if no job's own code failed."""
        if not self.conclusion or self.conclusion.status != "failure":
            return None
        kinds = {job.failure_kind for job in self.jobs} - {None}
        return "infrastructure" if kinds == {"infrastructure"} else "code"

    @property
    def unreadable(self) -> list[str]:
        """The stored lines that this view lacks because they cannot be read."""
        attempts = (attempt for job in self.by_key.values() for attempt in job.attempts)
        return [*self._journal.unreadable, *(line for a in attempts for line in a.unreadable)]

    @property
    def is_final(self) -> bool:
        """Whether the run has ended and all of it was read, so that what it shows may be cached."""
        return bool(self.conclusion) and not self.unreadable

    def lineage(self, job: JobView) -> list[journal.JobListed]:
        """The listings from one of a workflow's own jobs down to this leg or callee of it."""
        parent = self.by_key.get(job.listing.parent)
        return [*(self.lineage(parent) if parent else ()), job.listing]

    def find_jobs(self, name: str) -> list[JobView]:
        """Find jobs by key, with or without its workflow; by name; or by id, for all legs."""
        return [
            job
            for job in self.jobs
            if name in (job.key, job.key.partition("/")[2], job.name)
            or f"{job.listing.id}/".lower().startswith(f"{name}/".lower())
        ]

    def refresh(self, wait: bool = True) -> list[JobView]:
        """Reads what is new, and returns the jobs that may have changed.

        Without `wait`, it passes over a line that is not yet readable.
        """
        touched = dict(self._active)
        self._unapplied += self._journal.read(wait) if self.conclusion is None else ()
        while self._unapplied and not (wait and self._is_ahead_of_events(self._unapplied[0])):
            if job := self._apply(self._unapplied.popleft()):
                touched[job.key] = job
        for job in self._active.values():
            job.attempts[-1].refresh(wait)
        return list(touched.values())

    def _is_ahead_of_events(self, entry: journal.JournalEntry) -> bool:
        """Whether the entry ends an attempt that has an event which is not yet readable."""
        if not isinstance(entry, journal.JobConcluded | journal.JobLaunched):
            return False
        if not (job := self._active.get(entry.key)):
            return False
        job.attempts[-1].refresh()
        return job.attempts[-1].is_waiting

    def _apply(self, entry: journal.JournalEntry) -> JobView | None:
        if isinstance(entry, journal.RunConcluded):
            self.conclusion = entry
            return None
        if isinstance(entry, journal.FollowUpChanged):
            self.follow_up = entry
            return None
        if isinstance(entry, journal.CancelAsked):
            (self.partial_cancels if entry.key else self.cancels).append(entry)
        if isinstance(entry, journal.JobListed) and entry.key not in self.by_key:
            parent = self.by_key.get(entry.parent)
            self.by_key[entry.key] = JobView(entry)
            (parent.children if parent else self._roots).append(self.by_key[entry.key])
        if not (job := self.by_key.get(entry.key)):
            return None
        match entry:
            case journal.JobListed():
                job.listing = entry
            case journal.JobWaiting():
                if not job.awaited_review:
                    job.wait_for(entry)
                job.note(entry.note)
            case journal.ReviewAsked(key, reason=reason, gpus=gpus):
                job.review_asked = entry
                job.wait_for(journal.JobWaiting(key, reason, "", "review", gpus, time=entry.time))
            case journal.Reviewed() if job.review_asked:
                job.review = entry
                job.wait_for(None)
                if entry.state == "approved":  # A rejection is the job's reason.
                    job.note(entry.describe(job.review_asked.environment))
            case journal.JobLaunched() if entry.attempt > job.attempt_number:
                if job.attempt:
                    job.attempt.close("failure", entry.time)
                attempt = AttemptView(self.folder.attempt(job.key, entry.attempt), entry.note)
                if job.attempt_number == PREPARATION:
                    attempt.go_on_from(job.attempts.pop())
                job.attempts.append(attempt)
                job.runner, job.launched = entry.runner, entry.time
                job.wait_for(None)
                job.note(entry.note)
                self._active[job.key] = job
            case journal.JobConcluded():
                job.conclusion = entry
                if self._active.pop(job.key, None):
                    job.attempts[-1].close(entry.status, entry.time)
        return job


class RunView(JournalView):
    """A run with its record and its jobs."""

    def __init__(self, folder: RunFolder, record: RunRecord | None = None) -> None:
        super().__init__(folder)
        self.record = record or folder.read_record()
