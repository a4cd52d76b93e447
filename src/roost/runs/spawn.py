"""Starts, takes over and cancels runs for a server, from a short-lived process.

A coordinator is forked, and a process with threads must not fork. The order goes to the new
process on standard input, so no secret is in its arguments, and the reply comes back as JSON.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.config import Config
from roost.errors import RoostError, explain
from roost.runs import claims, lifecycle
from roost.runs.request import Grant, RunRequest, decode_request
from roost.runs.start import start
from roost.store.home import Home
from roost.store.lease import wake_coordinator
from roost.store.record import RunOptions
from roost.store.secrets import obtain_secrets_again
from roost.store.view import RunView
from roost.utf8 import UTF8_MODE

_SECONDS_TO_START = 300


class _Start(Struct, frozen=True, tag="start"):
    request: msgspec.Raw  # Its version is read before the rest.
    grant: Grant | None
    claim: str


class _TakeOver(Struct, frozen=True, tag="take-over"):
    run_id: str
    needs_secrets: bool
    grant: Grant | None = None


class _Order(Struct, frozen=True):
    home: str
    config: Config
    task: _Start | _TakeOver


class _Reply(Struct, frozen=True):
    run_id: str = ""
    error: str = ""
    may_pass: bool = False


def start_detached(
    home: Home,
    config: Config,
    request: RunRequest,
    grant: Grant | None = None,
    claim: Path | None = None,
) -> str:
    """Start a run, and return its id. Raises OSError where trying again may help.

    Without a grant, the new process reads the secrets that the run's options name: a file may be a
    pipe or a terminal, which a server must not wait for. Of all the requests with one `claim`,
    only the first makes a run.
    """
    try:
        encoded = msgspec.Raw(msgspec.json.encode(replace(request, served=True)))
    except UnicodeEncodeError as error:
        raise RoostError(explain(error)) from None
    return _send(_Order(str(home.root), config, _Start(encoded, grant, str(claim or ""))))


def take_over_detached(
    home: Home, config: Config, run_id: str, grant: Grant | None = None, needs_secrets: bool = True
) -> None:
    """Give a run a new coordinator, if its own has died. `grant` replaces secrets that are gone."""
    _send(_Order(str(home.root), config, _TakeOver(run_id, needs_secrets, grant)))


def cancel_detached(
    home: Home, obtain_config: Callable[[], Config], run: RunView, reason: str, force: bool, by: str
) -> None:
    """Ask a run to end, without waiting. If its coordinator has died, a new one sees to that."""
    lacks_coordinator = run.lacks_coordinator
    run.folder.ask_to_cancel(reason, force, by=by)
    wake_coordinator(run.folder)
    if lacks_coordinator:
        take_over_detached(home, obtain_config(), run.folder.id, needs_secrets=False)


def _send(order: _Order) -> str:
    try:
        done = subprocess.run(
            [sys.executable, *UTF8_MODE, "-P", "-m", __name__],
            input=msgspec.json.encode(order),
            env={name: value for name, value in os.environ.items() if name != "ROOST_TOKEN"},
            capture_output=True,
            timeout=_SECONDS_TO_START,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"a run took more than {_SECONDS_TO_START} s to start") from None
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}"
        raise OSError(f"a run could not be started: {last_words}")
    reply = msgspec.json.decode(done.stdout, type=_Reply)
    if reply.may_pass:
        raise OSError(f"a run could not be started: {reply.error}")
    if reply.error:
        raise RoostError(reply.error)
    return reply.run_id


def _carry_out(order: _Order) -> str:
    home, config, task = Home(Path(order.home)), order.config, order.task

    def grant(options: RunOptions) -> Grant:
        return task.grant or Grant(obtain_secrets_again(options, (), ()))

    if isinstance(task, _TakeOver):
        obtain = grant if task.needs_secrets else None
        if owned := lifecycle.take_over(home, config, home.run(task.run_id), obtain):
            owned.detach()
        return task.run_id
    request = decode_request(bytes(task.request))
    run_id = claims.claim(home, Path(task.claim), request.run_id) if task.claim else request.run_id
    if run_id != request.run_id:
        return run_id
    owned = start(home, config, request, grant)
    owned.detach()
    return owned.record.id


def main() -> None:
    try:
        reply = _Reply(_carry_out(msgspec.json.decode(sys.stdin.buffer.read(), type=_Order)))
    except (RoostError, OSError, UnicodeEncodeError) as error:
        message = str(error) if isinstance(error, RoostError) else explain(error)
        printable = message.encode(errors="backslashreplace").decode()
        reply = _Reply(error=printable, may_pass=isinstance(error, OSError))
    sys.stdout.buffer.write(msgspec.json.encode(reply))


if __name__ == "__main__":
    main()
