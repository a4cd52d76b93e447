"""Keeps a run whose jobs are all on Slurm able to go on, should its coordinator be killed.

All that the jobs need is fetched first, the settings are stored where the nodes can read them, and
a follow-up is kept in Slurm's queue. Any job that ends can then take a turn at coordinating.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from roost.backends.slurm.follow_up import FollowUp
from roost.config import Config, Environment
from roost.coordinator.dispatch import Dispatcher
from roost.coordinator.outlook import Outlook
from roost.coordinator.specs import SpecWriter, environment_secrets
from roost.errors import RoostError
from roost.slurm.commands import SlurmBusyError, SlurmError, SlurmFullError
from roost.store.journal import FollowUpChanged, JournalEntry, needs_coordinator
from roost.store.secrets import save_run_config
from roost.worker.prefetch import needs_prefetch

# The follow-up stays as it is while the next job is submitted, if that takes no longer than this.
_FLUX_SECONDS = 3.0
_FIRST_RETRY_SECONDS, _SLOWEST_RETRY_SECONDS = 2.0, 600.0
_LOOK_SECONDS = 1.0


class Unattended:
    """What a coordinator does so that the run can do without it."""

    def __init__(
        self,
        specs: SpecWriter,
        outlook: Outlook,
        dispatcher: Dispatcher,
        journal: Callable[[FollowUpChanged], None],
        entries: Sequence[JournalEntry],
    ) -> None:
        """`entries` are what earlier coordinators journalled."""
        past = next((e for e in reversed(entries) if isinstance(e, FollowUpChanged)), None)
        self._specs, self._outlook, self._runner = specs, outlook, outlook.slurm_runner
        self._dispatcher, self._slurm = dispatcher, dispatcher.slurm
        self._follow_up = FollowUp(
            specs.home,
            specs.home.run(specs.record.id),
            specs.config.slurm,
            self._slurm.queue,
            self._slurm.cluster,
            journal,
            past,
        )
        self._has_had_one = bool(past and past.job)
        self._obstacle = ""
        self._last_settled = time.monotonic()
        self._next_look = self._next_try = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        if past:
            self._slurm.known_ids = past.after

    def prepare(self) -> None:
        """Make a run ready, as its coordinator on the login node begins."""
        if job := self._outlook.local_job:
            self._obstacle = f'"{job}" may run on this machine'
            return
        specs = self._specs
        save_run_config(specs.home, specs.record.id, self._portable_config())
        self._slurm.after_submission = self._claim_a_place
        if not self._has_had_one:
            with suppress(RoostError):  # The job meets the fault again, and reports it.
                jobs = [job for job in self._outlook.to_fetch(specs) if needs_prefetch(job[0])]
                self._dispatcher.fetch_first(jobs)

    def keep_up(self) -> None:
        """Have the follow-up wait for what the run now waits for."""
        slurm, now = self._slurm, time.monotonic()
        if slurm.is_settled or self._dispatcher.is_fetching:
            self._last_settled = now
        if self._dispatcher.is_fetching or 0 < now - self._last_settled < _FLUX_SECONDS:
            return
        if now >= self._next_look and slurm.queue.error is None:
            self._next_look = now + _LOOK_SECONDS
            self._look_for_obstacle()
        if self._obstacle:
            self._give_up(self._obstacle)
        elif slurm.is_waiting_for_room and not slurm.awaited:
            self._follow_up.withdraw()  # Its place in the queue may be the one that a job lacks.
        elif now >= self._next_try:
            self._renew()

    def before_stopping(self) -> None:
        """Have the follow-up wait for a while instead, or a cancelled job would start it."""
        if self._follow_up.current.after and not self._obstacle:
            self._renew()

    def begin_turn(self, may_start_jobs: bool) -> None:
        """Replace the follow-up, which guards the turn and shows whether this node may submit."""
        if not may_start_jobs:  # So the run's settings and secrets may be gone.
            self.bar("the run's secrets are gone")
            return
        self._slurm.refresh()
        try:
            if self._slurm.queue.error:
                raise self._slurm.queue.error
            self._follow_up.submit(self._runner, {})
        except SlurmBusyError:
            pass
        except SlurmError as error:
            self.bar(f"its nodes cannot submit jobs ({error})")

    def bar(self, obstacle: str) -> None:
        """Let this turn start no more jobs, and leave the run to `roost attach`."""
        self._obstacle, self._slurm.may_submit = obstacle, False

    def make_room(self) -> None:
        """Withdraw the follow-up, if its place in the queue may be the one that a job lacks."""
        if self._slurm.is_waiting_for_room and not self._slurm.awaited:
            self._follow_up.withdraw()

    def end_turn(self) -> None:
        self._has_had_one = False  # So a refusal is told: nobody will try again.
        if self._obstacle:
            self._give_up(self._obstacle)
        else:
            self._renew()

    def close(self) -> None:
        self._follow_up.withdraw()

    def _portable_config(self) -> Config:
        """The settings, with the secrets of the jobs' environments: no node may see their files."""
        config, environments = self._specs.config, dict(self._specs.config.environments)
        used = {job.plan.environment.lower() for job in self._outlook.jobs if job.plan}
        for name, known in config.environments.items():
            if name.lower() in used and self._specs.record.options.trusted:
                with suppress(RoostError):  # The job meets the fault again, and reports it.
                    environments[name] = Environment(known.vars, environment_secrets(known))
        return replace(config, environments=environments)

    def _claim_a_place(self) -> None:
        """Get a follow-up in after the first job, before the others reach a limit on submitting."""
        if not (self._follow_up.current.job or self._has_had_one):
            self._look_for_obstacle()
            if not self._obstacle and time.monotonic() >= self._next_try:
                self._renew(is_settled=True)

    def _look_for_obstacle(self) -> None:
        if not self._outlook.local_job:
            with suppress(RoostError):
                self._obstacle = self._follow_up.known_objection(self._slurm.runner or self._runner)

    def _renew(self, is_settled: bool = False) -> None:
        slurm = self._slurm
        jobs = slurm.awaited if is_settled or slurm.is_settled else {}
        if self._follow_up.waits_for(jobs):
            return
        try:
            self._follow_up.submit(slurm.runner or self._runner, jobs)
        except SlurmError as error:
            self._next_try = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _SLOWEST_RETRY_SECONDS)
            is_outage = isinstance(error, SlurmBusyError) and not isinstance(error, SlurmFullError)
            if not (is_outage or self._has_had_one):
                self._give_up(f"Slurm refuses the job that would take over ({error})")
        else:
            self._has_had_one, self._retry_seconds = True, _FIRST_RETRY_SECONDS

    def _give_up(self, obstacle: str) -> None:
        self._dispatcher.note_once(needs_coordinator(self._specs.record.id, obstacle))
        self._follow_up.withdraw(obstacle)
