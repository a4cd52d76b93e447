"""Puts coordinators on runs, from a short-lived process: one with threads must not fork them.

The process outlives a server that is killed, and the next server will ask for the same event's
run again. So it first claims the event, by writing the next numbered file with the run's id. A
claim is final if its run exists, and void if its process has died without making the run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.ci.state.json_store import JsonStore
from roost.config import Config
from roost.coordinator.loading import load_stored_workflows
from roost.errors import RoostError
from roost.processes import ProcessId
from roost.runs import lifecycle
from roost.store.files import write_whole
from roost.store.home import Home
from roost.store.lease import SILENCE_SECONDS
from roost.store.record import RunRecord
from roost.store.secrets import job_tokens_file
from roost.store.view import RunView

_REFUSED = 2


class Grant(Struct, frozen=True):
    secrets: dict[str, str] = {}
    job_tokens: dict[str, str] = {}


class Create(Struct, frozen=True, tag=True):
    record: RunRecord
    grant: Grant
    claims: str  # a folder
    key: str


class Repeat(Struct, frozen=True, tag=True):
    run_id: str
    grant: Grant
    failed_only: bool


class Resume(Struct, frozen=True, tag=True):
    run_id: str


class Claim(Struct, frozen=True):
    process: ProcessId
    run_id: str


class _Order(Struct, frozen=True):
    home: str
    config: Config
    task: Create | Repeat | Resume


def start(home: Home, config: Config, task: Create | Repeat | Resume) -> str:
    """The run's id. Raises OSError where trying again may help."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=msgspec.json.encode(_Order(str(home.root), config, task)),
        env={name: value for name, value in os.environ.items() if name != "ROOST_TOKEN"},
        capture_output=True,
        start_new_session=True,
    )
    complaint = done.stderr.decode(errors="replace").strip()
    if done.returncode == _REFUSED:
        raise RoostError(complaint)
    if done.returncode:
        raise OSError(f"a run could not be started: {complaint or f'exit {done.returncode}'}")
    return done.stdout.decode().strip()


def _claim(home: Home, task: Create) -> str:
    """The id of the event's run: an existing one, or `task`'s, which is then ours to make."""
    claims, number = JsonStore(Path(task.claims), Claim), 1
    while not claims.add(
        name := f"{task.key}.{number}", Claim(ProcessId.current(), task.record.id)
    ):
        if earlier := claims.get(name):
            alive = earlier.process.is_alive()  # Asked first: it may make the run, then exit.
            if home.run(earlier.run_id).path.exists():
                return earlier.run_id
            if alive or (alive is None and time.time() - claims.written(name) < SILENCE_SECONDS):
                time.sleep(0.05)
                continue
        number += 1
    return task.record.id


def _carry_out(home: Home, config: Config, task: Create | Repeat | Resume) -> str:
    if isinstance(task, Resume):
        if owned := lifecycle.take_over(home, config, home.run(task.run_id)):
            owned.detach()
        return task.run_id
    secrets = lifecycle.run_secrets(task.grant.secrets, config)
    if isinstance(task, Repeat):
        earlier = RunView.read(home.run(task.run_id))
        owned = lifecycle.repeat(home, config, earlier, secrets, task.failed_only)
    elif (run_id := _claim(home, task)) != task.record.id:
        return run_id
    else:
        owned = lifecycle.create_run(
            home, config, task.record, load_stored_workflows(task.record), secrets
        )
    if tokens := task.grant.job_tokens:
        write_whole(job_tokens_file(home, owned.record.id), msgspec.json.encode(tokens), 0o600)
    owned.detach()
    return owned.record.id


def main() -> int:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=_Order)
    try:
        print(_carry_out(Home(Path(order.home)), order.config, order.task))
    except (RoostError, OSError) as error:
        print(error, file=sys.stderr)
        return _REFUSED if isinstance(error, RoostError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
