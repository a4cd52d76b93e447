"""Gets each started job onto a backend, once there is room for it, and sees it to its end."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise, takewhile

import msgspec

from roost.backends.base import Backend, Gone, Noted
from roost.backends.forking import fork_detached
from roost.backends.local import LocalBackend
from roost.coordinator import bad_nodes, endings, local_resources
from roost.coordinator.decisions import Start, Stop
from roost.coordinator.job_queue import Job, JobQueue
from roost.coordinator.reservation import Reservation, needs_lease, server_slots
from roost.coordinator.specs import SpecWriter
from roost.errors import InfrastructureError, RoostError
from roost.planning.runners import OtherSystemError
from roost.store.files import write_whole
from roost.store.journal import JobConcluded, JobLaunched, JobWaiting
from roost.store.view import AttemptView
from roost.worker.refusal import refuse_if_unfit


class Dispatcher:
    """Queues, launches and retries jobs. `launched` has an earlier coordinator's launches."""

    def __init__(
        self,
        specs: SpecWriter,
        journal: Callable[[JobLaunched | JobWaiting], None],
        launched: Mapping[str, JobLaunched],
        is_barred: Callable[[str], bool],
    ) -> None:
        """`is_barred` says whether the job with a key must not start now."""
        self._specs = specs
        self._journal = journal
        self._launched = launched
        self._is_barred = is_barred
        self._backends: dict[str, Backend] = {}
        self._waiting = JobQueue()
        self._running: dict[str, Job] = {}
        self._slots_taken = self._local_jobs = 0
        self._server_slots = server_slots(specs.home, specs.record, specs.config.gpus)
        self._last_full = 0  # when a job that needs a lease last found no slot, in nanoseconds
        self._ended: list[JobConcluded] = []

    def start(self, start: Start) -> None:
        earlier = self._launched.get(start.key)
        try:
            runner, note = self._specs.place(start)
            attempt = earlier.attempt if earlier else 1
            if earlier:
                runner = msgspec.structs.replace(earlier.runner, env=runner.env)
            job = Job(start, note, *self._specs.write(start, runner, attempt))
            if earlier and (not job.is_local or job.spec.record_folder.path.exists()):
                self._launch(job)
                return
            refuse_if_unfit(job.spec)
            if job.is_local:
                local_resources.check_fits(runner, self._specs.config.gpus)
            else:
                from roost.worker.prefetch import needs_prefetch

                job.needs_fetch = needs_prefetch(job.spec)
            self._waiting.add(job)
        except OtherSystemError as error:
            self._ended.append(JobConcluded(start.key, "skipped", str(error)))
        except RoostError as error:
            self._ended.append(_failure(start.key, error))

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
                self._report_waiting(self._running[news.key], news.reason)
        ended, self._ended = self._ended, []
        return ended

    def admit(self) -> None:
        """Launches what there is room for, in order of arrival."""
        slots = self._specs.record.options.parallel or local_resources.default_parallelism()
        while any(self._try(job, slots) for job in self._waiting.front(self._is_barred, slots)):
            pass

    @property
    def has_news(self) -> bool:
        return bool(self._ended)

    def wakeups(self) -> list[int]:
        return [fd for backend in self._backends.values() for fd in backend.wakeups()]

    def close(self) -> None:
        for backend in self._backends.values():
            backend.close()
        if self._server_slots:
            self._server_slots.sweep()

    def _takes_a_slot(self, job: Job) -> bool:
        """Whether it counts against --parallel. By default, GPUs, Slurm and a server set limits."""
        is_cpu_job = job.is_local and not job.spec.runner.gpus
        return bool(self._specs.record.options.parallel) or (is_cpu_job and not self._server_slots)

    def _try(self, job: Job, slots: int) -> bool:
        """Launches the job if it can. True if it has left the queue, by that or by failing."""
        is_full = job.is_local and self._local_jobs >= local_resources.most_jobs()
        if is_full or (self._takes_a_slot(job) and self._slots_taken >= slots):
            self._leave_lines(job)  # Others must not wait behind a job that cannot start.
            if needs_lease(job.spec.runner):
                self._last_full = time.time_ns()
            if job.waiting_for:  # That reason holds no longer.
                self._report_waiting(job, "waiting for another job of this run to end")
            return False
        try:
            if not (self._has_reserved(job) and self._has_fetched(job)):
                return False
            self._launch(job)
            self._waiting.remove(job)
        except (RoostError, OSError) as error:
            self._give_up(job, _failure(job.spec.key, error))
        return True

    def _count(self, job: Job, change: int) -> None:
        self._slots_taken += change if self._takes_a_slot(job) else 0
        self._local_jobs += change if job.is_local else 0

    def _backend(self, job: Job) -> Backend:
        name = job.spec.runner.backend
        if name not in self._backends:
            if job.is_local:
                self._backends[name] = LocalBackend()
            else:
                from roost.backends.slurm.backend import SlurmBackend

                self._backends[name] = SlurmBackend(self._specs.config.slurm, self._is_barred)
        return self._backends[name]

    def _has_reserved(self, job: Job) -> bool:
        """Whether a local job has got its lease and its server's slot, if it needs either."""
        spec, slots = job.spec, self._server_slots
        if not job.is_local:
            return True
        if not needs_lease(spec.runner):  # One that does is checked for as long as it waits.
            if not (spec.mode.inherits_environment and "SLURM_JOB_ID" in os.environ):
                bad_nodes.healthy_gpus(spec.home, spec.runner, ())
            if not slots:
                return True
        since = max(job.arrived, self._last_full)  # A wait for a slot earns no place for a lease.
        reservation = job.reservation = job.reservation or Reservation(
            spec, job.start.name, self._specs.config.gpus, slots, since
        )
        if not reservation.try_to_take():
            self._report_line(job, reservation)
            return False
        if lease := reservation.lease:
            job.spec = msgspec.structs.replace(spec, gpus=lease.ticket.claimant.holds or spec.gpus)
            job.note = "; ".join(filter(None, (job.note, lease.shortfall)))
        return True

    def _report_line(self, front: Job, reservation: Reservation) -> None:
        waiting = f"waiting for {reservation.wants}"
        self._report_waiting(front, f"{waiting}: {reservation.obstacle}")
        untold = takewhile(
            lambda pair: not pair[0].waiting_for, pairwise(self._waiting.newest_first(front))
        )
        for later, earlier in reversed(list(untold)):
            self._report_waiting(later, f'{waiting}: behind "{earlier.start.name}" of this run')

    def _has_fetched(self, job: Job) -> bool:
        if not job.needs_fetch:
            return True
        if job.fetcher is None:
            from roost.worker.prefetch import prefetch

            output = job.spec.run.coordinator_output
            job.fetcher = fork_detached(partial(prefetch, job.spec, job.secrets), output)
        elif os.waitpid(job.fetcher, os.WNOHANG)[0]:
            job.fetcher = None
            return True
        else:
            self._report_waiting(job, "fetching its actions and images")
        return False

    def _launch(self, job: Job) -> None:
        spec = job.spec
        self._journal(JobLaunched(spec.key, spec.attempt, spec.runner, job.note))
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
        if why and not job.stop_reason:
            spec = msgspec.structs.replace(job.spec, attempt=number + 1)
            self._waiting.add(Job(job.start, why, spec, job.secrets))
        else:
            self._ended.append(endings.conclusion(gone, job.spec, attempt, job.stop_reason))

    def _give_up(self, job: Job, conclusion: JobConcluded) -> None:
        self._release(job)
        self._waiting.remove(job)
        self._ended.append(conclusion)

    def _release(self, job: Job) -> None:
        self._leave_lines(job)
        if job.fetcher:
            os.kill(job.fetcher, signal.SIGKILL)
            os.waitpid(job.fetcher, 0)
            with suppress(ProcessLookupError):
                os.killpg(job.fetcher, signal.SIGTERM)
        job.fetcher = None

    def _leave_lines(self, job: Job) -> None:
        if job.reservation:
            job.reservation.close()
        job.reservation = None

    def _report_waiting(self, job: Job, reason: str) -> None:
        if reason != job.waiting_for:
            job.waiting_for = reason
            self._journal(JobWaiting(job.spec.key, reason))


def _failure(key: str, error: RoostError | OSError) -> JobConcluded:
    is_the_sites = isinstance(error, InfrastructureError | OSError)
    return JobConcluded(key, "failure", str(error), infrastructure=is_the_sites)
