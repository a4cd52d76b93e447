"""Runs workers as Slurm jobs.

A job's own events file says when it has ended, so Slurm is asked only why a job is pending or how
it died: about all jobs at once, and ever more rarely while nothing changes. Each attempt has a
unique job name, by which a submission whose answer was lost is found again.
"""

import math
import signal
import time
from collections.abc import Callable, Sequence

from roost.backends.base import Gone, Held, leave_stop_request
from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.ending import how_it_ended
from roost.backends.slurm.reasons import why_it_never_starts
from roost.config import SlurmSettings
from roost.executors.host.shims import roost_command
from roost.slurm import commands as slurm
from roost.slurm.cluster import Cluster
from roost.slurm.commands import QueueEntry, SlurmBusyError, SlurmError
from roost.slurm.request import make_request
from roost.store.secrets import job_secrets_file, write_private
from roost.store.view import AttemptView
from roost.worker.spec import JobSecrets, JobSpec

_QUICKEST_SECONDS, _SLOWEST_SECONDS, _BACK_OFF = 0.5, 30.0, 1.5
_MINUTES_TO_WIND_UP = 2  # Slurm's limit is later than the job's, which ends it more gently.
_OUTAGE_SECONDS = 3600


class SlurmBackend:
    """Submits, watches and signals one batch job for each attempt."""

    def __init__(self, settings: SlurmSettings, is_barred: Callable[[str], bool]) -> None:
        """`is_barred` says whether the job with a key must not be submitted now."""
        self._settings, self._is_barred = settings, is_barred
        self._jobs: dict[str, BatchJob] = {}
        self._queue: dict[str, list[QueueEntry]] = {}  # by name
        self._in_slurm: set[str] = set()  # the ids of all this user's runs' jobs
        self._listed = 0.0  # when the request for `_queue` was made
        self._error: SlurmError | None = None
        self._interval = _QUICKEST_SECONDS
        self._next_request = 0.0
        self._cluster = Cluster()

    def start(self, spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int]) -> None:
        file = job_secrets_file(spec.home, spec.run_id, spec.key)
        if not spec.record_folder.path.exists():
            write_private(file, secrets)
        python = self._settings.python
        worker = [python, "-m", "roost.worker"] if python else roost_command("roost.worker")
        command = [*worker, str(spec.record_folder.spec), str(file)]
        attempt = AttemptView(spec.record_folder)
        self._jobs[spec.key] = BatchJob(spec, command, attempt, time.monotonic())
        self._ask_soon()

    def stop(self, key: str, force: bool) -> None:
        job = self._jobs[key]
        job.stop, job.stopping = leave_stop_request(job.spec, force), True
        self._ask_soon()

    def wakeups(self) -> list[int]:
        return []

    def close(self) -> None:
        """Do nothing: submitted jobs go on without this process."""

    def poll(self) -> list[Held | Gone]:
        if self._jobs and time.monotonic() >= self._next_request:
            self._list_queue()
        news = [report for job in self._jobs.values() if (report := self._advance(job))]
        for gone in (report for report in news if isinstance(report, Gone)):
            job = self._jobs.pop(gone.key)
            if all(entry.has_ended for entry in self._queue.get(job.spec.marker, [])):
                self._in_slurm.discard(job.id)
        return news

    def _ask_soon(self) -> None:
        if self._error is None:
            self._interval = _QUICKEST_SECONDS
            self._next_request = min(self._next_request, time.monotonic() + self._interval)

    def _list_queue(self) -> None:
        asked = time.monotonic()
        try:
            entries = [entry for entry in slurm.list_queue() if entry.name.startswith("roost-")]
        except SlurmError as error:
            self._error = error
        else:
            self._queue, self._listed, self._error = {}, asked, None
            for entry in entries:
                self._queue.setdefault(entry.name, []).append(entry)
            self._in_slurm = {entry.id for entry in entries if not entry.has_ended}
            self._in_slurm |= {job.id for job in self._jobs.values() if job.id}
        self._next_request = time.monotonic() + self._interval
        self._interval = min(_SLOWEST_SECONDS, self._interval * _BACK_OFF)

    def _advance(self, job: BatchJob) -> Held | Gone | None:
        job.attempt.refresh()
        entries = self._queue.get(job.spec.marker, [])
        live = [entry for entry in entries if not entry.has_ended]
        claim = job.attempt.claim
        job.id = (claim and claim.slurm_job) or job.id or (entries[0].id if entries else "")
        if not job.id:
            return self._submit(job)
        if job.stop is not None and self._error is None:
            self._deliver_stop(job, live)
        if job.attempt.usage or (self._listed > job.sent and not live):
            was_reported = job.end_reported is not None
            gone = how_it_ended(job, entries, self._listed)
            if not (gone or was_reported):
                self._ask_soon()
            return gone
        if claim or not live or live[0].state != "PENDING":
            return None
        if not job.verdict and (verdict := why_it_never_starts(live[0], self._cluster.partitions)):
            job.verdict, job.stop = verdict, signal.SIGTERM
            self._ask_soon()
        reason = "" if live[0].reason == "None" else f": {live[0].reason}"
        return Held(job.spec.key, f"Slurm job {job.id} is pending{reason}")

    def _submit(self, job: BatchJob) -> Held | Gone | None:
        key, failure = job.spec.key, self._error
        if job.stopping and not job.sent and (self._listed or failure):
            return Gone(key)
        if failure:
            given_up = time.monotonic() - max(job.since, self._listed) > _OUTAGE_SECONDS
            if given_up or not isinstance(failure, SlurmBusyError):
                return Gone(key, str(failure))
            return Held(key, f"Slurm is not taking jobs now ({failure})")
        if self._listed <= job.sent:
            return None  # Only a newer list can show whether the last sbatch took effect.
        if job.stopping:
            return Gone(key)
        if self._is_barred(key):
            return None
        if len(self._in_slurm) >= self._settings.max_submitted:
            return Held(key, f"{self._settings.max_submitted} jobs are in Slurm's queue already")
        try:
            spec, output = job.spec, job.spec.record_folder.worker_output
            minutes = math.ceil(min(spec.plan.timeout_minutes, 1e6)) + _MINUTES_TO_WIND_UP
            request = make_request(spec.runner, minutes, self._cluster)
            options = [
                *request.arguments,
                *request.others,
                *slurm.batch_options(spec.marker, output),
            ]
            job.id = slurm.submit(options, job.command)
            self._in_slurm.add(job.id)
            self._ask_soon()
        except SlurmBusyError as error:
            self._error = error  # Holds the other jobs back too, until the next list.
        except SlurmError as error:
            return Gone(key, str(error))
        job.sent = time.monotonic()
        return None

    def _deliver_stop(self, job: BatchJob, live: list[QueueEntry]) -> None:
        assert job.stop is not None
        is_frozen = any(entry.state in ("SUSPENDED", "STOPPED") for entry in live)
        can_wind_up = job.attempt.claim and not is_frozen
        name = signal.Signals(job.stop).name.removeprefix("SIG") if can_wind_up else ""
        try:
            slurm.cancel([entry.id for entry in live] or [job.id], name)
        except SlurmBusyError as error:
            self._error = error
            return
        except SlurmError:
            pass  # It has ended by itself.
        job.stop = None
