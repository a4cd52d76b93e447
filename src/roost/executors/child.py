"""A child process with its output on pipes."""

import errno
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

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
        self.exit_fd: int | None = None
        with suppress(AttributeError, OSError):  # macOS, or a kernel before 5.3
            self.exit_fd = os.pidfd_open(self._process.pid)

    def exit_code(self) -> int | None:
        code = self._process.poll()
        return 128 - code if code and code < 0 else code

    def signal(self, number: int) -> None:
        with suppress(PermissionError):
            self._process.send_signal(number)

    def kill_group(self) -> None:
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
