"""Keeps a run whose jobs are all on Slurm able to go on, should its coordinator be killed.

All that the jobs need is fetched first, and the settings are stored where the nodes can read them.
Any job that ends can then take a turn at coordinating. For one that ends too abruptly, a follow-up
is kept in Slurm's queue. Where nodes cannot submit jobs, the run has bookings instead.
"""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from roost.backends.slurm.follow_up import FollowUp
from roost.config import Config
from roost.coordinator.bookings import Bookings
from roost.coordinator.dispatch import Dispatcher
from roost.coordinator.outlook import Outlook
from roost.coordinator.specs import SpecWriter, environment_secrets
from roost.errors import RoostError
from roost.planning.runners import Placement
from roost.slurm.commands import SlurmBusyError, SlurmError, SlurmFullError
from roost.slurm.submit_hosts import NO_SQUEUE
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
        is_at_rest: Callable[[], bool],
    ) -> None:
        """`entries` are what earlier coordinators journalled.

        A run `is_at_rest` while only a review can take it further. It then has nothing in Slurm's
        queue, and whoever reviews it gives it a coordinator if it has none.
        """
        self._is_at_rest = is_at_rest
        changes = [entry for entry in entries if isinstance(entry, FollowUpChanged)]
        past = changes[-1] if changes else FollowUpChanged("")
        self._specs, self._outlook, self._dispatcher = specs, outlook, dispatcher
        self._slurm = slurm = dispatcher.slurm
        slurm.known_ids = past.after | {name: held.id for name, held in past.bookings.items()}
        slurm.withdrawn = {id for change in changes for id in change.withdrawn}
        run, settings = specs.home.run(specs.record.id), specs.config.slurm
        self._follow_up = FollowUp(
            specs.home, run, settings, slurm.queue, slurm.cluster, journal, past
        )
        self._bookings = Bookings(specs, outlook, slurm, self._follow_up)
        self._has_had_one = bool(past.job or past.bookings)
        self._objection = ""  # why the nodes cannot submit
        self._obstacle = ""  # why the run needs a coordinator here
        self._last_settled = time.monotonic()
        self._next_look = self._next_try = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS

    # On the login node

    def prepare(self, approved: Collection[str]) -> None:
        """Store the settings and begin to fetch, unless the run has a job for this machine."""
        if job := self._outlook.local_job:
            self._obstacle = f'"{job}" may run on this machine'
            return
        specs = self._specs
        self.store_settings(approved)
        self._slurm.after_submission = self._claim_a_place
        if not self._has_had_one:
            with suppress(RoostError):  # The job meets the fault again, and reports it.
                jobs = [job for job in self._outlook.to_fetch(specs) if needs_prefetch(job[0])]
                self._dispatcher.fetch_first(jobs)

    def store_settings(self, approved: Collection[str]) -> None:
        """Store them for turns. `approved` are the environments that a reviewer has opened."""
        if not self._outlook.local_job:
            specs = self._specs
            save_run_config(specs.home, specs.record.id, self._portable_config(approved))

    def keep_up(self) -> None:
        """Have Slurm wait for what the run now waits for."""
        if self.tidy():
            return
        if self._is_at_rest():
            self._follow_up.withdraw()
            return
        now, is_fetching = time.monotonic(), self._dispatcher.is_fetching
        if self._is_settled or is_fetching:
            self._last_settled = now
        is_in_flux = 0 < now - self._last_settled < _FLUX_SECONDS
        if is_fetching or (is_in_flux and not self._obstacle):
            return
        if now >= self._next_look and self._slurm.queue.error is None:
            self._next_look = now + _LOOK_SECONDS
            self._look_for_objection()
        if self._obstacle:
            self._give_up(self._obstacle)
        elif now < self._next_try or self._lacks_room:
            return
        elif self._objection:
            self._book()
        else:
            self._renew()

    # In a turn

    def begin_turn(self, may_start_jobs: bool) -> None:
        """Replace the follow-up, which guards the turn and shows whether this node may submit."""
        self._slurm.queue.lasting_job = ""
        if not may_start_jobs:  # So the run's settings and secrets may be gone.
            self.bar("the run's secrets are gone")
        elif self._follow_up.current.bookings:
            self._objection, self._slurm.may_submit = "its nodes cannot submit jobs", False
        else:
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
        """Let this turn submit no more jobs, and leave the run to `roost attach`."""
        self._obstacle, self._slurm.may_submit = obstacle, False

    def end_turn(self) -> None:
        self._has_had_one = False  # So a refusal is told: nobody will try again.
        if self._is_at_rest():
            self._follow_up.withdraw()
        elif self._obstacle or (self._objection and not self._slurm.has_all_submitted):
            self._give_up(self._obstacle or self._objection)
        elif not self._objection:
            self._renew()

    # In both

    def tidy(self) -> bool:
        """Cancel needless bookings, and a follow-up that is in a job's way. True for the latter."""
        self._bookings.drop_needless()
        if is_in_the_way := self._lacks_room and bool(self._follow_up.current.job):
            self._follow_up.withdraw()
            self._slurm.refresh()
        return is_in_the_way

    def before_stopping(self) -> None:
        """Have the follow-up wait for a while instead, or a cancelled job would start it."""
        if self._follow_up.current.after and not self._obstacle:
            self._renew()

    def close(self) -> None:
        self._bookings.drop_all()
        self._follow_up.withdraw()

    @property
    def _runner(self) -> Placement:
        return self._slurm.runner or self._outlook.slurm_runner

    @property
    def _is_settled(self) -> bool:
        return self._slurm.is_settled and not self._dispatcher.has_children

    @property
    def _lacks_room(self) -> bool:
        """Whether a limit on submitting keeps all of the run's jobs out of Slurm."""
        return self._slurm.is_waiting_for_room and not self._slurm.awaited

    def _portable_config(self, approved: Collection[str]) -> Config:
        """The settings, with the secrets of the jobs' environments: no node may see their files.

        A protected environment has none until it is approved.
        """
        config, record = self._specs.config, self._specs.record
        environments = config.environments_by_name
        plans = (job.preview.plan for job in self._outlook.jobs)
        used = {plan.environment.lower() for plan in plans if plan}
        for name, known in environments.items():
            if not (name in approved or known.is_open_to(record.event.ref)):
                environments[name] = replace(known, secrets={}, secret_file="")
            elif (name in used or name in approved) and record.options.trusted:
                with suppress(RoostError):  # The job meets the fault again, and reports it.
                    secrets = environment_secrets(known)
                    environments[name] = replace(known, secrets=secrets, secret_file="")
        return replace(config, environments=environments)

    def _claim_a_place(self) -> None:
        """Get a follow-up in after the first job, before the others reach a limit on submitting."""
        if not self._has_had_one and time.monotonic() >= self._next_try:
            self._look_for_objection()
            if not (self._objection or self._obstacle):
                self._renew()

    def _look_for_objection(self) -> None:
        if not (self._obstacle or self._objection):
            with suppress(RoostError):
                self._objection = self._follow_up.known_objection(self._runner)
        if not self._objection and self._follow_up.current.bookings:
            self._objection = "its nodes could not submit jobs"
        if self._objection == NO_SQUEUE:
            self._obstacle = NO_SQUEUE

    def _renew(self) -> None:
        jobs = self._slurm.awaited if self._is_settled else {}
        if self._follow_up.waits_for(jobs):
            return
        try:
            self._follow_up.submit(self._runner, jobs)
        except SlurmError as error:
            self._try_later()
            if not (_is_outage(error) or self._has_had_one):
                self._give_up(f"Slurm refuses the job that would take over ({error})")
        else:
            self._has_had_one, self._retry_seconds = True, _FIRST_RETRY_SECONDS

    def _book(self) -> None:
        if not (self._is_settled and self._slurm.has_all_submitted):
            return
        self._next_try = time.monotonic() + _LOOK_SECONDS
        try:
            self._bookings.make()
        except RoostError as error:
            self._try_later()
            if not _is_outage(error):
                fault = f"its jobs cannot be submitted in advance ({error})"
                self._obstacle = f"{self._objection}, and {fault}"

    def _try_later(self) -> None:
        self._next_try = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _SLOWEST_RETRY_SECONDS)

    def _give_up(self, obstacle: str) -> None:
        self._dispatcher.note_once(needs_coordinator(self._specs.record.id, obstacle))
        self._bookings.drop_all(obstacle)
        self._follow_up.withdraw(obstacle)


def _is_outage(error: RoostError) -> bool:
    return isinstance(error, SlurmBusyError) and not isinstance(error, SlurmFullError)
