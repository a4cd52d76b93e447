"""Runs one of the checks' commands within a time limit."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Thread
from typing import IO

from msgspec import Struct

from roost.worker.stopping import StepStoppedError, Watch

_PAUSE_SECONDS = 0.05
_LONGEST_TURN_SECONDS = 0.5  # For the rest of a longer one, the job was suspended.


class Finished(Struct, frozen=True):
    code: int | None  # as a shell gives it; None if it ran out of time
    output: str  # the last whole lines of both streams


def run(
    argv: Sequence[str],
    env: Mapping[str, str],
    seconds: float,
    watch: Watch,
    most_bytes: int,
    stdin: bytes = b"",
) -> Finished:
    """Runs it in the user's home, and kills its group. What will not die is not waited for."""
    home = env.get("HOME", "")
    process = subprocess.Popen(
        argv,
        cwd=home if os.access(home, os.X_OK) else "/",
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    Thread(target=_feed, args=(process.stdin, stdin), daemon=True).start()
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    output, code = b"", None
    try:
        while seconds > 0:
            began = time.monotonic()
            if interruption := watch():
                raise StepStoppedError(interruption)
            if (code := process.poll()) is not None:
                _kill_group(process.pid)
            is_ready = poller.poll(1000 * _PAUSE_SECONDS)
            if is_ready and (chunk := os.read(process.stdout.fileno(), 65536)):
                output = (output + chunk)[-most_bytes:]
            elif code is not None:
                break
            elif is_ready:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_PAUSE_SECONDS)
            seconds -= min(time.monotonic() - began, _LONGEST_TURN_SECONDS)
    finally:
        _kill_group(process.pid)
        process.stdout.close()
    if len(output) == most_bytes:  # A secret that was cut in two would not be masked.
        output = output.partition(b"\n")[2]
    return Finished(128 - code if code and code < 0 else code, output.decode(errors="replace"))


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:
        pipe.write(data)


def _kill_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
