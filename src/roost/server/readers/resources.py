"""Who holds which GPU, and what waits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.admission.gpu_leases import Claimant, claimants
from roost.errors import RoostError
from roost.gpus import Gpu
from roost.planning.runners import count_of
from roost.server.readers.run_list import RunList
from roost.store.home import Home
from roost.store.view import JobView, RunView


class Occupant(Struct, frozen=True, kw_only=True):
    """A job that runs or waits. Of another ROOST_HOME's, only its GPU ticket is known."""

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


class GpuUse(Struct, frozen=True):
    id: str
    model: str
    holder: Occupant | None


class Resources(Struct, frozen=True):
    gpus: list[GpuUse]  # of this machine
    running: list[Occupant]
    queued: list[Occupant]


def resources(home: Home, runs: RunList, gpus: Sequence[Gpu], leases: Path) -> Resources:
    jobs = list(_own_jobs(home, runs))
    running = [job for job in jobs if job.started]
    waiting = [job for job in jobs if not job.started]
    holders: dict[str, Occupant] = {}
    in_line = []
    for ticket in claimants(leases):
        # A ticket has its job's name, which two jobs of a run may share.
        alike = (
            job
            for job in (*running, *waiting)
            if (job.run, job.name, job.gpus) == (ticket.run_id, ticket.job, ticket.holds)
        )
        own = next(alike, None)
        job = replace(own, gpus_wanted=ticket.count) if own else _ticket_holder(ticket)
        if ticket.holds:
            holders |= dict.fromkeys(ticket.holds, job)
        else:
            in_line.append(job)
            waiting = [other for other in waiting if other is not own]
    models = {gpu.id: gpu.model for gpu in gpus}
    uses = [GpuUse(name, models.get(name, ""), holders.get(name)) for name in {**models, **holders}]
    return Resources(uses, running, in_line + waiting)


def _own_jobs(home: Home, runs: RunList) -> Iterator[Occupant]:
    for row in runs.unfinished():
        with suppress(RoostError):
            for job in RunView.read(home.run(row.id)).jobs:
                is_alive = row.status == "running" or (job.attempt and job.attempt.is_alive())
                if is_alive and job.status in ("running", "queued"):
                    yield _occupant(row.id, row.actor, job)


def _occupant(run_id: str, user: str, job: JobView) -> Occupant:
    claim, runner = job.attempt.claim if job.attempt else None, job.runner
    return Occupant(
        run=run_id,
        job=job.key,
        name=job.name,
        user=user,
        runner=runner.name if runner else "",
        backend=runner.backend if runner else "local",
        node=claim.node if claim else "",
        slurm_job=claim.slurm_job if claim else "",
        gpus_wanted=runner.gpus * runner.nodes if runner else 0,
        gpus=claim.gpus if claim else (),
        started=job.started,
        reason=job.reason,
    )


def _ticket_holder(ticket: Claimant) -> Occupant:
    return Occupant(
        run=ticket.run_id,
        job="",
        name=ticket.job,
        user=ticket.user,
        gpus_wanted=ticket.count,
        gpus=ticket.holds,
        reason="" if ticket.holds else f"waiting for {count_of(ticket.count, 'GPU')}",
    )
