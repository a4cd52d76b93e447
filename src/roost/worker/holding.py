"""A keeper's part in a hold: it keeps a failed job's resources, and waits for the next attempt."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from roost import processes
from roost.admission.leases import amend_lease
from roost.store.files import read_when_there, write_whole
from roost.store.holds import Hold, Holds
from roost.store.secrets import job_secrets_file
from roost.store.view import AttemptView
from roost.worker.spec import JobSecrets, JobSpec

_LOOK_SECONDS, _HEARTBEAT_SECONDS = 0.1, 5


class Holding:
    """One hold, from a failure until the job is resumed or its time is up."""

    def __init__(self, spec: JobSpec, hold: Hold, lease_fds: Sequence[int]) -> None:
        self._hold, self._lease_fds = hold, lease_fds
        self._holds, self._is_terminated = Holds(spec.home), False
        self._attempt = spec.record_folder

    @classmethod
    def begin(
        cls, spec: JobSpec, lease_fds: Sequence[int], has_containers: bool
    ) -> "Holding | None":
        """Ends the steps' processes and holds the rest, if the job's own code has failed."""
        attempt = AttemptView(folder := spec.record_folder)
        attempt.refresh(wait=False)
        if not ((end := attempt.end) and attempt.claim and folder.resumable.exists()):
            return None
        has_failed = end.status == "failure" or folder.failed_step.exists()  # as after a timeout
        if not has_failed or end.infrastructure or end.terminated or attempt.requeue:
            return None
        if has_containers:  # Their processes bear no marker.
            processes.kill_marked(spec.marker)
        else:
            processes.kill_descendants()
        runs, until = (spec.run_id, *spec.resumes), time.time() + spec.hold_seconds
        holding = cls(
            spec, Hold(spec.marker, runs, spec.key, spec.runner, attempt.claim, until), lease_fds
        )
        signal.signal(signal.SIGTERM, holding._take_sigterm)
        try:
            holding._holds.add(holding._hold)
        except OSError:
            return None
        holding._tell_the_queue(spec, until)
        return holding

    def wait(self) -> tuple[JobSpec, JobSecrets] | None:
        """The attempt that is to run in the hold, or None once it is to end."""
        holds, hold, next_heartbeat = self._holds, self._hold, 0.0
        with suppress(OSError):  # The hold's folder, or all of the home, may have been deleted.
            while (successor := holds.successor(hold)) is None:
                if time.time() >= next_heartbeat:
                    holds.renew(hold)
                    self._note_time()
                    next_heartbeat = time.time() + _HEARTBEAT_SECONDS
                is_over = time.time() >= hold.until or self._is_terminated
                if is_over and holds.end(hold):
                    return None
                time.sleep(_LOOK_SECONDS)
            if successor:
                self._note_time()
                return _read_attempt(Path(successor))
        return None

    def hand_on(self, spec: JobSpec) -> None:
        """Ends the hold in favour of this attempt, which has been claimed."""
        self._tell_the_queue(spec, 0)
        self._holds.remove(self._hold)

    def end(self) -> None:
        """Lets go of the lease, once nothing of the job is left."""
        for fd in self._lease_fds:
            os.close(fd)
        self._note_time()
        self._holds.remove(self._hold)

    def _note_time(self) -> None:
        """Tells `roost usage` that the hold has lasted until now."""
        with suppress(OSError):
            write_whole(self._attempt.held_until, b"%.3f" % time.time())

    def _take_sigterm(self, *_: object) -> None:
        self._is_terminated = True

    def _tell_the_queue(self, spec: JobSpec, held_until: float) -> None:
        if self._lease_fds:
            amend_lease(self._lease_fds[0], spec.run_id, spec.marker, held_until)


def _read_attempt(spec_file: Path) -> tuple[JobSpec, JobSecrets] | None:
    with suppress(msgspec.DecodeError):  # It may be another release's.
        spec = msgspec.json.decode(read_when_there(spec_file), type=JobSpec)
        file = job_secrets_file(spec.home, spec.run_id, spec.key)
        return spec, msgspec.json.decode(read_when_there(file), type=JobSecrets)
    return None
