"""The thin loop around the state machine: it journals each event, then acts on the decisions."""

import os
import select
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from roost.config import Config
from roost.coordinator.absent_runs import AbsentRuns
from roost.coordinator.decisions import Decision, JoinGroup, LeaveGroup, Start, Stop
from roost.coordinator.dispatch import Dispatcher, LocalJobError
from roost.coordinator.groups import RunGroups
from roost.coordinator.loading import LoadedWorkflows, root_states
from roost.coordinator.machine import Machine
from roost.coordinator.outlook import look_ahead
from roost.coordinator.protection import ProtectedJobs
from roost.coordinator.specs import SpecWriter
from roost.errors import RoostError, explain
from roost.pacing import pause_after
from roost.planning.conditions import Conclusion
from roost.store.files import remove_tree
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.journal import (
    CancelAsked,
    GroupEntered,
    JobConcluded,
    JobListed,
    JobWaiting,
    JournalEntry,
    RunConcluded,
)
from roost.store.json_lines import Appender
from roost.store.lease import Lease
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder
from roost.store.secrets import RunSecrets
from roost.user import login_name

if TYPE_CHECKING:
    from roost.coordinator.unattended import Unattended


class Coordinator:
    """Drives one run to its end, from wherever its journal stands."""

    def __init__(
        self,
        home: Home,
        lease: Lease,
        record: RunRecord,
        loaded: LoadedWorkflows,
        secrets: RunSecrets,
        config: Config,
        revive: Callable[[RunFolder], None],
        may_go_on_alone: bool = True,
    ) -> None:
        """`revive` gives a coordinator to another run, which this one meets in a group."""
        self._home, self._lease, self._record = home, lease, record
        self._past = lease.run.follow().read(wait=False)
        self._journal = Appender(lease.run.journal)
        roots = root_states(record, loaded, secrets.secrets)
        left = record.resumption.left if record.resumption else {}
        self._machine = Machine(roots, loaded.callees, record.options, record.kept, left)
        specs = SpecWriter(home, record, secrets, config)
        self._groups = RunGroups(home, record, AbsentRuns(home, revive))
        self._dispatcher = Dispatcher(
            specs, self._journal.append, self._past, self._groups.is_barred
        )
        self._protected = ProtectedJobs(specs, self._journal.append, self._past)
        self._unattended: Unattended | None = None
        outlook = look_ahead(specs, loaded)
        self.uses_slurm = outlook is not None
        if outlook and may_go_on_alone:
            from roost.coordinator import unattended

            self._unattended = unattended.Unattended(
                specs, outlook, self._dispatcher, self._journal.append, self._past, self._is_at_rest
            )
        self._listed: dict[str, JobListed] = {}
        self._concluded: set[str] = set()
        self._interruptions: list[CancelAsked] = []
        self._status: Conclusion | None = None
        self._is_cancelled = False
        self._last_event = time.monotonic()

    @property
    def has_children(self) -> bool:
        """Whether a job or a fetch is running on this machine."""
        return self._dispatcher.has_children

    def interrupt(self, reason: str, force: bool) -> None:
        """Ask for the run to be cancelled. Safe to call from a signal handler."""
        self._interruptions.append(CancelAsked("", reason, force, login_name()))

    def drive(self, on_tick: Callable[[], None] = lambda: None) -> Conclusion:
        """Run to the end, and call `on_tick` 4 to 20 times a second."""
        try:
            return self._drive(on_tick)
        except OSError as error:
            run = self._record.id
            way_out = f"its jobs go on; once that is put right: roost attach {run}"
            raise RoostError(f"run {run} is interrupted: {explain(error)}; {way_out}") from None

    def take_turn(self, seconds: float, may_start_jobs: bool) -> None:
        """Do all that can be done until another job ends, within that time."""
        if not (unattended := self._unattended):
            return
        self._dispatcher.is_in_turn = True
        unattended.begin_turn(may_start_jobs)
        slurm, give_up = self._dispatcher.slurm, time.monotonic() + seconds

        def is_done() -> bool:
            is_settled = not unattended.tidy() and slurm.is_settled and slurm.has_seen_all
            return is_settled or time.monotonic() > give_up

        try:
            self._run(lambda: None, is_done)
        except LocalJobError as job:
            unattended.bar(f'"{job}" runs on this machine')
        if self._status is None:
            unattended.end_turn()
        else:
            self._conclude(self._status)

    def _drive(self, on_tick: Callable[[], None]) -> Conclusion:
        unattended = self._unattended

        def is_done() -> bool:
            if unattended:
                unattended.keep_up()
            return False

        if unattended:
            unattended.prepare(self._protected.approved)
        self._run(on_tick, is_done)
        assert self._status
        self._conclude(self._status)
        return self._status

    def _run(self, on_tick: Callable[[], None], is_done: Callable[[], bool]) -> None:
        """Go on until the run has its status, or `is_done` says so when there is no news."""
        self._act(self._replay(), is_replay=bool(self._past))
        next_tick = 0.0
        while self._status is None:
            if time.monotonic() >= next_tick:
                self._lease.renew()
                self._interruptions += self._lease.run.take_requests()
                self._follow_reviews()
                on_tick()
                next_tick = time.monotonic() + pause_after(time.monotonic() - self._last_event)
            while self._interruptions:
                self._take(self._interruptions.pop(0))
            for conclusion in [*self._protected.collect(), *self._dispatcher.collect()]:
                self._take(conclusion)
            self._follow_groups()
            self._dispatcher.admit()
            if self._status is None and not (self._dispatcher.has_news or self._protected.has_news):
                if is_done():
                    return
                self._sleep(next_tick - time.monotonic())

    def _follow_reviews(self) -> None:
        self._protected.expire()
        if self._dispatcher.is_in_turn:
            return  # The stored settings lack a protected environment's secrets.
        store_settings = self._unattended.store_settings if self._unattended else lambda _: None
        for start in self._protected.take_reviews(store_settings):
            self._last_event = time.monotonic()
            self._dispatcher.start(start)

    def _is_at_rest(self) -> bool:
        """Whether only a review can take the run further."""
        return self._protected.any_waits and self._dispatcher.is_idle and not self._groups.any_waits

    def _conclude(self, status: Conclusion) -> None:
        self._dispatcher.close()
        if self._is_cancelled:
            holds = Holds(self._home)
            for hold in holds.of_runs([self._record.id]):
                holds.end(hold)
        remove_tree(self._home.secrets_of(self._record.id))
        with suppress(OSError):
            os.rmdir(self._record.scratch)
        if self._unattended:
            self._unattended.close()
        self._journal.append(RunConcluded(status))
        self._journal.close()

    def _replay(self) -> list[Decision]:
        """Brings the machine to where the journal ends, and returns what is still to be done."""
        decisions = self._machine.begin()
        for entry in self._past:
            decisions += self._tell_machine(entry)
            if isinstance(entry, JobListed):
                self._listed[entry.key] = entry
        self._concluded = {entry.key for entry in self._past if isinstance(entry, JobConcluded)}
        left = {decision.key for decision in decisions if isinstance(decision, LeaveGroup)}
        waits = _unjournalled_waits(decisions, self._past)
        return [
            decision
            for decision in decisions
            if not (isinstance(decision, Start | Stop) and decision.key in self._concluded)
            and not (isinstance(decision, JobWaiting) and waits.get(decision.key) is not decision)
            and not (isinstance(decision, JoinGroup) and decision.key in left)
        ]

    def _take(self, event: JobConcluded | GroupEntered | CancelAsked) -> None:
        self._last_event = time.monotonic()
        self._journal.append(event)
        if isinstance(event, JobConcluded):
            self._concluded.add(event.key)
        self._act(self._tell_machine(event))

    def _tell_machine(self, entry: JournalEntry) -> list[Decision]:
        match entry:
            case JobConcluded():
                return self._machine.ended(entry)
            case GroupEntered():
                self._groups.entered.add(entry.key)
                return self._machine.entered(entry.key)
            case CancelAsked():
                self._is_cancelled |= not entry.key
                self._protected.cancel(entry)
                return self._machine.cancel(entry.key, entry.reason, entry.force)
        return []

    def _act(self, decisions: list[Decision], is_replay: bool = False) -> None:
        for decision in decisions:
            match decision:
                case JobListed():
                    known = self._listed.get(decision.key)
                    if known is None or known.name != decision.name:
                        self._listed[decision.key] = decision
                        self._journal.append(decision)
                case JobConcluded() if decision.key not in self._concluded:
                    self._concluded.add(decision.key)
                    self._journal.append(decision)
                case JobWaiting():
                    self._journal.append(decision)
                case Start() if self._protected.admits(decision):
                    self._dispatcher.start(decision)
                case Stop():
                    self._protected.stop(decision)
                    self._dispatcher.stop(decision)
                case JoinGroup(key, concurrency):
                    self._groups.join(key, concurrency, displaces=not is_replay)
                case LeaveGroup(key):
                    self._groups.leave(key)
                case RunConcluded(status):
                    self._status = status
        if self._unattended and not is_replay and any(isinstance(d, Stop) for d in decisions):
            self._unattended.before_stopping()

    def _follow_groups(self) -> None:
        while news := self._groups.follow():
            for entry in news:
                if isinstance(entry, JobWaiting):
                    self._say_waiting(entry)
                else:
                    self._take(entry)

    def _say_waiting(self, wait: JobWaiting) -> None:
        key = wait.key
        jobs = [job for job in self._listed if job.startswith(key)] if key.endswith("/") else [key]
        for job in jobs:
            self._journal.append(replace(wait, key=job))

    def _sleep(self, seconds: float) -> None:
        poller = select.poll()
        for fd in self._dispatcher.wakeups():
            poller.register(fd, select.POLLIN)
        poller.poll(max(0.0, 1000 * seconds))


def _unjournalled_waits(
    decisions: list[Decision], past: list[JournalEntry]
) -> dict[str, JobWaiting]:
    """By key, the last that a replay says of `max-parallel`, where the journal says otherwise."""
    said = {entry.key: entry.cause for entry in past if isinstance(entry, JobWaiting)}
    last = {decision.key: decision for decision in decisions if isinstance(decision, JobWaiting)}
    return {
        key: wait
        for key, wait in last.items()
        if (said.get(key) == "max-parallel") != (wait.cause == "max-parallel")
    }
