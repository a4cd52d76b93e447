"""Submits a run's later jobs and attempts in advance, for a site whose nodes cannot submit.

A booking is the batch job of an attempt that may come. It has the attempt's name and resources, and
waits for the jobs before it through Slurm's dependencies. When the attempt is launched, the backend
finds it by that name. One that turns out not to be needed is cancelled.
"""

from collections.abc import Iterator
from contextlib import suppress

from roost.backends.slurm.backend import SlurmBackend
from roost.backends.slurm.follow_up import FollowUp, dependency, turn_command
from roost.coordinator.absent_runs import keys_above
from roost.coordinator.outlook import ComingJob, Outlook
from roost.coordinator.specs import SpecWriter
from roost.errors import RoostError
from roost.slurm import commands as slurm
from roost.slurm.commands import SlurmError
from roost.store.journal import Booking
from roost.store.view import JournalView
from roost.worker.spec import attempt_marker


class Bookings:
    """Makes and cancels the bookings of one run."""

    def __init__(
        self, specs: SpecWriter, outlook: Outlook, backend: SlurmBackend, follow_up: FollowUp
    ) -> None:
        self._specs, self._outlook = specs, outlook
        self._backend, self._follow_up = backend, follow_up
        self._run = JournalView(specs.home.run(specs.record.id))
        self._has_recorded = False

    def make(self) -> None:
        """Book every attempt that may still come. Raises RoostError if that cannot be done."""
        jobs = list(self._unfinished())
        parallel, most = self._specs.record.options.parallel, self._specs.config.slurm.max_submitted
        if parallel and parallel < len(jobs):
            raise RoostError("--parallel holds some back")
        for job in (job for job in jobs if job.uncertainty):
            raise RoostError(f'"{job.preview.name}" {job.uncertainty}')
        if (count := sum(len(self._coming(job)) for job in jobs)) >= most:
            raise RoostError(f"they are {count}, and max-submitted under [slurm] is {most}")
        held = dict(self._follow_up.current.bookings)
        outdated: list[str] = []
        try:
            chains: dict[str, list[str]] = {}
            for job in jobs:
                chains[job.key] = self._book(job, chains, held, outdated)
        finally:
            if held != self._follow_up.current.bookings or not self._has_recorded:
                self._record(held, outdated)

    def drop_needless(self) -> None:
        """Cancel the bookings of jobs that have ended."""
        if held := self._follow_up.current.bookings:
            keys = {job.key for job in self._unfinished()}
            kept = {name: booking for name, booking in held.items() if booking.key in keys}
            if len(kept) < len(held):
                self._record(kept, [b.id for name, b in held.items() if name not in kept])

    def drop_all(self, obstacle: str = "") -> None:
        """Cancel all but those whose attempts have been launched."""
        if held := self._follow_up.current.bookings.values():
            self._run.refresh(wait=False)
            unused = [b.id for b in held if b.attempt > self._launched(b.key)]
            self._record({}, unused, obstacle)

    def _book(
        self,
        job: ComingJob,
        chains: dict[str, list[str]],
        held: dict[str, Booking],
        outdated: list[str],
    ) -> list[str]:
        """Book the job's attempts, each after those before it. Returns their ids, with its own."""
        run_id, launched = self._specs.record.id, self._launched(job.key)
        current = self._backend.awaited.get(attempt_marker(run_id, job.key, launched))
        chain = [current] if current else []
        before = job.needs
        needs = [id for key, ids in chains.items() if f"{key}.".startswith(before) for id in ids]
        for attempt in self._coming(job):
            name, after = attempt_marker(run_id, job.key, attempt), tuple(chain or needs)
            earlier = held.get(name)
            if not (earlier and set(after) <= set(earlier.after)):
                held[name] = Booking(self._submit(job, attempt, after), job.key, attempt, after)
                outdated += [earlier.id] if earlier else []
            chain.append(held[name].id)
        return chain

    def _submit(self, job: ComingJob, attempt: int, after: tuple[str, ...]) -> str:
        specs = self._specs
        start = job.start(specs)
        spec, _ = specs.write(start, specs.place(start)[0], attempt)
        spec.record_folder.path.parent.mkdir(parents=True, exist_ok=True)
        options = [*self._backend.options_for(spec), *dependency(after, ",")]
        turn = turn_command(specs.config.slurm, specs.home, specs.record.id)
        return slurm.submit(options, [*turn, job.key, str(attempt)])

    def _record(self, held: dict[str, Booking], unused: list[str], obstacle: str = "") -> None:
        self._has_recorded = True
        self._follow_up.record_bookings(held, unused, obstacle)
        self._backend.withdrawn.update(unused)
        if unused:
            with suppress(SlurmError):  # One that starts all the same ends by itself.
                slurm.withdraw(*reversed(unused))

    def _unfinished(self) -> Iterator[ComingJob]:
        self._run.refresh(wait=False)
        ended = {key for key, job in self._run.by_key.items() if job.conclusion}
        for job in self._outlook.jobs:
            calls = (job.key, *keys_above(job.key))
            if ended.isdisjoint([*calls, *(key.rpartition(".")[0] for key in calls)]):
                yield job

    def _launched(self, key: str) -> int:
        return len(job.attempts) if (job := self._run.by_key.get(key)) else 0

    def _coming(self, job: ComingJob) -> range:
        """The numbers of the attempts that the job may still make."""
        seen, direct = self._run.by_key.get(job.key), self._specs.record.options.direct
        limits = [attempt.requeue_limit for attempt in seen.attempts] if seen else []
        requeues = max([direct.requeues if direct else 0, *limits])
        return range(self._launched(job.key) + 1, 2 + requeues + self._specs.config.slurm.retries)
