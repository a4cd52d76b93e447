"""A job's wait for a lease on this machine's GPUs, CPUs and memory."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import cache

from msgspec.structs import replace

from roost import process_table
from roost.admission.capacity import Limit, own_limits
from roost.admission.leases import Ticket, claimants
from roost.admission.line import STILL_LOCKED, Claimant, Line, listed, memory_size
from roost.admission.outsiders import OutsideUse, outside_use
from roost.config import GpuSettings
from roost.coordinator.local_resources import check_fits
from roost.planning.runners import NoRunnerError, count_of, size_in_bytes
from roost.processes import MARKER
from roost.user import login_name
from roost.worker.spec import JobSpec

# Between two looks at the line. A job far back in it reads many tickets, and is in no hurry.
_SECONDS_FOR_EACH_AHEAD = 0.05
# How long NVML's answer is good for: to go on waiting, and to take a GPU.
_SECONDS_TO_WAIT_ON, _SECONDS_TO_ACT_ON = 3.0, 0.5


class LeaseRequest:
    """A job's ticket for its GPUs, CPUs and memory, whose candidate GPUs it keeps up to date."""

    def __init__(
        self,
        spec: JobSpec,
        name: str,
        settings: GpuSettings,
        arrived: int = 0,
        healthy: Callable[[Sequence[str]], Sequence[str]] = tuple,
    ) -> None:
        """`healthy` picks the GPUs that are not avoided, and may raise."""
        runner, folder = spec.runner, settings.lease_folder
        memory = size_in_bytes(runner.memory) if runner.memory else 0
        claimant = Claimant(
            user=login_name(),
            run_id=spec.run_id,
            job=name,
            count=runner.gpus,
            candidates=check_fits(runner, settings),
            cpus=runner.cpus or 0,
            memory=memory,
            limits=own_limits() if runner.cpus or memory else (),
            marker=spec.marker,
        )
        if markers := _enclosing_markers():
            holders = {other.marker: other for other in claimants(folder) if other.has_lease}
            if outer := next((holders[marker] for marker in markers if marker in holders), None):
                claimant = _within(outer, claimant)
        self._fitting, self._healthy, self._shares = claimant.candidates, healthy, settings.share
        self._is_retry = spec.attempt > 1
        self._uses: dict[str, OutsideUse] = {}
        self._surveyed = self._survey_took = self._next_look = 0.0
        self.ticket = Ticket(folder, claimant, arrived)
        self.obstacle = ""

    @property
    def shortfall(self) -> str:
        """A note for a job that gets less than it asks for."""
        asked = self.ticket.claimant
        given = {limit.kind: asked.share_of(limit) for limit in asked.limits}
        cpus, memory = given.get("cpus", 0), given.get("memory", 0)
        parts = [
            cpus < asked.cpus and count_of(cpus, "CPU"),
            memory < asked.memory and f"{memory_size(memory)} of memory",
        ]
        whose = "the job that it runs in has" if asked.within else "Roost may use"
        return f"it asks for more, but {whose} only {listed(parts)}" if any(parts) else ""

    def is_ready(self) -> bool:
        """Whether all that it asks for is there to take. If not, `obstacle` says why."""
        self.ticket.file.keep_alive()
        return time.monotonic() >= self._next_look and self._look(_SECONDS_TO_WAIT_ON)

    def try_to_take(self) -> bool:
        """Lease all that it asks for, or nothing. If it cannot, `obstacle` says why."""
        if not (self.is_ready() and self._look(_SECONDS_TO_ACT_ON)):
            return False
        self.obstacle = STILL_LOCKED  # All else was seen to be free.
        return self.ticket.try_to_take()

    def holds_in_the_way(self, run_ids: Collection[str]) -> list[str]:
        """The markers of these runs' holds, if they alone leave too little for this job."""
        held = [h for h in self.ticket.look().holders if h.held_until and h.run_id in run_ids]
        is_short = not Line(held).has_room_for(replace(self.ticket.claimant, filled={}))
        return [holder.marker for holder in held] if is_short else []

    def _look(self, survey_seconds: float) -> bool:
        line = self.ticket.look()
        self.ticket.update(self._with_candidates(line, survey_seconds))
        if line.has_room_for(self.ticket.claimant):
            return True
        self.obstacle = line.obstacle(self.ticket.claimant)
        self._next_look = time.monotonic() + _SECONDS_FOR_EACH_AHEAD * len(line.ahead)
        return False

    def _with_candidates(self, line: Line, survey_seconds: float) -> Claimant:
        """The claimant with the GPUs that would do now, the idlest first, and the filled ones."""
        claimant, gpus = self.ticket.claimant, self._healthy(self._fitting)
        if claimant.within:  # What is on those GPUs is the outer job's own.
            return replace(claimant, candidates=tuple(gpus))
        # Only the first in line that wants a GPU asks NVML. The others take its word.
        told = {gpu: how for waiter in line.ahead for gpu, how in waiter.filled.items()}
        filled = {gpu: told[gpu] for gpu in gpus if gpu in told and not self._shares}
        if len(gpus) - len(filled) >= claimant.count:
            unknown = [gpu for gpu in gpus if gpu not in line.spoken_for and gpu not in filled]
            self._survey(unknown, survey_seconds)
            if not self._shares:
                filled |= {g: f"{self._uses[g]}" for g in unknown if self._uses[g].fills_it}
        uses = {gpu: self._uses.get(gpu, OutsideUse()) for gpu in gpus}
        # A first attempt finds a broken GPU, and has it avoided. The retries are too few for that.
        sound = [gpu for gpu in gpus if not uses[gpu].is_broken]
        if self._is_retry and len(sound) >= claimant.count:
            gpus = sound
        best = sorted(gpus, key=lambda gpu: uses[gpu].rank)
        return replace(claimant, candidates=tuple(best), filled=filled)

    def _survey(self, gpus: Sequence[str], seconds: float) -> None:
        """Learns who else uses the GPUs, unless that is known and no older than `seconds`."""
        began = time.monotonic()
        is_fresh = began - self._surveyed < max(seconds, 10 * self._survey_took)
        if not gpus or (is_fresh and self._uses.keys() >= set(gpus)):
            return
        earlier, self._uses = self._uses, outside_use(gpus)
        for gpu in earlier.keys() & self._uses.keys():
            if _is_filled_by_the_same(earlier[gpu], self._uses[gpu]):
                self._uses[gpu] = earlier[gpu]  # Or each change of size would be news.
        self._surveyed = time.monotonic()
        self._survey_took = self._surveyed - began


def _is_filled_by_the_same(one: OutsideUse, other: OutsideUse) -> bool:
    ours, theirs = ({process.pid for process in use.processes} for use in (one, other))
    return one.fills_it and other.fills_it and ours == theirs


def _within(outer: Claimant, claimant: Claimant) -> Claimant:
    """The claim of a job whose run is inside another job. Such jobs share that one's lease."""
    gpus = tuple(gpu for gpu in claimant.candidates if gpu in outer.holds)
    if len(gpus) < claimant.count:
        found = f"the job that it runs in has {len(gpus) or 'none'}"
        raise NoRunnerError(f"it asks for {count_of(claimant.count, 'GPU')}, and {found}")
    shares = (Limit("cpus", "job", outer.cpus), Limit("memory", "job", outer.memory))
    limits = (*claimant.limits, *(limit for limit in shares if limit.size))
    return replace(claimant, candidates=gpus, limits=limits, within=outer.marker)


@cache
def _enclosing_markers() -> list[str]:
    """The markers of the jobs that this process runs in, the innermost first."""
    prefix, pid = f"{MARKER}=".encode(), os.getppid()
    markers = [os.environ.get(MARKER, "")]
    while fields := process_table.stat(pid):  # A tool such as tox passes few variables on.
        entries = (entry for entry in process_table.environment(pid) if entry.startswith(prefix))
        markers += (os.fsdecode(entry.removeprefix(prefix)) for entry in entries)
        pid = int(fields[1])
    return list(filter(None, markers))
