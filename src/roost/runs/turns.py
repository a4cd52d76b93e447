"""Takes a turn at a run that has no coordinator: `-m roost.runs.turns HOME RUN`, on a node.

A turn is a short spell of coordinating. It reads how jobs have ended, submits what follows and a
new follow-up, and gives the run up again.
"""

import os
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from roost.backends.forking import fork_detached
from roost.backends.slurm.queue import FOLLOW_UP_SUFFIX
from roost.config import Config
from roost.coordinator.loading import load_stored_workflows
from roost.coordinator.loop import Coordinator
from roost.errors import RoostError
from roost.executors.environment import for_other_nodes
from roost.executors.host.shims import roost_command
from roost.planning.runners import Runner
from roost.store.files import list_folder
from roost.store.home import Home
from roost.store.lease import SILENCE_SECONDS, Lease, LeaseLostError, has_coordinator
from roost.store.run_folder import RunFolder
from roost.store.secrets import RunSecrets, job_secrets_file, load_run_config, load_run_secrets
from roost.store.view import JournalView, RunView
from roost.utf8 import restart_in_utf8

# The most that a turn lasts. A follow-up has no GPUs idle, and can wait for a job's late files.
_BRIEF_SECONDS, _FOLLOW_UP_SECONDS = 5.0, 120.0
_FOR_LEASE_SECONDS = SILENCE_SECONDS + 60
_FOR_LAUNCH_SECONDS = 1000  # A coordinator waits 15 minutes for an epilog.


def take_turn(home: Home, run: RunFolder, seconds: float = _BRIEF_SECONDS) -> bool:
    """Take one, in a process that is there for nothing else. False if the run has a coordinator."""
    view = RunView.read(run)
    config, secrets = load_run_config(home, run.id), load_run_secrets(home, run.id)
    if config is None or secrets is None:  # They go with the last job.
        view.refresh(wait=False)
        if view.may_start_jobs or not view.follow_up:
            return True
        config, secrets = Config(runner=(Runner("slurm", "slurm"),)), RunSecrets()
    if view.conclusion:
        return True
    os.environ.update(for_other_nodes(secrets.environ, ()) | os.environ)  # for paths in roost.toml
    loaded, revive = load_stored_workflows(view.record), partial(take_turn_aside, home)
    if not (lease := Lease.take(run)):
        return False
    try:
        view.refresh(wait=False)
        if not view.conclusion:
            coordinator = Coordinator(home, lease, view.record, loaded, secrets, config, revive)
            coordinator.take_turn(seconds, view.may_start_jobs)
    finally:
        lease.release()
    if not view.conclusion and has_requests(run):  # It came just now.
        take_turn(home, run, seconds)
    return True


def has_requests(run: RunFolder) -> bool:
    """Whether a request to cancel waits for a coordinator."""
    return bool(list_folder(run.path / "requests"))


def take_turn_aside(home: Home, run: RunFolder, seconds: float = _BRIEF_SECONDS) -> None:
    """Take a turn in a child process, and wait for it."""

    def work() -> None:
        take_turn(home, run, seconds)

    os.waitpid(fork_detached(work, run.coordinator_output), 0)


def main(home_root: str, run_id: str, key: str = "", attempt: str = "") -> None:
    """Take a turn. A booking names its attempt, and goes on to run that."""
    home = Home(Path(home_root))
    run = home.run(run_id)
    if key:
        _as_booking(home, run, key, int(attempt))
    elif os.environ.get("SLURM_JOB_NAME", "").endswith(FOLLOW_UP_SUFFIX):
        _as_follow_up(home, run)
    else:
        take_turn(home, run)


def _as_booking(home: Home, run: RunFolder, key: str, attempt: int) -> None:
    """Become the attempt's worker once it is launched, or return once it will not be."""
    folder, view, began = run.attempt(key, attempt), JournalView(run), time.monotonic()
    while not folder.spec.exists():
        view.refresh()
        bookings = view.follow_up.bookings.values() if view.follow_up else ()
        is_booked = any(booking.id == os.environ["SLURM_JOB_ID"] for booking in bookings)
        patience = _FOR_LAUNCH_SECONDS if is_booked else _BRIEF_SECONDS
        if view.conclusion or time.monotonic() - began > patience:
            return
        if not has_coordinator(run):
            take_turn_aside(home, run, _FOLLOW_UP_SECONDS)
        time.sleep(0.2)
    files = (folder.spec, job_secrets_file(home, run.id, key))
    os.execv(sys.executable, [*roost_command("roost.worker"), *map(str, files)])


def _as_follow_up(home: Home, run: RunFolder) -> None:
    # A coordinator that is alive cancels this job. A dead one on another host must fall silent.
    give_up = time.monotonic() + _FOR_LEASE_SECONDS
    while not take_turn(home, run, _FOLLOW_UP_SECONDS) and time.monotonic() < give_up:
        time.sleep(1)


if __name__ == "__main__":
    restart_in_utf8()
    try:
        with suppress(LeaseLostError):
            main(*sys.argv[1:])
    except (RoostError, OSError) as error:
        sys.exit(f"roost: {error}")
