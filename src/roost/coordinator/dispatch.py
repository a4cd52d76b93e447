"""Gets each started job onto a backend, once there is room for it, and sees it to its end."""

import os
import signal
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec
from msgspec import Struct

from roost.admission.gpu_leases import GpuTicket
from roost.backends.base import Backend, Gone
from roost.backends.forking import fork_detached
from roost.backends.local import LocalBackend
from roost.coordinator import endings, local_resources
from roost.coordinator.decisions import Start, Stop
from roost.coordinator.specs import SpecWriter
from roost.errors import RoostError
from roost.planning.runners import OtherSystemError, count_of
from roost.store.files import write_whole
from roost.store.journal import JobConcluded, JobLaunched, JobWaiting
from roost.store.view import AttemptView
from roost.worker.refusal import refuse_if_unfit
from roost.worker.spec import JobSecrets, JobSpec

_MAX_FETCHERS = 4


class _Job(Struct):
    start: Start
    note: str
    spec: JobSpec
    secrets: JobSecrets
    ticket: GpuTicket | None = None
    fetcher: int | None = None
    fetched: bool = False
    waiting_for: str = ""
    stop_reason: str = ""

    @property
    def is_local(self) -> bool:
        return self.spec.runner.backend == "local"


class Dispatcher:
    """Queues, launches and retries jobs. `launched` has an earlier coordinator's launches."""

    def __init__(
        self,
        specs: SpecWriter,
        journal: Callable[[JobLaunched | JobWaiting], None],
        launched: Mapping[str, JobLaunched],
    ) -> None:
        self._specs = specs
        self._journal = journal
        self._launched = launched
        self._backends: dict[str, Backend] = {}
        # Apart, so that a long queue for the slots need not be looked through.
        self._waiting_for_slot: dict[str, _Job] = {}
        self._waiting_for_other: dict[str, _Job] = {}
        self._waiting = ChainMap(self._waiting_for_slot, self._waiting_for_other)
        self._running: dict[str, _Job] = {}
        self._ended: list[JobConcluded] = []

    def start(self, start: Start) -> None:
        earlier = self._launched.get(start.key)
        try:
            runner, note = self._specs.place(start)
            attempt = earlier.attempt if earlier else 1
            if earlier:
                runner = msgspec.structs.replace(earlier.runner, env=runner.env)
            job = _Job(start, note, *self._specs.write(start, runner, attempt))
            if earlier and (not job.is_local or job.spec.record_folder.path.exists()):
                self._launch(job)
                return
            refuse_if_unfit(job.spec)
            if job.is_local:
                local_resources.check_fits(runner, self._specs.config.gpus)
            self._queue_of(job)[start.key] = job
        except OtherSystemError as error:
            self._ended.append(JobConcluded(start.key, "skipped", str(error)))
        except RoostError as error:
            self._ended.append(JobConcluded(start.key, "failure", str(error)))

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
            else:
                self._report_waiting(self._running[news.key], news.reason)
        ended, self._ended = self._ended, []
        return ended

    def admit(self) -> None:
        """Launches what there is room for, in order of arrival."""
        room = self._specs.record.options.parallel or local_resources.default_parallelism()
        room -= sum(map(self._takes_a_slot, self._running.values()))
        next_in_line = islice(self._waiting_for_slot.values(), max(0, room))
        for job in [*self._waiting_for_other.values(), *next_in_line]:
            try:
                is_ready = self._has_gpus if job.is_local else self._has_fetched
                if is_ready(job):
                    self._launch(job)
                    del self._queue_of(job)[job.spec.key]
            except (RoostError, OSError) as error:
                self._give_up(job, JobConcluded(job.spec.key, "failure", str(error)))

    @property
    def has_news(self) -> bool:
        return bool(self._ended)

    def wakeups(self) -> list[int]:
        return [fd for backend in self._backends.values() for fd in backend.wakeups()]

    def close(self) -> None:
        for backend in self._backends.values():
            backend.close()

    def _takes_a_slot(self, job: _Job) -> bool:
        """Whether it counts against --parallel. By default, GPUs and Slurm set their own limits."""
        is_cpu_job = job.is_local and not job.spec.runner.gpus
        return is_cpu_job or bool(self._specs.record.options.parallel)

    def _queue_of(self, job: _Job) -> dict[str, _Job]:
        return self._waiting_for_slot if self._takes_a_slot(job) else self._waiting_for_other

    def _backend(self, job: _Job) -> Backend:
        name = job.spec.runner.backend
        if name not in self._backends:
            if job.is_local:
                self._backends[name] = LocalBackend()
            else:
                from roost.backends.slurm.backend import SlurmBackend

                self._backends[name] = SlurmBackend(self._specs.config.slurm)
        return self._backends[name]

    def _has_gpus(self, job: _Job) -> bool:
        runner, settings = job.spec.runner, self._specs.config.gpus
        if not runner.gpus:
            return True
        if job.ticket is None:
            run_id, name = job.spec.run_id, job.start.name
            job.ticket = local_resources.join_gpu_queue(runner, settings, run_id, name)
        if job.ticket.try_to_take():
            job.spec = msgspec.structs.replace(job.spec, gpus=job.ticket.claimant.holds)
            return True
        obstacle = job.ticket.obstacle() or "held by a process that is ending"
        self._report_waiting(job, f"waiting for {count_of(runner.gpus, 'GPU')}: {obstacle}")
        return False

    def _has_fetched(self, job: _Job) -> bool:
        from roost.worker.prefetch import needs_prefetch, prefetch

        if job.fetched or not needs_prefetch(job.spec):
            return True
        if job.fetcher is None:
            if sum(other.fetcher is not None for other in self._waiting.values()) < _MAX_FETCHERS:
                output = job.spec.run.coordinator_output
                job.fetcher = fork_detached(partial(prefetch, job.spec, job.secrets), output)
        elif os.waitpid(job.fetcher, os.WNOHANG)[0]:
            job.fetcher, job.fetched = None, True
        else:
            self._report_waiting(job, "fetching its actions and images")
        return job.fetched

    def _launch(self, job: _Job) -> None:
        spec = job.spec
        self._journal(JobLaunched(spec.key, spec.attempt, spec.runner, job.note))
        if not spec.record_folder.path.exists():
            spec.record_folder.path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(spec.record_folder.spec, msgspec.json.encode(spec))
        self._backend(job).start(spec, job.secrets, job.ticket.fds if job.ticket else ())
        self._running[spec.key] = job
        self._release(job)

    def _finish(self, job: _Job, gone: Gone) -> None:
        attempt, number = AttemptView(job.spec.record_folder), job.spec.attempt
        attempt.refresh()
        retries = self._specs.config.slurm.retries
        if not job.stop_reason and (why := endings.reason_to_retry(gone, attempt, number, retries)):
            spec = msgspec.structs.replace(job.spec, attempt=number + 1)
            self._queue_of(job)[spec.key] = _Job(job.start, why, spec, job.secrets, fetched=True)
        else:
            self._ended.append(endings.conclusion(gone, attempt, job.stop_reason))

    def _give_up(self, job: _Job, conclusion: JobConcluded) -> None:
        self._release(job)
        del self._queue_of(job)[job.spec.key]
        self._ended.append(conclusion)

    def _release(self, job: _Job) -> None:
        if job.ticket:
            job.ticket.close()
        if job.fetcher:
            os.kill(job.fetcher, signal.SIGKILL)
            os.waitpid(job.fetcher, 0)
            with suppress(ProcessLookupError):
                os.killpg(job.fetcher, signal.SIGTERM)
        job.ticket = job.fetcher = None

    def _report_waiting(self, job: _Job, reason: str) -> None:
        if reason != job.waiting_for:
            job.waiting_for = reason
            self._journal(JobWaiting(job.spec.key, reason))
