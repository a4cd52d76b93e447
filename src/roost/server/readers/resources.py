"""Who holds this machine's GPUs, CPUs and memory, and what waits."""

import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.admission import outsiders
from roost.admission.capacity import machine_cpus, machine_memory
from roost.admission.leases import claimants
from roost.admission.line import Claimant
from roost.admission.outsiders import OutsideUse
from roost.errors import RoostError
from roost.gpus import Gpu
from roost.server.readers.run_list import RunList
from roost.store.avoided import Avoided, AvoidList
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.view import JobView, RunView
from roost.user import node_name

_SECONDS_BETWEEN_SURVEYS, _SECONDS_FOR_A_SURVEY = 5, 10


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


class GpuUse(Struct, frozen=True):
    """One of this machine's GPUs, and who has it."""

    id: str
    model: str
    holder: Occupant | None
    outside: OutsideUse | None  # if it has no holder, and yet is in use
    avoided: str  # why


class Reserved(Struct, frozen=True):
    """This machine's CPUs and bytes of memory, and the jobs that have reserved some."""

    cpus: int
    memory: int
    holders: list[Occupant]


class Resources(Struct, frozen=True):
    gpus: list[GpuUse]  # of this machine
    running: list[Occupant]
    queued: list[Occupant]
    machine: Reserved
    avoided: list[Avoided]
    held: list[Occupant]  # this home's holds, and others' on this machine


class ResourceReader:
    """Reads the leases and the server's runs at each call, and asks NVML only now and then."""

    def __init__(self, home: Home, runs: RunList, gpus: Sequence[Gpu], leases: Path) -> None:
        self._home, self._runs, self._leases = home, runs, leases
        self._models = {gpu.id: gpu.model for gpu in gpus}
        self._outside: dict[str, OutsideUse] = {}
        self._next_survey, self._surveying = 0.0, threading.Lock()

    def read(self) -> Resources:
        jobs = {(job.run, job.job): job for job in _own_jobs(self._home, self._runs)}
        holders, in_line = [], []
        for ticket, job in _with_jobs(claimants(self._leases), list(jobs.values())):
            if not ticket.has_lease:
                in_line.append(job)
                jobs.pop((job.run, job.job), None)
            elif not ticket.within:  # That one has only a part of another's lease.
                holders.append(job)
            if (job.run, job.job) in jobs:
                jobs[job.run, job.job] = job
        running = [job for job in jobs.values() if job.started]
        waiting = [job for job in jobs.values() if not job.started]
        avoided = AvoidList(self._home).read()
        reserving = [job for job in holders if job.cpus or job.memory]
        machine = Reserved(machine_cpus(), machine_memory(), reserving)
        gpus = self._gpu_uses({gpu: job for job in holders for gpu in job.gpus}, avoided)
        held = list(_held_jobs(self._home))
        own = {job.run for job in held}
        held += [job for job in holders if job.held_until and job.run not in own]
        return Resources(gpus, running, in_line + waiting, machine, avoided, held)

    def _gpu_uses(self, holders: dict[str, Occupant], avoided: list[Avoided]) -> list[GpuUse]:
        here = ("local", node_name())
        bad = {entry.gpu: entry.reason for entry in avoided if (entry.backend, entry.node) == here}
        outside = self._survey([gpu for gpu in self._models if gpu not in {**holders, **bad}])
        return [
            GpuUse(
                id=gpu,
                model=self._models.get(gpu, ""),
                holder=holders.get(gpu),
                outside=outside.get(gpu),
                avoided=bad.get(gpu) or bad.get("", ""),
            )
            for gpu in {**self._models, **holders}
        ]

    def _survey(self, gpus: list[str]) -> dict[str, OutsideUse]:
        """Those of the unleased GPUs that are in use. One request asks, and no other waits."""
        if gpus and time.monotonic() >= self._next_survey and self._surveying.acquire(False):
            began, command = time.monotonic(), [sys.executable, "-Pm", outsiders.__name__, *gpus]
            try:
                done = subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_A_SURVEY)
                self._outside = msgspec.json.decode(done.stdout, type=dict[str, OutsideUse])
            except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError):
                self._outside = {}
            finally:
                took = time.monotonic() - began
                self._next_survey = time.monotonic() + max(_SECONDS_BETWEEN_SURVEYS, 10 * took)
                self._surveying.release()
        known = self._outside.items()
        return {gpu: use for gpu, use in known if gpu in gpus and (use.processes or use.fills_it)}


def _with_jobs(
    tickets: list[Claimant], jobs: list[Occupant]
) -> Iterator[tuple[Claimant, Occupant]]:
    """Each ticket with its job. A ticket has only the job's name, which two of a run may share."""
    unmatched = defaultdict(list)
    for job in sorted(jobs, key=lambda job: not job.started):
        unmatched[job.run, job.name, job.gpus].append(job)
    for ticket in tickets:
        alike = unmatched[ticket.run_id, ticket.job, ticket.holds]
        if own := next((job for job in alike if ticket.has_lease or not job.started), None):
            alike.remove(own)
        asked = {"gpus_wanted": ticket.count, "cpus": ticket.cpus, "memory": ticket.memory}
        held_until = ticket.held_until or None
        yield ticket, replace(own or _ticket_holder(ticket), held_until=held_until, **asked)


def _own_jobs(home: Home, runs: RunList) -> Iterator[Occupant]:
    for row in runs.unfinished():
        with suppress(RoostError):
            for job in RunView.read(home.run(row.id)).jobs:
                is_alive = row.status == "running" or (job.attempt and job.attempt.is_alive())
                if is_alive and job.status in ("running", "queued"):
                    yield _occupant(row.id, row.actor, job)


def _held_jobs(home: Home) -> Iterator[Occupant]:
    for hold in Holds(home).read():
        with suppress(RoostError, KeyError):
            run = RunView.read(home.run(hold.runs[0]))
            job = _occupant(run.record.id, run.record.event.actor, run.by_key[hold.key])
            yield replace(job, held_until=hold.until)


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
        gpus=ticket.holds,
        reason="" if ticket.has_lease else f"waiting for {ticket.wants}",
    )
