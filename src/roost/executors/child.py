"""A child process with its output on pipes."""

import errno
import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from roost import processes
from roost.errors import RoostError


class Child:
    """A process in a session of its own, which a terminal's Ctrl-C reaches only through Roost."""

    def __init__(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], keep_fds: Sequence[int] = ()
    ) -> None:
        (self.stdout, out), (self.stderr, err) = os.pipe(), os.pipe()
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=keep_fds,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            os.close(self.stdout)
            os.close(self.stderr)
            raise RoostError(_start_failure(argv[0], cwd, error)) from None
        finally:
            os.close(out)
            os.close(err)
        self._give_up = math.inf
        self.exit_fd: int | None = None
        with suppress(AttributeError, OSError):  # macOS, or a kernel before 5.3
            self.exit_fd = os.pidfd_open(self._process.pid)

    def exit_code(self) -> int | None:
        if (code := self._process.poll()) is None and time.monotonic() >= self._give_up:
            code = -signal.SIGKILL
        return 128 - code if code and code < 0 else code

    def signal(self, number: int) -> None:
        if number == signal.SIGKILL:
            self.kill_group()
        with suppress(PermissionError):
            self._process.send_signal(number)

    def kill_group(self) -> None:
        self._give_up = min(self._give_up, time.monotonic() + processes.DYING_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        if self.exit_fd is not None:
            os.close(self.exit_fd)


def _start_failure(program: str, cwd: str, error: OSError | ValueError) -> str:
    if isinstance(error, ValueError):
        return f"cannot start {program}: a variable has a NUL in it, or = in its name"
    if not os.path.isdir(cwd):
        return f"the working directory {cwd} does not exist"
    if error.errno == errno.E2BIG:
        return f"cannot start {program}: a variable is too large; pass big values in a file"
    return f"cannot start {program}: {error.strerror}"
