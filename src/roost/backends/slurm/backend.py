"""Runs workers as Slurm jobs.

A job's own events file says when it has ended, so Slurm is asked only why a job is pending or how
it died. Each attempt has a unique job name, by which a submission whose answer was lost is found
again.
"""

import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from roost.backends.base import Gone, Held, Noted, leave_stop_request
from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.ending import how_it_ended
from roost.backends.slurm.queue import QueueWatcher
from roost.backends.slurm.reasons import Verdict, was_refused
from roost.backends.slurm.submission import Submitter
from roost.config import SlurmSettings
from roost.executors.host.shims import roost_command
from roost.planning.runners import Placement, count_of
from roost.slurm import commands as slurm
from roost.slurm.commands import QueueEntry, SlurmBusyError, SlurmError
from roost.slurm.request import Request
from roost.store.holds import Holds
from roost.store.secrets import job_secrets_file, write_private
from roost.store.view import AttemptView
from roost.worker.spec import JobSecrets, JobSpec


class SlurmBackend:
    """Submits, watches and signals one batch job for each attempt."""

    def __init__(self, settings: SlurmSettings, is_barred: Callable[[str], bool]) -> None:
        """`is_barred` says whether the job with a key must not be submitted now."""
        self._settings = settings
        self._jobs: dict[str, BatchJob] = {}
        self.queue = QueueWatcher()
        self.may_submit = True
        self._submitter = Submitter(
            self.queue, settings.max_submitted, lambda key: not self.may_submit or is_barred(key)
        )
        self.cluster, self.options_for = self._submitter.cluster, self._submitter.options_for
        self.withdrawn: set[str] = set()  # the ids of bookings that no attempt may take for its own
        self.known_ids: Mapping[str, str] = {}  # of an earlier coordinator's jobs, by name
        self.after_submission: Callable[[], None] = lambda: None

    @property
    def awaited(self) -> dict[str, str]:
        """The ids of the jobs that Slurm has and that have not ended, by name."""
        jobs = self._jobs.values()
        return {job.spec.marker: job.id for job in jobs if job.id and job.end_reported is None}

    @property
    def runner(self) -> Placement | None:
        """That of the oldest job that Slurm has accepted."""
        return next((job.spec.runner for job in self._jobs.values() if job.id), None)

    @property
    def is_settled(self) -> bool:
        """Whether nothing is to be done until some job ends."""
        return all(job.is_settled for job in self._jobs.values())

    @property
    def has_seen_all(self) -> bool:
        """Whether Slurm has listed its jobs since the last one was submitted."""
        return all(self.queue.listed > job.sent for job in self._jobs.values() if job.id)

    @property
    def has_all_submitted(self) -> bool:
        return all(job.id for job in self._jobs.values())

    @property
    def is_waiting_for_room(self) -> bool:
        return self._submitter.is_waiting_for_room

    def refresh(self) -> None:
        """Ask Slurm for its jobs now."""
        self._submitter.refresh()
        self.queue.refresh(job.id for job in self._jobs.values() if job.id)

    def start(self, spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int]) -> None:
        file = job_secrets_file(spec.home, spec.run_id, spec.key)
        hold = Holds(spec.home).get(spec.hold) if spec.hold else None  # It goes after the claim.
        if not spec.record_folder.path.exists():
            write_private(file, secrets)
        python = self._settings.python
        worker = [python, "-m", "roost.worker"] if python else roost_command("roost.worker")
        command = [*worker, str(spec.record_folder.spec), str(file)]
        attempt = AttemptView(spec.record_folder)
        held = hold.claim.slurm_job if hold else ""
        self._jobs[spec.key] = BatchJob(spec, command, attempt, time.monotonic(), held)
        self._submitter.refresh()
        self.queue.ask_soon()

    def stop(self, key: str, force: bool) -> None:
        job = self._jobs[key]
        job.stop, job.stopping = leave_stop_request(job.spec, force), True
        self.queue.ask_soon()

    def wakeups(self) -> list[int]:
        return []

    def close(self) -> None:
        """Do nothing: submitted jobs go on without this process."""

    def poll(self) -> list[Held | Noted | Gone]:
        if self._jobs and self.queue.is_due:
            self.refresh()
        news = [report for job in self._jobs.values() if (report := self._advance(job))]
        for gone in (report for report in news if isinstance(report, Gone)):
            job = self._jobs.pop(gone.key)
            if all(entry.has_ended for entry in self._listed(job)):
                self.queue.submitted.discard(job.id)
            if self._submitter.is_waiting_for_room:
                self.queue.ask_soon()
        return [*self._submitter.take_notes(), *news]

    def _listed(self, job: BatchJob) -> list[QueueEntry]:
        """Slurm's entries for the attempt. One in a hold has an earlier one's batch job."""
        claim = job.attempt.claim
        by_name = self.queue.named(job.spec.marker)
        return by_name or self.queue.with_id(claim.slurm_job if claim else job.id)

    def _advance(self, job: BatchJob) -> Held | Gone | None:
        job.attempt.refresh()
        claim = job.attempt.claim
        listed = self._listed(job)
        withdrawn = job.withdrawn | self.withdrawn.intersection(entry.id for entry in listed)
        entries = [entry for entry in listed if claim or entry.id not in withdrawn]
        live = [entry for entry in entries if not entry.has_ended]
        refused = {entry.id: entry.reason for entry in entries if was_refused(entry)}
        taken = (entry.id for entry in live or entries if entry.id not in refused)
        newest = max(taken, key=slurm.leading_number, default="")
        job.id = (claim and claim.slurm_job) or job.id or newest
        if not (job.id or listed) and self.queue.listed:  # Slurm may have forgotten it.
            job.id = self.known_ids.get(job.spec.marker, "")
        if not job.id:
            report = self._submitter.submit(job)
            if job.id:
                self.after_submission()
            return report
        if job.id in refused and not (claim or job.verdict):
            return Gone(job.spec.key, job.why_never(Verdict(refused[job.id])))
        if job.stop is not None and self.queue.error is None:
            self._deliver_stop(job, live)
        if job.attempt.usage or (self.queue.listed > job.sent and not live):
            was_reported = job.end_reported is not None
            gone = how_it_ended(job, entries, self.queue)
            if not (gone or was_reported):
                self.queue.ask_soon()
            return gone and _with_time_limit(gone, job.request)
        if claim or not live or live[0].state != "PENDING":
            return None
        if self.queue.listed > max(job.judged, job.sent) and not (job.verdict or job.stopping):
            job.judged = self.queue.listed
            with suppress(SlurmError):  # The next list brings another chance.
                self._submitter.review(job, live[0])
        reason = "" if live[0].reason == "None" else f": {live[0].reason}"
        if job.excluded:
            reason += f" (avoiding {', '.join(job.excluded)}; see roost nodes)"
        is_pending = job.id and not job.verdict
        return Held(job.spec.key, f"Slurm job {job.id} is pending{reason}") if is_pending else None

    def _deliver_stop(self, job: BatchJob, live: list[QueueEntry]) -> None:
        assert job.stop is not None
        is_frozen = any(entry.state in ("SUSPENDED", "STOPPED") for entry in live)
        can_wind_up = job.attempt.folder.events.exists() and not is_frozen  # newer than `claim`
        name = signal.Signals(job.stop).name.removeprefix("SIG") if can_wind_up else ""
        try:
            slurm.cancel([entry.id for entry in live] or [job.id], name)
        except SlurmBusyError as error:
            self.queue.error = error
            return
        except SlurmError:
            pass  # It has ended by itself.
        job.stop = None


def _with_time_limit(gone: Gone, request: Request | None) -> Gone:
    """Add who set the time limit that a job ran into, if that was not the job itself."""
    if not (gone.cause.startswith("TIMEOUT") and request and request.shortened_by):
        return gone
    limit = f"{request.shortened_by} allows {count_of(request.minutes or 0, 'minute')}"
    return replace(gone, cause=f"{gone.cause}; {limit}")
