"""Whose turn it is for this machine's GPUs, CPUs and memory. Nothing here does I/O.

A job may start if it fits beside those that run and those that came before it. So small requests
cannot starve a large one, and the first in line waits only for jobs that run.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from roost.admission.capacity import Limit
from roost.planning.runners import count_of
from roost.times import clock_time

STILL_LOCKED = "held by a process that is ending"
_MOST_NAMED = 3


class Claimant(Struct, frozen=True, omit_defaults=True):
    """What a ticket says. Earlier releases read and write only the fields up to `holds`."""

    user: str
    run_id: str
    job: str
    count: int  # of GPUs
    candidates: tuple[str, ...]  # the best first
    holds: tuple[str, ...] = ()
    cpus: int = 0
    memory: int = 0  # bytes
    limits: tuple[Limit, ...] = ()
    granted: bool = False
    filled: dict[str, str] = {}  # the candidates that it will not take, and who fills each
    marker: str = ""  # that of its job's processes
    within: str = ""  # the marker of the job that it runs in, and whose lease it shares
    held_until: float = 0  # Its job has failed, and keeps the lease until then.

    @property
    def run(self) -> str:
        return f"{self.user}'s run {self.run_id}"

    @property
    def has_lease(self) -> bool:
        return self.granted or bool(self.holds)

    @property
    def usable(self) -> list[str]:
        return [gpu for gpu in self.candidates if gpu not in self.filled]

    @property
    def waits_for_outsiders(self) -> bool:
        """Whether it would lack GPUs even if no other job of Roost's had any."""
        return len(self.usable) < self.count

    @property
    def wants(self) -> str:
        return listed([self.count and count_of(self.count, "GPU"), *_amounts([self])])

    def share_of(self, limit: Limit) -> int:
        """How much it takes under the limit. One that asks for more than there is takes all."""
        sizes = {own.name: own.size for own in self.limits if own.kind == limit.kind}
        asked = self.cpus if limit.kind == "cpus" else self.memory
        return min(asked, limit.size, *sizes.values()) if limit.name in sizes else 0


class Line:
    """The jobs that hold a lease and those that came earlier, as one claimant finds them."""

    def __init__(self, holders: Sequence[Claimant], ahead: Sequence[Claimant] = ()) -> None:
        self.holders, self.ahead = holders, ahead
        self.leased = {gpu for holder in holders for gpu in holder.holds}
        self.spoken_for = set(self.leased)
        # One that waits for programs outside Roost may do so for long, so it holds up nobody.
        self._waiters = [waiter for waiter in ahead if not waiter.waits_for_outsiders]
        self._next: list[Claimant] = []  # those for whom CPUs and memory are kept
        awaited: set[str] = set()
        for waiter in self._waiters:
            free = self.free_gpus(waiter)
            if len(free) >= waiter.count or awaited.isdisjoint(waiter.usable):
                self._next.append(waiter)
            if len(free) < waiter.count:
                awaited.update(waiter.usable)
            self.spoken_for.update(free[: waiter.count])

    def free_gpus(self, claimant: Claimant) -> list[str]:
        return [gpu for gpu in claimant.usable if gpu not in self.spoken_for]

    def has_room_for(self, claimant: Claimant) -> bool:
        return len(self.free_gpus(claimant)) >= claimant.count and not self._exceeded(claimant)

    def rivals(self, claimant: Claimant) -> tuple[list[Claimant], list[Claimant]]:
        """The holders of what the claimant lacks, and those ahead of it who want the same."""
        gpus, limits = self._lacking(claimant), self._exceeded(claimant)

        def contends(other: Claimant) -> bool:
            wants_the_same = not gpus.isdisjoint(other.holds or other.candidates)
            return wants_the_same or any(map(other.share_of, limits))

        return list(filter(contends, self.holders)), list(filter(contends, self._waiters))

    def obstacle(self, claimant: Claimant) -> str:
        """Who has what the claimant lacks, and who is ahead."""
        gpus, (holders, waiters) = self._lacking(claimant), self.rivals(claimant)
        by_run: dict[str, list[Claimant]] = {}
        for holder in holders:
            by_run.setdefault(holder.run, []).append(holder)
        reasons = [f"{run} has {holdings(jobs)}{_on_hold(jobs)}" for run, jobs in by_run.items()]
        filled = {gpu: claimant.filled[gpu] for gpu in sorted(gpus) if gpu in claimant.filled}
        reasons += [f"GPU {gpu} {how}" for gpu, how in filled.items()]
        if ahead := [waiter.run for waiter in waiters]:
            reasons.append(f"{len(ahead)} ahead in the queue: {first_few(ahead)}")
        if filled:
            reasons.append("to use a filled GPU anyway, set share = true under [gpus]")
        return "; ".join(reasons) or STILL_LOCKED

    def _lacking(self, claimant: Claimant) -> set[str]:
        """The GPUs that would do for it, unless enough of them are free."""
        return set(claimant.candidates if len(self.free_gpus(claimant)) < claimant.count else ())

    def _exceeded(self, claimant: Claimant) -> list[Limit]:
        everyone = [*self.holders, *self._next, claimant]
        return [
            limit
            for limit in filter(claimant.share_of, claimant.limits)
            if sum(each.share_of(limit) for each in everyone) > limit.size
        ]


def holdings(jobs: Sequence[Claimant]) -> str:
    gpus = ",".join(sorted(gpu for job in jobs for gpu in job.holds))
    return listed([gpus and f"GPU {gpus}", *_amounts(jobs)])


def _on_hold(jobs: Sequence[Claimant]) -> str:
    if not (until := max(job.held_until for job in jobs)):
        return ""
    return f", on hold until {clock_time(until)} or roost cancel {jobs[0].run_id}"


def _amounts(jobs: Sequence[Claimant]) -> list[object]:
    cpus, memory = sum(job.cpus for job in jobs), sum(job.memory for job in jobs)
    return [cpus and count_of(cpus, "CPU"), memory and f"{memory_size(memory)} of memory"]


def memory_size(count: int) -> str:
    """A number of bytes in the units of `mem=`."""
    power = min(4, max(1, (count.bit_length() - 1) // 10))
    return f"{round(count / 1024**power, 1):g}{'KMGT'[power - 1]}" if count else "0"


def listed(parts: Iterable[object]) -> str:
    """Those of the parts that are not empty, as "a, b and c"."""
    *others, last = [str(part) for part in parts if part] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
