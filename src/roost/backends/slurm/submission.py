"""Gets a job into Slurm's queue with a request that can start, or else says why none can."""

import signal
import time
from collections.abc import Callable

from roost.backends.base import Gone, Held, Noted
from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.exclusion import Exclusion
from roost.backends.slurm.fitting import Fitter
from roost.backends.slurm.queue import QueueWatcher
from roost.backends.slurm.reasons import Verdict, judge_full, judge_pending
from roost.slurm import commands as slurm
from roost.slurm.advice import advice
from roost.slurm.cluster import Cluster
from roost.slurm.commands import QueueEntry, SlurmBusyError, SlurmError, SlurmFullError
from roost.slurm.request import Request, limits_on
from roost.worker.spec import JobSpec

_OUTAGE_SECONDS = 3600


class Submitter:
    """Submits the jobs of one run, and reviews them while they are pending."""

    def __init__(
        self, queue: QueueWatcher, max_submitted: int, is_barred: Callable[[str], bool]
    ) -> None:
        self._queue, self._max_submitted, self._is_barred = queue, max_submitted, is_barred
        self._fitter = Fitter()
        self._exclusion = Exclusion(self._fitter)
        self._full: dict[str, str] = {}  # refusals since the last list, by account, QOS, partition
        self._notes: list[Noted] = []

    @property
    def is_waiting_for_room(self) -> bool:
        return bool(self._full)

    def cluster(self) -> Cluster:
        return self._fitter.cluster

    def refresh(self) -> None:
        """Forget which nodes are avoided and which limits are reached, since they change."""
        self._exclusion.refresh()
        self._full = {}

    def options_for(self, spec: JobSpec) -> list[str]:
        """Those with which the attempt would be submitted now."""
        return _options(spec, self._fitter.request(spec, self._exclusion.nodes(spec)))

    def take_notes(self) -> list[Noted]:
        """What the user has yet to be told about the submitted requests."""
        notes, self._notes = self._notes, []
        return notes

    def submit(self, job: BatchJob) -> Held | Gone | None:
        """Submit a job that has no id, if its time has come."""
        key, queue = job.spec.key, self._queue
        if job.stopping and not job.sent and (queue.listed or queue.error):
            return Gone(key)
        job.is_held = self._is_barred(key) and not job.stopping
        if job.is_held:
            return None
        if queue.error:
            given_up = time.monotonic() - max(job.since, queue.listed) > _OUTAGE_SECONDS
            if given_up or not isinstance(queue.error, SlurmBusyError):
                return Gone(key, str(queue.error))
            return Held(key, f"Slurm is not taking jobs now ({queue.error})")
        if queue.listed <= job.sent:
            job.is_held = bool(self._full)
            return None  # Only a newer list can show whether the last sbatch took effect.
        if job.stopping:
            return Gone(key)
        if len(queue.submitted) >= self._max_submitted:
            job.is_held = True
            return Held(key, f"{self._max_submitted} jobs are in Slurm's queue already")
        try:
            return self._send(job)
        except SlurmBusyError as error:
            queue.error, job.sent = error, time.monotonic()  # Others wait too, until the next list.
            verdict = Verdict("busy", patience=_OUTAGE_SECONDS)
            return Gone(key, str(error)) if job.is_out_of_patience(verdict, job.sent, 0) else None
        except SlurmError as error:
            return Gone(key, str(error))

    def review(self, job: BatchJob, entry: QueueEntry) -> None:
        """Keep a pending job off bad nodes. If it can never start, ask for less or give it up."""
        self._exclusion.update(job)
        self._fitter.hear(entry.reason)
        queue, is_taken_over = self._queue, job.request is None
        had_company = is_taken_over or queue.had_company(job.sent)
        verdict = judge_pending(entry, self._fitter.cluster, had_company)
        if not job.is_out_of_patience(verdict, queue.listed, queue.last_started) or not verdict:
            return
        asked = job.request or self._fitter.request(job.spec)
        if self._fitter.ask_for_less(job.spec, asked, verdict.reason, entry):
            slurm.withdraw(entry.id)
            job.withdrawn.add(entry.id)
            job.id, job.sent, job.objection = "", time.monotonic(), None
        else:
            lacks_nodes = job.excluded and verdict.reason in ("BadConstraints", "PartitionConfig")
            reason = self._exclusion.blame(job.spec) if lacks_nodes else ""
            job.verdict, job.stop = reason or job.why_never(verdict), signal.SIGTERM
        queue.ask_soon()

    def _send(self, job: BatchJob) -> Held | Gone | None:
        spec, avoided = job.spec, self._exclusion.nodes(job.spec)
        request = self._fitter.request(spec, avoided)
        place = repr([request.options.get(name) for name in ("account", "qos", "partition")])
        if place in self._full:
            return self._wait_for_room(job, request, self._full[place])
        try:
            job.id = slurm.submit(_options(spec, request), job.command)
        except SlurmFullError as error:
            self._full[place] = str(error)
            return self._wait_for_room(job, request, str(error))
        except SlurmBusyError:
            raise
        except SlurmError as error:
            if self._exclusion.forget_unknown(avoided, str(error)):
                return None
            if reason := self._exclusion.blame(spec):
                return Gone(spec.key, reason)
            if self._fitter.ask_for_less(spec, request, str(error)):
                return None
            if not str(error).startswith("sbatch: "):
                raise
            return Gone(spec.key, f"{error}; {advice(str(error), spec.mode.is_sized_by_flags)}")
        job.request, job.sent, job.objection = request, time.monotonic(), None
        job.is_in_doubt = False
        job.excluded = job.last_avoided = avoided
        self._queue.submitted.add(job.id)
        self._notes += [Noted(spec.key, note) for note in self._fitter.notes(spec, request)]
        self._queue.ask_soon()
        return None

    def _wait_for_room(self, job: BatchJob, request: Request, refusal: str) -> Held | Gone:
        job.sent, job.is_held = time.monotonic(), True
        self._fitter.hear(refusal.removeprefix("sbatch: "))
        verdict = judge_full(refusal, limits_on(request.options, self._fitter.cluster))
        if job.is_out_of_patience(verdict, self._queue.listed, self._queue.last_queued):
            return Gone(job.spec.key, job.why_never(verdict))
        return Held(job.spec.key, f"Slurm is not taking jobs now ({refusal})")


def _options(spec: JobSpec, request: Request) -> list[str]:
    own = slurm.batch_options(spec.marker, spec.record_folder.worker_output)
    return [*request.arguments, *request.others, *own]
