"""Who holds this machine's GPUs, CPUs and memory, and what waits."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.admission import outsiders
from roost.admission.capacity import machine_cpus, machine_memory
from roost.admission.leases import arrivals
from roost.admission.outsiders import OutsideUse
from roost.errors import RoostError
from roost.gpus import Gpu
from roost.server.readers.occupants import Mention, Occupant, occupant, own_jobs, with_tickets
from roost.server.readers.queue import Queue, with_lease_holders
from roost.server.readers.run_list import RunList
from roost.server.readers.run_row import RunRow
from roost.store.avoided import Avoided, AvoidList
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.view import RunView
from roost.user import node_name

_SECONDS_BETWEEN_SURVEYS, _SECONDS_FOR_A_SURVEY = 5, 10
_FAILED_A_CHECK = "it failed a check"


class GpuUse(Struct, frozen=True):
    """One of this machine's GPUs, and who has it."""

    id: str
    model: str
    holder: Occupant | None
    outside: OutsideUse | None  # if it has no holder, and yet is in use
    avoided: str  # why
    kept_for: Mention | None = None  # the first in line that could use it, while it has no holder


class Reserved(Struct, frozen=True):
    """This machine's CPUs and bytes of memory, and the jobs that have reserved some."""

    cpus: int
    memory: int
    holders: list[Occupant]


class Resources(Struct, frozen=True):
    gpus: list[GpuUse]  # of this machine
    running: list[Occupant]
    queued: list[Occupant]  # line by line, each with its next first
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
        runs = list(_unfinished(self._home, self._runs))
        jobs = [job for row, run in runs for job in own_jobs(run, row.status == "running")]
        tickets, unticketed = with_tickets(arrivals(self._leases), jobs)
        tickets = list(with_lease_holders(tickets))
        # One that is `within` another has only a part of that one's lease.
        holders = [job for claim, job in tickets if claim.has_lease and not claim.within]
        own = [*unticketed, *(job for _, job in tickets if job.job)]
        running = sorted((job for job in own if job.started), key=lambda job: job.started or 0)
        waiting = [job for job in own if not job.started]
        waiting += [job for claim, job in tickets if not (job.job or claim.has_lease)]
        views = {run.record.id: run for _, run in runs}
        queued = Queue(self._home, self._leases, views, running).line_up(waiting)
        avoided = AvoidList(self._home).read()
        reserving = [job for job in holders if job.cpus or job.memory]
        machine = Reserved(machine_cpus(), machine_memory(), reserving)
        next_users = {
            gpu: job.mention
            for claim, job in reversed(tickets)
            if not (claim.has_lease or claim.within or claim.waits_for_outsiders)
            for gpu in claim.usable
        }
        gpus = self._gpu_uses(
            {gpu: job for job in holders for gpu in job.gpus}, next_users, avoided
        )
        held = list(_held_jobs(self._home))
        known = {job.run for job in held}
        held += [job for job in holders if job.held_until and job.run not in known]
        return Resources(gpus, running, queued, machine, avoided, held)

    def _gpu_uses(
        self, holders: dict[str, Occupant], next_users: dict[str, Mention], avoided: list[Avoided]
    ) -> list[GpuUse]:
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
                kept_for=None if gpu in holders else next_users.get(gpu),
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


def _unfinished(home: Home, runs: RunList) -> Iterator[tuple[RunRow, RunView]]:
    for row in runs.unfinished():
        with suppress(RoostError):
            yield row, RunView.read(home.run(row.id))


def _held_jobs(home: Home) -> Iterator[Occupant]:
    for hold in Holds(home).read():
        with suppress(RoostError, KeyError):
            run = RunView.read(home.run(hold.runs[0]))
            yield replace(occupant(run, run.by_key[hold.key]), held_until=hold.until)


def seen_by(resources: Resources, sees: Callable[[str], bool]) -> Resources:
    """The resources for somebody who may read only the runs whose ids pass `sees`."""

    def shown(jobs: list[Occupant]) -> list[Occupant]:
        return [job.seen_by(sees) for job in jobs]

    gpus = [
        replace(
            gpu,
            holder=gpu.holder and gpu.holder.seen_by(sees),
            kept_for=gpu.kept_for and gpu.kept_for.seen_by(sees),
            outside=gpu.outside and replace(gpu.outside, processes=()),
            avoided=gpu.avoided and _FAILED_A_CHECK,
        )
        for gpu in resources.gpus
    ]
    avoided = [
        entry if sees(entry.run) else replace(entry, reason=_FAILED_A_CHECK, run="", job="")
        for entry in resources.avoided
    ]
    machine = replace(resources.machine, holders=shown(resources.machine.holders))
    running, queued, held = map(shown, (resources.running, resources.queued, resources.held))
    return Resources(gpus, running, queued, machine, avoided, held)
