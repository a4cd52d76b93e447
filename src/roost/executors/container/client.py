"""Runs a runtime's own command."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from msgspec import Struct

from roost import process_table
from roost.errors import RoostError

ANSWER_SECONDS = 300
SECRET_FILE = "\0secret"  # In `argv`, it stands for a file in memory that holds `secret_data`.
_AFTERWORD = re.compile(r"--help'|error waiting for container: context canceled")


class _KilledError(RoostError):
    """Something killed the command, which says nothing of how it would have ended."""


class Progress(Struct, frozen=True):
    say: Callable[[str], None] = lambda _: None
    warn: Callable[[str], None] = lambda _: None
    check: Callable[[], None] = lambda: None  # Called while waiting. It raises to give up.


class Launch(Struct, frozen=True):
    """One call of a runtime's command, not yet started."""

    argv: Sequence[str]
    env: Mapping[str, str]
    secret_data: bytes = b""
    fds: Sequence[int] = ()  # that the command inherits

    @contextmanager
    def prepared(self) -> Iterator[tuple[list[str], list[int]]]:
        """The arguments, and the descriptors that they refer to."""
        if not self.secret_data:
            yield list(self.argv), list(self.fds)
            return
        with open(os.memfd_create("roost"), "w+b") as file:
            file.write(self.secret_data)
            file.flush()
            path = f"/proc/self/fd/{file.fileno()}"
            argv = [path if word == SECRET_FILE else word for word in self.argv]
            yield argv, [file.fileno(), *self.fds]

    def start(
        self, output: int | IO[bytes], stdin: int = subprocess.DEVNULL, errors: int | None = None
    ) -> "subprocess.Popen[bytes]":
        with self.prepared() as (argv, fds):
            try:
                return subprocess.Popen(
                    argv,
                    env=self.env,
                    cwd="/",
                    stdin=stdin,
                    stdout=output,
                    stderr=errors or subprocess.STDOUT,
                    pass_fds=fds,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise RoostError(f"cannot start {argv[0]}: {error}") from None

    def ask(self, seconds: float = ANSWER_SECONDS) -> str:
        """Runs it and returns its output. Raises RoostError, with its last line, if it fails."""
        process = self.start(subprocess.PIPE, errors=subprocess.PIPE)
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            end_family(process)
            raise RoostError(f"it gave no answer in {seconds:g} s") from None
        if process.returncode == -signal.SIGKILL:
            raise _KilledError(f"{os.path.basename(self.argv[0])} was killed")
        if process.returncode:
            raise RoostError(last_line(errors or output) or f"exit code {process.returncode}")
        return output.decode(errors="replace").strip()

    def attempt(self) -> str | None:
        """Like `ask`, but returns None on failure, and repeats the command if it is killed."""
        for _ in range(2):
            try:
                return self.ask()
            except _KilledError:
                continue
            except RoostError:
                break
        return None

    def follow(self, progress: Progress) -> None:
        """Runs long work, passing its lines on to `progress`, which may give it up."""
        process = self.start(subprocess.PIPE)
        assert process.stdout
        poller, pending, recent = select.poll(), b"", b""
        poller.register(process.stdout, select.POLLIN)
        try:
            while True:
                progress.check()
                if not poller.poll(100):
                    if process.poll() is not None:  # A daemon of the runtime's holds the pipe.
                        break
                    continue
                if not (chunk := os.read(process.stdout.fileno(), 65536)):
                    break
                recent = (recent + chunk)[-4096:]
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    progress.say(line.decode(errors="replace"))
            if process.wait():
                raise RoostError(last_line(recent) or f"exit code {process.returncode}")
        finally:
            end_family(process)
            process.stdout.close()


def last_line(output: bytes) -> str:
    """The last line, other than what Docker adds after an error."""
    lines = [line.strip() for line in output.decode(errors="replace").splitlines()]
    telling = (line for line in reversed(lines) if line and not _AFTERWORD.search(line))
    return next(telling, "")[:1000]


def end_family(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        kill_family(process.pid)
        process.wait()


def kill_family(pid: int) -> None:
    """Kill a process and its descendants, and wait until they have died."""
    process_table.kill_matching(lambda other: other == pid, with_descendants=True)
