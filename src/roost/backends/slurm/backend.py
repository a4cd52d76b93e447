"""Runs workers as Slurm jobs.

A job's own events file says when it has ended, so Slurm is asked only why a job is pending or how
it died: about all jobs at once, and ever more rarely while nothing changes. Each attempt has a
unique job name, by which a submission whose answer was lost is found again.
"""

import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from roost.backends.base import Gone, Held, Noted, leave_stop_request
from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.ending import how_it_ended
from roost.backends.slurm.exclusion import Exclusion
from roost.backends.slurm.fitting import Fitter
from roost.backends.slurm.reasons import Verdict, judge_full, judge_pending, was_refused
from roost.config import SlurmSettings
from roost.executors.host.shims import roost_command
from roost.planning.runners import count_of
from roost.slurm import commands as slurm
from roost.slurm.advice import advice
from roost.slurm.commands import QueueEntry, SlurmBusyError, SlurmError, SlurmFullError
from roost.slurm.request import Request, limits_on
from roost.store.secrets import job_secrets_file, write_private
from roost.store.view import AttemptView
from roost.worker.spec import JobSecrets, JobSpec

_QUICKEST_SECONDS, _SLOWEST_SECONDS, _BACK_OFF = 0.5, 30.0, 1.5
_OUTAGE_SECONDS = 3600
_RECENT_SECONDS = 2 * _SLOWEST_SECONDS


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
        self._fitter = Fitter()
        self._exclusion = Exclusion(self._fitter)
        self._full: dict[str, str] = {}  # refusals since the last list, by account, QOS, partition
        self._last_queued = self._last_started = -math.inf  # when the user last had any such job
        self._notes: list[Noted] = []

    def start(self, spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int]) -> None:
        file = job_secrets_file(spec.home, spec.run_id, spec.key)
        if not spec.record_folder.path.exists():
            write_private(file, secrets)
        python = self._settings.python
        worker = [python, "-m", "roost.worker"] if python else roost_command("roost.worker")
        command = [*worker, str(spec.record_folder.spec), str(file)]
        attempt = AttemptView(spec.record_folder)
        self._jobs[spec.key] = BatchJob(spec, command, attempt, time.monotonic())
        self._exclusion.refresh()
        self._ask_soon()

    def stop(self, key: str, force: bool) -> None:
        job = self._jobs[key]
        job.stop, job.stopping = leave_stop_request(job.spec, force), True
        self._ask_soon()

    def wakeups(self) -> list[int]:
        return []

    def close(self) -> None:
        """Do nothing: submitted jobs go on without this process."""

    def poll(self) -> list[Held | Noted | Gone]:
        if self._jobs and time.monotonic() >= self._next_request:
            self._list_queue()
        news = [report for job in self._jobs.values() if (report := self._advance(job))]
        for gone in (report for report in news if isinstance(report, Gone)):
            job = self._jobs.pop(gone.key)
            if all(entry.has_ended for entry in self._queue.get(job.spec.marker, [])):
                self._in_slurm.discard(job.id)
            if self._full:  # There will soon be room for another.
                self._ask_soon()
        notes, self._notes = self._notes, []
        return [*notes, *news]

    def _ask_soon(self) -> None:
        if self._error is None:
            self._interval = _QUICKEST_SECONDS
            self._next_request = min(self._next_request, time.monotonic() + self._interval)

    def _list_queue(self) -> None:
        asked = time.monotonic()
        self._exclusion.refresh()
        try:
            everything = slurm.list_queue()
        except SlurmError as error:
            self._error = error
        else:
            self._queue, self._full, self._listed, self._error = {}, {}, asked, None
            if states := {entry.state for entry in everything if not entry.has_ended}:
                self._last_queued = asked
            if states - {"PENDING"}:
                self._last_started = asked
            entries = [entry for entry in everything if entry.name.startswith("roost-")]
            for entry in entries:
                self._queue.setdefault(entry.name, []).append(entry)
            self._in_slurm = {entry.id for entry in entries if not entry.has_ended}
            self._in_slurm |= {job.id for job in self._jobs.values() if job.id}
        self._next_request = time.monotonic() + self._interval
        self._interval = min(_SLOWEST_SECONDS, self._interval * _BACK_OFF)

    def _advance(self, job: BatchJob) -> Held | Gone | None:
        job.attempt.refresh()
        claim = job.attempt.claim
        listed = self._queue.get(job.spec.marker, [])
        entries = [entry for entry in listed if claim or entry.id not in job.withdrawn]
        live = [entry for entry in entries if not entry.has_ended]
        refused = {entry.id: entry.reason for entry in entries if was_refused(entry)}
        taken = (entry.id for entry in live or entries if entry.id not in refused)
        newest = max(taken, key=slurm.leading_number, default="")
        job.id = (claim and claim.slurm_job) or job.id or newest
        if not job.id:
            return self._submit(job)
        if job.id in refused and not (claim or job.verdict):
            return Gone(job.spec.key, _never(job.spec, Verdict(refused[job.id])))
        if job.stop is not None and self._error is None:
            self._deliver_stop(job, live)
        if job.attempt.usage or (self._listed > job.sent and not live):
            was_reported = job.end_reported is not None
            gone = how_it_ended(job, entries, self._listed)
            if not (gone or was_reported):
                self._ask_soon()
            return gone and _with_time_limit(gone, job.request)
        if claim or not live or live[0].state != "PENDING":
            return None
        if self._listed > max(job.judged, job.sent) and not (job.verdict or job.stopping):
            job.judged = self._listed
            with suppress(SlurmError):  # The next list brings another chance.
                self._exclusion.update(job)
                self._judge(job, live[0])
        reason = "" if live[0].reason == "None" else f": {live[0].reason}"
        if job.excluded:
            reason += f" (avoiding {', '.join(job.excluded)}; see roost nodes)"
        return Held(job.spec.key, f"Slurm job {job.id} is pending{reason}") if job.id else None

    def _judge(self, job: BatchJob, entry: QueueEntry) -> None:
        """Give a pending job that can never start a smaller request, or else give it up."""
        had_company = self._last_started > job.sent - _RECENT_SECONDS
        verdict = judge_pending(entry, self._fitter.cluster, had_company)
        if not job.is_out_of_patience(verdict, self._listed, self._last_started) or not verdict:
            return
        asked = job.request or self._fitter.request(job.spec)
        if self._fitter.ask_for_less(job.spec, asked, verdict.reason, entry):
            slurm.withdraw(entry.id)
            job.withdrawn.add(entry.id)
            job.id, job.sent, job.objection = "", time.monotonic(), None
        else:
            lacks_nodes = job.excluded and verdict.reason in ("BadConstraints", "PartitionConfig")
            reason = self._exclusion.blame(job.spec) if lacks_nodes else ""
            job.verdict, job.stop = reason or _never(job.spec, verdict), signal.SIGTERM
        self._ask_soon()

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
            return self._send(job)
        except SlurmBusyError as error:
            self._error, job.sent = error, time.monotonic()  # Others wait too, until the next list.
            verdict = Verdict("busy", patience=_OUTAGE_SECONDS)
            return Gone(key, str(error)) if job.is_out_of_patience(verdict, job.sent, 0) else None
        except SlurmError as error:
            return Gone(key, str(error))

    def _send(self, job: BatchJob) -> Held | Gone | None:
        spec, avoided = job.spec, self._exclusion.nodes(job.spec)
        request = self._fitter.request(spec, avoided)
        place = repr([request.options.get(name) for name in ("account", "qos", "partition")])
        if place in self._full:
            return self._wait_for_room(job, request, self._full[place])
        own = slurm.batch_options(spec.marker, spec.record_folder.worker_output)
        try:
            job.id = slurm.submit([*request.arguments, *request.others, *own], job.command)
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
        job.excluded = job.last_avoided = avoided
        self._in_slurm.add(job.id)
        self._notes += [Noted(spec.key, note) for note in self._fitter.notes(spec, request)]
        self._ask_soon()
        return None

    def _wait_for_room(self, job: BatchJob, request: Request, refusal: str) -> Held | Gone:
        job.sent = time.monotonic()
        verdict = judge_full(refusal, limits_on(request.options, self._fitter.cluster))
        if job.is_out_of_patience(verdict, self._listed, self._last_queued):
            return Gone(job.spec.key, _never(job.spec, verdict))
        return Held(job.spec.key, f"Slurm is not taking jobs now ({refusal})")

    def _deliver_stop(self, job: BatchJob, live: list[QueueEntry]) -> None:
        assert job.stop is not None
        is_frozen = any(entry.state in ("SUSPENDED", "STOPPED") for entry in live)
        can_wind_up = job.attempt.folder.events.exists() and not is_frozen  # newer than `claim`
        name = signal.Signals(job.stop).name.removeprefix("SIG") if can_wind_up else ""
        try:
            slurm.cancel([entry.id for entry in live] or [job.id], name)
        except SlurmBusyError as error:
            self._error = error
            return
        except SlurmError:
            pass  # It has ended by itself.
        job.stop = None


def _never(spec: JobSpec, verdict: Verdict) -> str:
    setting = advice(verdict.reason, spec.mode.is_sized_by_flags)
    return f"Slurm can never start it: {verdict}; {setting}"


def _with_time_limit(gone: Gone, request: Request | None) -> Gone:
    """Add who set the time limit that a job ran into, if that was not the job itself."""
    if not (gone.cause.startswith("TIMEOUT") and request and request.shortened_by):
        return gone
    limit = f"{request.shortened_by} allows {count_of(request.minutes or 0, 'minute')}"
    return replace(gone, cause=f"{gone.cause}; {limit}")
