"""Gets a local job its lease and, in a server's run, its slot: both, or neither.

A job waits for its turn at a slot first. If its lease is not to be had then, the slot goes to
another, and the job waits in the machine's line. Once it is first there, it is owed the next slot.
"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from roost.admission.slots import ServerSlots, read_parallel
from roost.admission.tickets import TicketFile
from roost.config import GpuSettings, expand_path
from roost.coordinator.bad_nodes import healthy_gpus
from roost.coordinator.local_resources import LeaseRequest, default_parallelism
from roost.planning.runners import Placement, count_of
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.worker.spec import JobSpec

_FIRST_PATIENCE_SECONDS = 2.0


def needs_lease(runner: Placement) -> bool:
    return runner.backend == "local" and bool(runner.gpus or runner.cpus or runner.memory)


def server_slots(home: Home, record: RunRecord, settings: GpuSettings) -> ServerSlots | None:
    """The slots that a run's local jobs take, if it is a server's run or a rerun of a forge's."""
    if not (record.served or Path(record.directory).is_relative_to(home.root / "serve")):
        return None
    event, party = record.event, record.event.ref
    if number := event.read("pull_request", "number"):
        party = f"pull request {number}"
        if event.read("pull_request", "head", "repo", "full_name") == event.repository:
            party = f"refs/heads/{event.read('pull_request', 'head', 'ref')}"  # as its pushes have
    # It shows in other repositories' statuses, so it names no repository or branch.
    title = f"run {record.id}"
    return ServerSlots(home, expand_path(settings.leases), f"{event.repository} {party}", title)


class Reservation:
    """One job's places in line, and then what it holds."""

    def __init__(
        self, spec: JobSpec, name: str, settings: GpuSettings, slots: ServerSlots | None, since: int
    ) -> None:
        """`since` is when the job began to wait, in nanoseconds."""
        healthy = partial(healthy_gpus, spec.home, spec.runner)
        self._request = partial(LeaseRequest, spec, name, settings, healthy=healthy)
        self._spec, self._slots, self._since = spec, slots, since
        # Of a server's run, each job counts from its own turn. Or a matrix would keep the machine.
        self._arrived = 0 if slots else since
        self._slot: TicketFile | None = None
        self._is_owed = False
        self._patience, self._ready_since = _FIRST_PATIENCE_SECONDS, 0.0
        self.lease: LeaseRequest | None = None
        self.wants = self.obstacle = ""

    @property
    def fds(self) -> Sequence[int]:
        files = (self._slot, self.lease.ticket.file if self.lease else None)
        return [fd for file in files if file for fd in file.fds]

    def try_to_take(self) -> bool:
        """Take all that the job needs. If it cannot, `wants` and `obstacle` say why."""
        if self.lease and not self.lease.is_ready():
            return self._wait_for_lease(self.lease)
        if not self._has_slot():
            self._stand_aside_in_time()
            return False
        if not needs_lease(self._spec.runner):
            return True
        self._arrived = self._arrived or time.time_ns()
        self.lease = self.lease or self._request(self._arrived)
        return self.lease.try_to_take() or self._wait_for_lease(self.lease)

    def close(self) -> None:
        self._leave_slot()
        self._leave_lease()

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
        self.obstacle = self._slots.try_to_take(self._slot, count)
        return not self.obstacle

    def _wait_for_lease(self, lease: LeaseRequest) -> bool:
        self._leave_slot()
        self._is_owed, self._ready_since = True, 0.0
        self.wants, self.obstacle = lease.ticket.claimant.wants, lease.obstacle
        return False

    def _stand_aside_in_time(self) -> None:
        """Lets others have what waits idle for a slot. The job keeps its time of arrival.

        It is twice as patient each time, so that it cannot miss the one or the other for ever.
        """
        if self.lease:
            self._ready_since = self._ready_since or time.monotonic()
            if time.monotonic() - self._ready_since > self._patience:
                self._patience *= 2
                self._leave_lease()

    def _leave_slot(self) -> None:
        if self._slot:
            self._slot.close()
        self._slot = None

    def _leave_lease(self) -> None:
        if self.lease:
            self.lease.ticket.close()
        self.lease = None
