"""Runs workers on this machine."""

import os
import select
import time
from collections.abc import Sequence

from msgspec import Struct

from roost import process_table
from roost.backends.base import Gone, Held, leave_stop_request
from roost.backends.forking import fork_detached
from roost.store.holds import Holds
from roost.store.view import AttemptView
from roost.worker import keeper
from roost.worker.clearing import clear_after_killed_keeper
from roost.worker.spec import JobSecrets, JobSpec

_CLAIM_SECONDS = 10  # from a keeper's mkdir to its first event, at the very worst


class _Running(Struct):
    spec: JobSpec
    secrets: JobSecrets
    attempt: AttemptView
    since: float
    child: int | None = None  # None for a hold's keeper, or an earlier coordinator's
    cleared_fd: int | None = None


class LocalBackend:
    """Forks a keeper for each job."""

    def __init__(self) -> None:
        process_table.load_prctl()
        self._running: dict[str, _Running] = {}
        self._tidying: list[int] = []  # keepers that are still removing a workspace

    def start(self, spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int]) -> None:
        job = _Running(spec, secrets, AttemptView(spec.record_folder), time.monotonic())
        if not (spec.hold or spec.record_folder.path.exists()):
            keeper.warm_up(spec, secrets)
            job.cleared_fd, cleared = os.pipe()

            def work() -> None:
                if spec.mode.ends_with_coordinator:
                    process_table.signal_when_parent_dies(keeper.stop_signal(force=True))
                keeper.keep(spec, secrets, lease_fds, cleared)

            output = spec.record_folder.worker_output
            try:
                job.child = fork_detached(work, output, [*lease_fds, cleared], keeper.SIGNALS)
            finally:
                os.close(cleared)
        self._running[spec.key] = job

    def stop(self, key: str, force: bool) -> None:
        job = self._running[key]
        if job.child and job.cleared_fd is not None:
            os.kill(job.child, keeper.stop_signal(force))
            return
        number = leave_stop_request(job.spec, force)
        job.attempt.refresh()
        if job.attempt.claim:
            job.attempt.claim.keeper.signal(number)

    def wakeups(self) -> list[int]:
        return [job.cleared_fd for job in self._running.values() if job.cleared_fd is not None]

    def poll(self) -> list[Held | Gone]:
        poller = select.poll()
        for fd in self.wakeups():
            poller.register(fd, select.POLLIN)
        ready = {fd for fd, _ in poller.poll(0)}
        self._tidying = [pid for pid in self._tidying if not os.waitpid(pid, os.WNOHANG)[0]]
        jobs = [job for job in self._running.values() if job.cleared_fd in (None, *ready)]
        return [Gone(job.spec.key) for job in jobs if self._is_gone(job)]

    def close(self) -> None:
        for pid in self._tidying:
            os.waitpid(pid, 0)

    def _is_gone(self, job: _Running) -> bool:
        if job.cleared_fd is not None and job.child:
            os.close(job.cleared_fd)
            job.cleared_fd = None
            if not (job.spec.hold_seconds and Holds(job.spec.home).get(job.spec.marker)):
                self._tidying.append(job.child)
        job.attempt.refresh()
        if job.attempt.usage is None:
            being_claimed = not job.attempt.claim and (
                job.spec.hold or job.attempt.folder.path.exists()
            )
            is_recent = time.monotonic() - job.since < _CLAIM_SECONDS
            if job.attempt.is_alive() or (being_claimed and is_recent):
                return False
            clear_after_killed_keeper(job.spec, job.secrets)
        del self._running[job.spec.key]
        return True
