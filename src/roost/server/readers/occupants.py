"""The jobs that run or wait, as their runs' journals and this machine's tickets show them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from roost.admission.line import Claimant
from roost.store.journal import Cause
from roost.store.view import JobView, RunView

_SOMEONE_ELSES = "Someone else's job"
# What may be said of a job's wait to those who cannot read its run.
_CAUSES: dict[Cause, str] = {
    "": "waiting to start",
    "max-parallel": "waiting for another job of its matrix to end",
    "group": "waiting for a concurrency group",
    "review": "waiting for a review",
    "run": "waiting for another job of its run to end",
    "slot": "waiting for a slot",
    "lease": "waiting for this machine's GPUs, CPUs or memory",
    "fetch": "waiting for its actions and images",
    "slurm": "waiting in Slurm's queue",
}


class Mention(Struct, frozen=True):
    """A job that another waits for, or the run that holds its concurrency group."""

    run: str
    job: str
    name: str
    user: str
    gpus: int = 0

    def seen_by(self, sees: Callable[[str], bool]) -> "Mention":
        return self if sees(self.run) else Mention("", "", _SOMEONE_ELSES, "", self.gpus)


class Occupant(Struct, frozen=True, kw_only=True):
    """A job that runs or waits. Of another ROOST_HOME's, only its ticket is known."""

    run: str
    job: str  # its key, if this server has the run
    name: str
    user: str
    runner: str = ""
    backend: str = "local"
    node: str = ""
    slurm_job: str = ""
    gpus_wanted: int = 0
    gpus: tuple[str, ...] = ()
    started: float | None = None
    reason: str = ""
    cpus: int = 0  # that it has reserved on this machine, or waits for
    memory: int = 0  # likewise, in bytes
    held_until: float | None = None  # if it has failed, and is on hold
    # While it waits:
    cause: Cause = ""
    since: float | None = None
    holders: tuple[Mention, ...] = ()  # the first few of those that have what it waits for
    holder_count: int = 0
    ahead: tuple[Mention, ...] = ()  # the first few of those that wait for it too, next first
    ahead_count: int = 0
    waits_for_outsiders: bool = False  # so it holds up nobody

    @property
    def mention(self) -> Mention:
        return Mention(self.run, self.job, self.name, self.user, self.gpus_wanted)

    def seen_by(self, sees: Callable[[str], bool]) -> "Occupant":
        """The job with nothing of the runs that do not pass `sees`, be it in one or behind one."""
        job = replace(
            self,
            reason=self._own_reason(),
            holders=tuple(other.seen_by(sees) for other in self.holders),
            ahead=tuple(other.seen_by(sees) for other in self.ahead),
        )
        if sees(self.run):
            return job
        reason = self.reason and _CAUSES[self.cause]
        return replace(job, run="", job="", name=_SOMEONE_ELSES, user="", reason=reason)

    def _own_reason(self) -> str:
        """The reason without who is in the way, which `holders` and `ahead` tell too."""
        wants = _without_others(self.reason, self.cause)
        return f"{wants}: some are filled outside Roost" if self.waits_for_outsiders else wants


class RedactedRun(RunView):
    """A run for those who may not read every other. Its jobs wait for things, and not for runs."""

    def refresh(self, wait: bool = True) -> list[JobView]:
        touched = super().refresh(wait)
        for job in (job for job in touched if job.wait):
            job.waiting_for = _without_others(job.waiting_for, job.cause)
        return touched


def _without_others(reason: str, cause: Cause) -> str:
    """What a job waits for, without the runs, users and programs that are in its way."""
    match cause:
        case "group":
            return reason.partition(", which run ")[0]
        case "lease" | "slot":
            return reason.partition(": ")[0]
        case "":  # An earlier release stored no cause.
            return reason and _CAUSES[""]
    return reason


def occupant(run: RunView, job: JobView) -> Occupant:
    is_queued, runner = job.status == "queued", job.runner
    claim = job.attempt.claim if job.attempt and not is_queued else None
    wait = job.wait if is_queued else None
    gpus = runner.gpus * runner.nodes if runner else 0
    return Occupant(
        run=run.record.id,
        job=job.key,
        name=job.name,
        user=run.record.event.started_by,
        runner=runner.name if runner else "",
        backend=runner.backend if runner else "local",
        node=claim.node if claim else "",
        slurm_job=claim.slurm_job if claim else "",
        gpus_wanted=wait.gpus or gpus if wait else gpus,
        gpus=claim.gpus if claim else (),
        started=None if is_queued else job.started,
        reason=job.reason or ("starting" if is_queued else ""),
        cause=job.cause,
        since=wait.time if wait else None,
    )


def own_jobs(run: RunView, goes_on: bool) -> Iterator[Occupant]:
    """A run's jobs that run or wait. One that has no coordinator `goes_on` only for a review."""
    for job in run.jobs:
        is_alive = goes_on or job.awaited_review or (job.attempt and job.attempt.is_alive())
        if is_alive and job.status in ("running", "queued"):
            yield occupant(run, job)


def with_tickets(
    tickets: list[tuple[float, Claimant]], jobs: list[Occupant]
) -> tuple[list[tuple[Claimant, Occupant]], list[Occupant]]:
    """Each ticket with its job, and the jobs that have none.

    A ticket has only the job's name, which two of a run may share.
    """
    unmatched: dict[object, deque[Occupant]] = defaultdict(deque)
    for job in sorted(jobs, key=lambda job: (not job.started, job.since or 0)):
        if job.cause in ("", "lease", "slot"):
            unmatched[job.run, job.name, job.gpus].append(job)
    pairs, matched = [], set()
    for arrived, ticket in tickets:
        alike = unmatched[ticket.run_id, ticket.job, ticket.holds]
        if own := next((job for job in alike if ticket.has_lease or not job.started), None):
            alike.remove(own)
            matched.add((own.run, own.job))
        job = replace(
            own or _ticket_holder(ticket),
            gpus_wanted=ticket.count,
            cpus=ticket.cpus,
            memory=ticket.memory,
            held_until=ticket.held_until or None,
        )
        if not ticket.has_lease:
            job = replace(job, since=arrived, waits_for_outsiders=ticket.waits_for_outsiders)
        pairs.append((ticket, job))
    return pairs, [job for job in jobs if (job.run, job.job) not in matched]


def _ticket_holder(ticket: Claimant) -> Occupant:
    job = Occupant(run=ticket.run_id, job="", name=ticket.job, user=ticket.user, gpus=ticket.holds)
    if ticket.has_lease:
        return job
    return replace(job, reason=f"waiting for {ticket.wants}", cause="lease")
