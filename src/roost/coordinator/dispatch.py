"""Gets each started job onto a backend, once there is room for it, and sees it to its end."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from roost.backends.base import Backend, Gone, Noted
from roost.backends.local import LocalBackend
from roost.coordinator import bad_nodes, endings, local_resources
from roost.coordinator.decisions import Start, Stop
from roost.coordinator.fetching import MAX_FETCHERS, Fetch
from roost.coordinator.held_jobs import enter_hold, find_hold
from roost.coordinator.job_queue import Job, JobQueue
from roost.coordinator.local_resources import default_parallelism, needs_lease
from roost.coordinator.specs import SpecWriter
from roost.errors import InfrastructureError, RoostError, explain
from roost.planning.preparation import PREPARATION, Split
from roost.planning.runners import OtherSystemError, Placement, count_of
from roost.store.files import write_whole
from roost.store.holds import Hold
from roost.store.journal import (
    FETCHING_FIRST,
    Cause,
    JobConcluded,
    JobLaunched,
    JobWaiting,
    JournalEntry,
)
from roost.store.view import AttemptView
from roost.worker.clearing import discard_preparation
from roost.worker.refusal import refuse_if_unfit
from roost.worker.spec import JobSecrets, JobSpec

if TYPE_CHECKING:
    from roost.backends.slurm.backend import SlurmBackend


class LocalJobError(Exception):
    """A turn has come to a job that must run where the run was started. It carries the name."""


class Dispatcher:
    """Queues, launches and retries jobs. `past` is what earlier coordinators journalled."""

    def __init__(
        self,
        specs: SpecWriter,
        journal: Callable[[JobLaunched | JobWaiting], None],
        past: Sequence[JournalEntry],
        is_barred: Callable[[str], bool],
    ) -> None:
        """`is_barred` says whether the job with a key must not start now."""
        self._specs = specs
        self._journal = journal
        self._launched = {entry.key: entry for entry in past if isinstance(entry, JobLaunched)}
        waits = [entry for entry in past if isinstance(entry, JobWaiting | JobLaunched)]
        self._reasons = {
            e.key: e.reason if isinstance(e, JobWaiting) and e.cause != "max-parallel" else ""
            for e in waits
        }
        self._notes = {entry.note for entry in waits}
        self._is_barred = is_barred
        self.is_in_turn = False  # so it is on some node, which may have no network
        self._first_fetch: Fetch | None = None
        self._backends: dict[str, Backend] = {}
        self._waiting = JobQueue()
        self._running: dict[str, Job] = {}
        self._local_jobs = self._cpu_jobs = 0
        self._server_slots = None
        home, record = specs.home, specs.record
        # The second is a forge's run that `roost rerun` repeats.
        if record.served or record.is_of_a_forge:
            from roost.coordinator.reservation import server_slots

            self._server_slots = server_slots(home, record, specs.config.gpus)
        self._last_full = 0  # when a job that needs a lease last found no slot, in nanoseconds
        self._ended: list[JobConcluded] = []

    @cached_property
    def slurm(self) -> "SlurmBackend":
        from roost.backends.slurm.backend import SlurmBackend

        self._backends["slurm"] = backend = SlurmBackend(self._specs.config.slurm, self._is_barred)
        return backend

    def fetch_first(self, jobs: Sequence[tuple[JobSpec, JobSecrets]]) -> None:
        """Fetch what all these jobs need, and launch none until that is done."""
        self._first_fetch = Fetch(jobs)

    @property
    def is_fetching(self) -> bool:
        return bool(self._first_fetch and not self._first_fetch.is_done())

    def note_once(self, note: str) -> None:
        """Tell the user something of the whole run, under the first job that has started."""
        if note in self._notes:
            return
        for job in [*self._running.values(), *self._waiting.front(lambda _: False, 1)][:1]:
            self._notes.add(note)
            self._journal(JobWaiting(job.spec.key, job.waiting_for, note))

    def start(self, start: Start) -> None:
        earlier = self._launched.get(start.key)
        try:
            runner, note = self._specs.place(start)
            attempt = PREPARATION if isinstance(self._specs.split(start, runner), Split) else 1
            attempt = earlier.attempt if earlier else attempt
            if earlier and attempt != PREPARATION:
                runner = msgspec.structs.replace(earlier.runner, env=runner.env)
            job = self._new_job(start, runner, attempt, note)
            for note in self._specs.notes(start, runner):
                job.add_note(note)
            job.waiting_for = self._reasons.get(start.key, "")
            is_claimed = job.spec.record_folder.path.exists()
            if earlier and (is_claimed or not (job.is_local or job.hold)):
                self._hand_to_backend(job)
            else:
                self._queue(job)
        except OtherSystemError as error:
            self._ended.append(JobConcluded(start.key, "skipped", str(error)))
        except (RoostError, OSError) as error:
            if earlier and isinstance(error, OSError):
                raise  # The job may be at work, and a later coordinator can take it up.
            self._ended.append(_failure(start.key, error))

    def _new_job(self, start: Start, runner: Placement, attempt: int, note: str = "") -> Job:
        job = Job(start, note, *self._specs.write(start, runner, attempt))
        if job.is_local and self.is_in_turn:
            raise LocalJobError(start.name)
        job.hold = find_hold(job.spec)
        return job

    def _queue(self, job: Job) -> None:
        """Puts the first attempt on a runner in line. Raises RoostError if it could never start."""
        start = job.start
        if not job.hold:
            refuse_if_unfit(job.spec)
        if job.is_local:
            local_resources.check_fits(job.spec.runner, self._specs.config.gpus)
        elif not self.is_in_turn and self._specs.needs_fetch(start):
            from roost.worker.prefetch import needs_prefetch

            # Other jobs' outputs may name more than was known for the first fetch.
            is_known = self._first_fetch and not start.job.needs and start.key.count("/") == 1
            was_fetched = is_known and not self._specs.is_protected(start)
            job.needs_fetch = needs_prefetch(job.spec) and not was_fetched
        self._waiting.add(job)

    def stop(self, stop: Stop) -> None:
        if job := self._running.get(stop.key):
            job.stop_reason = job.stop_reason or stop.reason
            self._backend(job).stop(stop.key, stop.force)
        elif job := self._waiting.get(stop.key):
            self._give_up(job, JobConcluded(stop.key, "cancelled", stop.reason))

    def collect(self) -> list[JobConcluded]:
        """The jobs that have ended since the last call."""
        for news in [news for backend in self._backends.values() for news in backend.poll()]:
            if isinstance(news, Gone):
                self._finish(self._running.pop(news.key), news)
            elif isinstance(news, Noted):
                self._journal(JobWaiting(news.key, self._running[news.key].waiting_for, news.note))
            else:
                self._report_waiting(self._running[news.key], news.reason, "slurm")
        ended, self._ended = self._ended, []
        return ended

    def admit(self) -> None:
        """Launches what there is room for, in order of arrival."""
        slots = self._specs.record.options.parallel or default_parallelism()
        while any(self._try(job, slots) for job in self._waiting.front(self._is_barred, slots)):
            pass

    @property
    def has_news(self) -> bool:
        return bool(self._ended)

    @property
    def is_idle(self) -> bool:
        return not (self._running or self._waiting)

    @property
    def has_children(self) -> bool:
        """Whether a job or a fetch is running on this machine."""
        fetching = (job.fetch for job in self._waiting.front(self._is_barred, MAX_FETCHERS))
        return self._local_jobs > 0 or self.is_fetching or any(fetching)

    def wakeups(self) -> list[int]:
        return [fd for backend in self._backends.values() for fd in backend.wakeups()]

    def close(self) -> None:
        if self._first_fetch:
            self._first_fetch.abandon()
        for backend in self._backends.values():
            backend.close()
        if self._server_slots:
            self._server_slots.sweep()

    def _limit_reached(self, job: Job, slots: int) -> str:
        """Which of the run's own limits keeps the job back, if any."""
        if self._specs.record.options.parallel:
            is_full = len(self._running) >= slots
        else:  # GPUs, Slurm and a server set their own limits.
            is_full = job.is_cpu_job and not self._server_slots and self._cpu_jobs >= slots
        if is_full:
            return f"--parallel allows {count_of(slots, 'job')}"
        if job.is_local and self._local_jobs >= (most := local_resources.most_jobs()):
            return f"ulimit -n allows {count_of(most, 'job')}"
        return ""

    def _try(self, job: Job, slots: int) -> bool:
        """Launches the job if it can. True if it has left the queue, by that or by failing."""
        if limit := self._limit_reached(job, slots):
            self._wait_for_own_run(job, limit)
            return False
        try:
            if job.hold:
                return self._try_hold(job, job.hold)
            if not (self._has_reserved(job) and self._has_fetched(job)):
                return False
            self._launch(job)
            self._waiting.remove(job)
        except (RoostError, OSError) as error:
            self._give_up(job, _failure(job.spec.key, error))
        return True

    def _try_hold(self, job: Job, hold: Hold) -> bool:
        """Launches the job in the hold. If that has just ended, it queues like any other."""
        if self._specs.needs_fetch(job.start) and not self._has_fetched(job):
            return False
        job.hold = None
        if spec := enter_hold(hold, job.spec, job.secrets):
            job.spec = spec
            self._launch(job)
        self._waiting.remove(job)
        if not spec:
            self._waiting.add(job)
        return True

    def _count(self, job: Job, change: int) -> None:
        self._cpu_jobs += change if job.is_cpu_job else 0
        self._local_jobs += change if job.is_local else 0

    def _backend(self, job: Job) -> Backend:
        if job.is_local and "local" not in self._backends:
            self._backends["local"] = LocalBackend()
        return self._backends["local"] if job.is_local else self.slurm

    def _wait_for_own_run(self, front: Job, limit: str) -> None:
        self._leave_lines(front)  # Others must not wait behind a job that cannot start.
        reason = f"waiting for another job of this run to end: {limit}"
        self._report_waiting(front, reason, "run")
        if needs_lease(front.spec.runner):
            self._last_full = time.time_ns()
            self._report_behind(front, "its turn")  # What holds the front back may change.
        else:
            for later, _ in self._waiting.without_reason(front):
                self._report_waiting(later, reason, "run")

    def _has_reserved(self, job: Job) -> bool:
        """Whether a local job has got its lease and its server's slot, if it needs either."""
        spec = job.spec
        if not job.is_local:
            return True
        if needs_lease(spec.runner):  # The avoided nodes are looked at for as long as it waits.
            return self._reserve(job)
        if not bad_nodes.in_users_allocation(spec):
            bad_nodes.healthy_gpus(spec.home, spec.runner, ())
        return not self._server_slots or self._reserve(job)

    def _reserve(self, job: Job) -> bool:
        from roost.admission.tickets import QueueError
        from roost.coordinator.reservation import Reservation

        since = max(job.arrived, self._last_full)  # A wait for a slot earns no place for a lease.
        reservation = job.reservation = job.reservation or Reservation(
            job.spec, job.start.name, self._specs.config.gpus, self._server_slots, since
        )
        try:
            has_all = reservation.try_to_take()
        except QueueError as error:
            if not job.is_cpu_job:
                raise
            self._leave_lines(job)
            self._server_slots = None  # From now on, the run keeps to a limit of its own.
            job.add_note(f"nothing is reserved for it: {error}")
            return True
        if has_all:
            job.spec = msgspec.structs.replace(job.spec, gpus=reservation.gpus or job.spec.gpus)
            job.add_note(reservation.shortfall)
        else:
            reason = f"waiting for {reservation.wants}: {reservation.obstacle}"
            self._report_waiting(job, reason, reservation.cause)
            self._report_behind(job, reservation.wants)
        return has_all

    def _report_behind(self, front: Job, wants: str) -> None:
        for later, earlier in self._waiting.without_reason(front):
            behind = f'behind "{earlier.start.name}" of this run'
            self._report_waiting(later, f"waiting for {wants}: {behind}", front.cause)

    def _has_fetched(self, job: Job) -> bool:
        if self.is_fetching:
            self._wait_for_fetch(job, FETCHING_FIRST)
            return False
        if not job.needs_fetch:
            return True
        job.fetch = job.fetch or Fetch([(job.spec, job.secrets)])
        if not (is_done := job.fetch.is_done()):
            self._wait_for_fetch(job, "fetching its actions and images")
        return is_done

    def _wait_for_fetch(self, job: Job, reason: str) -> None:
        self._report_waiting(job, reason, "fetch")
        self._report_behind(job, "its turn")

    def _launch(self, job: Job) -> None:
        self._journal(JobLaunched(job.spec.key, job.spec.attempt, job.spec.runner, job.note))
        job.waiting_for = ""
        self._hand_to_backend(job)

    def _hand_to_backend(self, job: Job) -> None:
        spec = job.spec
        if not spec.record_folder.path.exists():
            spec.record_folder.path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(spec.record_folder.spec, msgspec.json.encode(spec))
        self._backend(job).start(spec, job.secrets, job.reservation.fds if job.reservation else ())
        self._running[spec.key] = job
        self._count(job, +1)
        self._release(job)

    def _finish(self, job: Job, gone: Gone) -> None:
        self._count(job, -1)
        attempt, number = AttemptView(job.spec.record_folder), job.spec.attempt
        attempt.refresh(wait=False)
        bad_nodes.remember(job.spec, attempt)
        why = endings.reason_to_retry(gone, job.spec, attempt, self._specs.config.slurm.retries)
        if attempt.is_prepared and not (gone.cancelled or job.stop_reason):
            self._go_on_after_preparation(job.start)
        elif why and not job.stop_reason:
            spec = msgspec.structs.replace(job.spec, attempt=number + 1, hold="")
            self._waiting.add(
                Job(job.start, why, self._specs.going_on(spec, job.start), job.secrets)
            )
        else:
            self._conclude(job, endings.conclusion(gone, job.spec, attempt, job.stop_reason))

    def _go_on_after_preparation(self, start: Start) -> None:
        try:
            self._queue(self._new_job(start, self._specs.place(start)[0], 1))
        except (RoostError, OSError) as error:
            self._ended.append(_failure(start.key, error))

    def _give_up(self, job: Job, conclusion: JobConcluded) -> None:
        self._release(job)
        self._waiting.remove(job)
        self._conclude(job, conclusion)

    def _conclude(self, job: Job, conclusion: JobConcluded) -> None:
        spec = job.spec
        is_for_resume = spec.resumes or (spec.is_resumable and conclusion.status == "failure")
        if spec.prepared_steps and not is_for_resume:
            with suppress(OSError):
                discard_preparation(spec)
        self._ended.append(conclusion)

    def _release(self, job: Job) -> None:
        self._leave_lines(job)
        if job.fetch:
            job.fetch.abandon()

    def _leave_lines(self, job: Job) -> None:
        if job.reservation:
            job.reservation.close()
        job.reservation = None

    def _report_waiting(self, job: Job, reason: str, cause: Cause) -> None:
        job.cause, runner = cause, job.spec.runner
        if reason != job.waiting_for:
            job.waiting_for = reason
            self._journal(JobWaiting(job.spec.key, reason, "", cause, runner.gpus * runner.nodes))


def _failure(key: str, error: RoostError | OSError) -> JobConcluded:
    is_the_sites = isinstance(error, InfrastructureError | OSError)
    reason = explain(error) if isinstance(error, OSError) else str(error)
    return JobConcluded(key, "failure", reason, infrastructure=is_the_sites)
