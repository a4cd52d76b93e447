"""Gets a local job its lease and, in a server's run, its slot: both, or neither.

A job waits for its turn at a slot first. If its lease is not to be had then, the slot goes to
another, and the job waits in the machine's line. Once it is first there, it is owed the next slot.
"""

import time
from collections.abc import Sequence
from functools import partial

from roost.admission.slots import ServerSlots, read_parallel, title_of
from roost.admission.tickets import QueueError, TicketFile
from roost.config import GpuSettings
from roost.coordinator.bad_nodes import healthy_gpus
from roost.coordinator.held_jobs import give_way
from roost.coordinator.lease_request import LeaseRequest
from roost.coordinator.local_resources import default_parallelism, needs_lease
from roost.errors import InfrastructureError
from roost.planning.runners import count_of
from roost.store.home import Home
from roost.store.journal import Cause
from roost.store.record import RunRecord
from roost.worker.spec import JobSpec

_FIRST_PATIENCE_SECONDS = 2.0
_SECONDS_TO_WAIT_FOR_OUTSIDERS = 24 * 3600  # as long as GitHub keeps a job queued


def server_slots(home: Home, record: RunRecord, settings: GpuSettings) -> ServerSlots:
    """The slots that the local jobs of a server's run take."""
    event, party = record.event, record.event.ref
    if number := event.read("pull_request", "number"):
        party = f"pull request {number}"
        if event.read("pull_request", "head", "repo", "full_name") == event.repository:
            party = f"refs/heads/{event.read('pull_request', 'head', 'ref')}"  # as its pushes have
    title = title_of(record.id)
    return ServerSlots(home, settings.lease_folder, f"{event.repository} {party}", title)


class Reservation:
    """One job's places in line, and then what it holds."""

    def __init__(
        self, spec: JobSpec, name: str, settings: GpuSettings, slots: ServerSlots | None, since: int
    ) -> None:
        """`since` is when the job began to wait, in nanoseconds."""
        healthy = partial(healthy_gpus, spec.home, spec.runner)
        self._request = partial(LeaseRequest, spec, name, settings, healthy=healthy)
        self._spec, self._slots, self._since = spec, slots, since
        self._folder = settings.lease_folder
        # Of a server's run, each job counts from its own turn. Or a matrix would keep the machine.
        self._arrived = 0 if slots else since
        self._slot: TicketFile | None = None
        self._is_owed = False
        self._patience, self._ready_since = _FIRST_PATIENCE_SECONDS, 0.0
        self._lease: LeaseRequest | None = None
        self.wants = self.obstacle = ""
        self.cause: Cause = ""

    @property
    def gpus(self) -> tuple[str, ...]:
        return self._lease.ticket.claimant.holds if self._lease else ()

    @property
    def shortfall(self) -> str:
        return self._lease.shortfall if self._lease else ""

    @property
    def fds(self) -> Sequence[int]:
        files = (self._slot, self._lease.ticket.file if self._lease else None)
        return [fd for file in files if file for fd in file.fds]

    def try_to_take(self) -> bool:
        """Take all that the job needs. If it cannot, `wants` and `obstacle` say why."""
        try:
            return self._take_both()
        except OSError as error:
            raise QueueError(self._folder, error) from None

    def close(self) -> None:
        self._leave_slot()
        self._leave_lease()

    def _take_both(self) -> bool:
        if self._lease and not self._lease.is_ready():
            return self._wait_for_lease(self._lease)
        if not self._has_slot():
            self._stand_aside_in_time()
            return False
        if not needs_lease(self._spec.runner):
            return True
        self._arrived = self._arrived or time.time_ns()
        self._lease = self._lease or self._request(self._arrived)
        return self._lease.try_to_take() or self._wait_for_lease(self._lease)

    def _has_slot(self) -> bool:
        if not self._slots:
            return True
        parallel = read_parallel(self._spec.home)
        if self._spec.runner.gpus and not parallel:  # As with --parallel, GPUs are their own limit.
            self._leave_slot()
            return True
        count = parallel or default_parallelism()
        self._slot = self._slot or self._slots.join(self._since, self._is_owed)
        self.wants = f"a slot ([serve] parallel allows {count_of(count, 'job')})"
        self.obstacle, self.cause = self._slots.try_to_take(self._slot, count), "slot"
        return not self.obstacle

    def _wait_for_lease(self, lease: LeaseRequest) -> bool:
        claimant, waited = lease.ticket.claimant, time.time() - self._since / 1e9
        if claimant.waits_for_outsiders and waited > _SECONDS_TO_WAIT_FOR_OUTSIDERS:
            # This reason goes into commit statuses, so it names no user or program.
            filled = f"GPU {','.join(sorted(claimant.filled))} is still filled outside Roost"
            hint = "end what fills it, or set share = true under [gpus]"
            raise InfrastructureError(f"it has waited for a day, and {filled}; {hint}")
        if (spec := self._spec).hold_seconds or spec.resumes:  # Or the run would wait for itself.
            give_way(spec, lease.holds_in_the_way((spec.run_id, *spec.resumes)))
        self._leave_slot()
        self._is_owed, self._ready_since = True, 0.0
        self.wants, self.obstacle, self.cause = claimant.wants, lease.obstacle, "lease"
        return False

    def _stand_aside_in_time(self) -> None:
        """Lets others have what waits idle for a slot. The job keeps its time of arrival.

        It is twice as patient each time, so that it cannot miss the one or the other for ever.
        """
        if self._lease:
            self._ready_since = self._ready_since or time.monotonic()
            if time.monotonic() - self._ready_since > self._patience:
                self._patience *= 2
                self._leave_lease()

    def _leave_slot(self) -> None:
        if self._slot:
            self._slot.close()
        self._slot = None

    def _leave_lease(self) -> None:
        if self._lease:
            self._lease.ticket.close()
        self._lease = None
