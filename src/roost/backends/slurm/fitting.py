"""Decides what a run's jobs ask Slurm for, and asks for less where Roost's choice was too much.

The site's limits are known beforehand, unless it hides them or its submit plugin moves the job to
another partition or QOS. Then they are learned from Slurm's objections.
"""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from roost.backends.slurm.reasons import is_about_accounts, is_short_of_budget
from roost.planning.legs import NO_LIMIT_MINUTES, has_own_timeout
from roost.slurm.accounts import Limit
from roost.slurm.cluster import Cluster
from roost.slurm.commands import QueueEntry, leading_number
from roost.slurm.request import Request, make_request, named_options
from roost.store.files import fresh, write_whole
from roost.worker.spec import JobSpec

_MINUTES_TO_WIND_UP = 2  # Slurm's limit is later than the job's, which ends it more gently.
_LESSONS = "slurm-limits.json"  # a cache in the run's folder
_FRESH_SECONDS = 600
_USUAL_HOURS = (30 * 24, 14 * 24, 7 * 24, 5 * 24, 72, 48, 24, 12, 8, 6, 4, 3, 2, 1)
_USUAL_MINUTES = (*(60 * hours for hours in _USUAL_HOURS), 30, 20, 15, 10, 5, 2, 1)
_TOO_LONG = re.compile(
    r"Max\w*(Wall|Minutes|Mins)|Grp\w*RunMinutes|PartitionTimeLimit"
    r"|^sbatch: [^;]*Requested time limit is invalid"
)
_NOT_THE_SHARE = re.compile(
    r"(Max|Grp)[\w ]*(GRES|Jobs|Submit|Minutes|Mins|Wall)|NodeLimit|NotAllowed|Reservation"
    r"|Dependency|Invalid ?([Aa]ccount|QOS|qos)|use this partition"
)
_SHARES = {"cpus-per-task": ("cpu", "Cpu|Billing", 1), "mem": ("mem", "Mem|Billing", 512)}


def minutes_to_ask(timeout_minutes: float) -> int:
    """The time limit for a job with this timeout. Slurm shows one of over a year as INVALID."""
    return math.ceil(min(timeout_minutes + _MINUTES_TO_WIND_UP, NO_LIMIT_MINUTES))


class _Lessons(Struct):
    """What Slurm's objections have shown about one kind of request."""

    limits: list[Limit] = []
    with_share: bool = True


class Fitter:
    """Makes the requests of one run."""

    def __init__(self) -> None:
        self._cluster, self._read = Cluster(), time.monotonic()
        self._lessons: dict[str, _Lessons] | None = None
        self._reasons: set[str] = set()  # those for which the limits have been read again

    @property
    def cluster(self) -> Cluster:
        if time.monotonic() - self._read > _FRESH_SECONDS:
            self._cluster, self._read = Cluster(), time.monotonic()
        return self._cluster

    def hear(self, reason: str) -> None:
        """Read the limits again when Slurm first gives a reason that a change to them would."""
        if is_about_accounts(reason) and reason not in self._reasons:
            self._reasons.add(reason)
            self._read = -math.inf

    def request(self, spec: JobSpec, avoided: Sequence[str] = ()) -> Request:
        minutes = minutes_to_ask(spec.plan.timeout_minutes + spec.hold_seconds / 60)
        lessons = self._lessons_for(spec)
        return make_request(
            spec.runner, minutes, self.cluster, avoided, lessons.with_share, lessons.limits
        )

    def ask_for_less(
        self, spec: JobSpec, asked: Request, objection: str, entry: QueueEntry | None = None
    ) -> bool:
        """Learn from Slurm's objection to a request. True if the job's next one will differ."""
        differs = self._learn(spec, asked, objection, entry)
        with suppress(OSError):  # For later turns, which could not wait to learn it all again.
            write_whole(spec.run.path / _LESSONS, msgspec.json.encode(self._lessons))
        return differs

    def _learn(
        self, spec: JobSpec, asked: Request, objection: str, entry: QueueEntry | None
    ) -> bool:
        is_too_long = _TOO_LONG.search(objection) or is_short_of_budget(objection, self.cluster)
        lessons = self._lessons_for(spec)

        def differs() -> bool:
            request = self.request(spec)
            return (request.minutes, request.share) != (asked.minutes, asked.share)

        if entry:
            found = self.cluster.limits(entry.account, entry.qos, ",".join(entry.partitions))
            lessons.limits += set(found).difference(lessons.limits)
        if differs():
            return True
        if any(limit.most == 0 for limit in lessons.limits if limit.resource == "minutes"):
            return False
        if not is_too_long and (not asked.share or _NOT_THE_SHARE.search(objection)):
            return False
        if is_too_long:
            shorter = [minutes for minutes in _USUAL_MINUTES if minutes < (asked.minutes or 0)]
            lessons.limits += [Limit("MaxWall", "minutes", n, "Slurm") for n in shorter[:1]]
        elif halves := _halves(asked, objection):
            lessons.limits += halves
        else:
            lessons.with_share = False
        return differs()

    def notes(self, spec: JobSpec, request: Request) -> Iterator[str]:
        """What the user should know of a request that is less than the job would expect."""
        wanted, minutes = int(spec.plan.timeout_minutes), request.minutes
        if minutes is not None and minutes < wanted and has_own_timeout(spec.job, spec.plan):
            yield f"it asks for {wanted} minutes, but {request.shortened_by} allows only {minutes}"
        if not self._lessons_for(spec).with_share:
            yield "Slurm refused its GPUs' share of the CPUs and memory, so it gets the default"

    def _lessons_for(self, spec: JobSpec) -> _Lessons:
        if self._lessons is None:
            self._lessons = {}
            with suppress(OSError, msgspec.DecodeError):
                content = fresh(spec.run.path / _LESSONS).read_bytes()
                self._lessons = msgspec.json.decode(content, type=dict[str, _Lessons])
        return self._lessons.setdefault(repr(named_options(spec.runner)), _Lessons())


def _halves(asked: Request, objection: str) -> list[Limit]:
    """Limits at half of the CPUs or the memory that Roost chose, if Slurm objects to those."""
    return [
        Limit("MaxTRESPerNode", resource, half, "Slurm")
        for option, (resource, words, least) in _SHARES.items()
        if re.search(rf"\b(QOS|Assoc|Max|Grp)[\w ]*({words})", objection)
        and (half := leading_number(asked.share.get(option, "")) // 2) >= least
    ]
