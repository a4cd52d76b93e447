"""Puts the waiting jobs in order, and says of each who is in its way.

Jobs that wait for the same thing form a line. Its *holders* have that thing now.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from roost.admission.line import Claimant, Line
from roost.admission.slots import ServerSlots, read_parallel, title_of
from roost.server.readers.occupants import Mention, Occupant, occupant
from roost.store.home import Home
from roost.store.journal import Cause
from roost.store.view import RunView

_MOST_NAMED = 3
# The nearer that a job is to starting, the higher up it is listed.
_ORDER: tuple[Cause, ...] = (
    *("", "lease", "slot", "slurm", "fetch"),
    *("run", "max-parallel", "group", "review"),
)


class Queue:
    """All that decides the order, as it is now."""

    def __init__(
        self,
        home: Home,
        leases: Path,
        runs: Mapping[str, RunView],
        running: Sequence[Occupant],
    ) -> None:
        self._home, self._runs, self._running = home, runs, running
        self._slot_holders, self._slot_waiters = ServerSlots(home, leases).look()

    def line_up(self, waiting: Sequence[Occupant]) -> list[Occupant]:
        lines: dict[object, list[Occupant]] = defaultdict(list)
        for job in sorted(waiting, key=lambda job: (_ORDER.index(job.cause), job.since or 0)):
            lines[job.cause, self._line_of(job)].append(job)
        return [job for line in lines.values() for job in self._explained(self._in_order(line))]

    def _line_of(self, job: Occupant) -> object:
        """What tells the job's line from others with its cause."""
        match job.cause:
            case "lease":
                return bool(job.gpus_wanted)
            case "slot":
                return None
            case "slurm":
                return job.runner
            case "run":
                return job.run
            case "max-parallel":
                return job.run, self._runs[job.run].by_key[job.job].listing.parent
            case "group":
                return job.reason  # It names the group and its holder.
        return id(job)

    def _in_order(self, line: list[Occupant]) -> list[Occupant]:
        """A line that is in order of arrival, in the order that it will be served."""
        if line[0].cause not in ("lease", "slot"):
            return line
        # Of a run's jobs that want the same, only the first has a ticket. In a server's run, each
        # of the others goes to the back once it gets one.
        places = {title: at for at, title in reversed(list(enumerate(self._slot_waiters)))}
        turns, ranked = Counter[object](), []
        for job in line:
            run, alike = self._runs.get(job.run), (job.run, job.gpus_wanted)
            place = places.get(title_of(job.run), len(places)) if job.cause == "slot" else 0
            ranked.append(((turns[alike] if run and run.record.served else 0, place), job))
            turns[alike] += 1
        return [job for _, job in sorted(ranked, key=lambda pair: pair[0])]

    def _explained(self, line: list[Occupant]) -> Iterator[Occupant]:
        holders, ahead = self._holders(line[0]), list[Mention]()
        # A workflow's jobs wait for its group as one, and began to at the same time.
        for _, party in groupby(line, lambda j: (j.run, j.since) if j.cause == "group" else j):
            before, count = tuple(ahead[:_MOST_NAMED]), len(ahead)
            for job in party:
                job = job if job.cause == "lease" else _behind(job, holders)
                yield replace(job, ahead=before, ahead_count=count)
                ahead += [] if job.waits_for_outsiders else [job.mention]

    def _holders(self, job: Occupant) -> list[Mention]:
        """Who has what the job's line waits for. For a lease, that differs from job to job."""
        match job.cause:
            case "slot":
                counts_gpu_jobs = read_parallel(self._home)
                return [
                    other.mention
                    for other in self._running
                    if other.backend == "local" and title_of(other.run) in self._slot_holders
                    if counts_gpu_jobs or not other.gpus_wanted
                ]
            case "run":
                return [other.mention for other in self._running if other.run == job.run]
            case "max-parallel":
                run = self._runs[job.run]
                legs = run.by_key[run.by_key[job.job].listing.parent].children
                begun = (leg for leg in legs if not leg.conclusion and leg.cause != "max-parallel")
                return [occupant(run, leg).mention for leg in begun]
            case "group":
                records = (run.record for id, run in self._runs.items() if id in job.reason)
                return [Mention(r.id, "", r.title, r.event.started_by) for r in records]
        return []


def with_lease_holders(
    tickets: Sequence[tuple[Claimant, Occupant]],
) -> Iterator[tuple[Claimant, Occupant]]:
    """The tickets again, and for each job in line those that hold what it lacks."""
    holders = [pair for pair in tickets if pair[0].has_lease]
    earlier: dict[str, list[Claimant]] = defaultdict(list)  # by the lease that they would share
    for claim, job in tickets:
        if not claim.has_lease:
            peers = [other for other, _ in holders if other.within == claim.within]
            rivals, _ = Line(peers, earlier[claim.within]).rivals(claim)
            job = _behind(job, [holder.mention for other, holder in holders if other in rivals])
            earlier[claim.within].append(claim)
        yield claim, job


def _behind(job: Occupant, holders: Sequence[Mention]) -> Occupant:
    return replace(job, holders=tuple(holders[:_MOST_NAMED]), holder_count=len(holders))
