"""Runs commands in a container that has nothing but `sh`, without the cost of an `exec` for each.

The container's first process is a shell that reads orders from its stdin, and ends the container
when that closes. On an order it opens a lane: another shell, which reads commands from a named
pipe and runs one at a time. A shell makes what it starts with `&` ignore SIGINT for good, so
lanes are members of a pipeline instead, and commands run in their foreground.

An image may lack `setsid`, and a step then has no process group. Its descendants are therefore
noted before it gets a signal, since they are nobody's once it has ended.
"""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Lock

from roost.errors import RoostError
from roost.executors.container.client import Launch, end_family, last_line

PIPES = "/__roost/pipes"
AGENT = f"""
exec 3<&0 </dev/null
trap '' HUP INT TERM
find_family() {{
  eval "found=\\" $pid \\$family_$pid \\""
  more=1
  while [ "$more" ]; do
    more=
    for file in /proc/[0-9]*/stat; do
      read -r line <"$file" || continue
      id=${{line%% *}}
      set -- ${{line##*) }}
      case $found in *" $id "*) ;; *" $2 "*) found="$found$id " more=1 ;; esac
    done
  done
  eval "family_$pid=\\$found"
}}
serve() {{
  while read -r order number pid <&3; do
    case $order in
      lane) (trap - HUP INT TERM; exec "$0" <{PIPES}/$number.in 3<&-) | serve; exit ;;
      signal) {{ find_family; kill "-$number" "$pid"; }} 2>/dev/null ;;
      end) {{ find_family; kill -9 $found; kill -9 "-$pid"; unset "family_$pid"; }} 2>/dev/null ;;
    esac
  done
  if [ $$ = 1 ]; then kill -9 -1; else kill -9 $$; fi
}}
serve
"""
_STOPPED = 137
_LONGEST_REPLY = 1024 * 1024


class Lane:
    """A shell in the container that runs one command at a time."""

    def __init__(self, session: "Session", number: int) -> None:
        self._session = session
        self._commands = session.make_pipe(f"{number}.in", os.O_RDWR)
        self.replies = session.make_pipe(f"{number}.out", os.O_RDONLY)
        self._pending = b""
        self.is_broken = False
        session.order(f"lane {number}")
        self.send(f"exec 4>{PIPES}/{number}.out; trap '' HUP INT TERM")

    def send(self, script: str) -> None:
        rest = os.fsencode(script) + b"\n"
        while rest:
            self._session.wait_for(self._commands, select.POLLOUT)
            with suppress(BlockingIOError):
                rest = rest[os.write(self._commands, rest) :]

    def receive(self) -> str:
        while (line := self.take_line()) is None:
            self._session.wait_for(self.replies, select.POLLIN)
        if self.is_broken:
            raise self._session.failure()
        return line

    def take_line(self) -> str | None:
        if _is_ready(self.replies, select.POLLIN, 0):
            with suppress(BlockingIOError):
                chunk = os.read(self.replies, 1)  # So the pipe is readable while a line is left.
                while chunk not in (b"", b"\n") and len(self._pending) < _LONGEST_REPLY:
                    self._pending += chunk
                    chunk = os.read(self.replies, 1)
                self.is_broken = chunk != b"\n"
                line, self._pending = self._pending, b""
                return os.fsdecode(line)
        return None

    def close(self) -> None:
        os.close(self._commands)
        os.close(self.replies)


class Session:
    """A running container, with the lanes through which commands enter it."""

    def __init__(self, launch: Launch, folder: Path, check: Callable[[], None]) -> None:
        """`folder` is mounted read-only at PIPES. `check` raises to give up waiting."""
        self._folder, self._check = folder, check
        self._output = folder.with_name("output")
        self._numbers = count(time.time_ns())
        self._idle: list[Lane] = []
        self._lock = Lock()
        self.busy = 0
        self.started: list[int] = []  # the ids of the commands' processes, and so of their groups
        with open(self._output, "wb") as output:
            self._process = launch.start(output, subprocess.PIPE)

    def ask(self, script: str) -> str:
        """The line that the script prints."""
        lane = self._take_lane()
        lane.send(f'echo "$({script}\n)" >&4')
        answer = lane.receive()
        self.give_back(lane)
        return answer

    def start(self, prepare: str, run: str) -> "ContainerProcess":
        """Starts `run`, unless `prepare` refuses by writing its reason to descriptor 4."""
        lane, name = self._take_lane(), next(self._numbers)
        stdout, stderr = (self.make_pipe(f"{name}.{n}", os.O_RDONLY) for n in (1, 2))
        try:
            lane.send(
                f"( trap - HUP INT TERM; exec </dev/null >{PIPES}/{name}.1 2>{PIPES}/{name}.2\n"
                f"read -r roost_pid roost_rest </proc/self/stat\n{prepare}\n"
                f'echo "$roost_pid" >&4; exec 4>&-\n{run}\n); echo "exit $?" >&4'
            )
            if not (answer := lane.receive()).isdecimal():
                if not answer.startswith("exit "):
                    lane.receive()
                    raise RoostError(answer)
                raise RoostError(f"cannot start the step: {last_line(os.read(stderr, 65536))}")
        except BaseException:
            os.close(stdout)
            os.close(stderr)
            lane.is_broken = True
            self.give_back(lane)
            raise
        finally:
            for n in (1, 2):
                (self._folder / f"{name}.{n}").unlink()
        self.started.append(int(answer))
        return ContainerProcess(self, lane, int(answer), stdout, stderr)

    def make_pipe(self, name: str, mode: int) -> int:
        os.mkfifo(self._folder / name)
        os.chmod(self._folder / name, 0o666)  # The container's user may be anybody.
        return os.open(self._folder / name, mode | os.O_NONBLOCK)

    def order(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):
            os.write(self._process.stdin.fileno(), f"{line}\n".encode())

    def wait_for(self, fd: int, event: int) -> None:
        while not _is_ready(fd, event, 50):
            if self._process.poll() is not None:
                raise self.failure()
            self._check()

    def failure(self) -> RoostError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        with open(self._output, "rb") as output:
            output.seek(max(0, self._output.stat().st_size - 4096))
            words = last_line(output.read())
        return RoostError("the job's container is not running" + (f": {words}" if words else ""))

    def give_back(self, lane: Lane) -> None:
        with self._lock:
            self.busy -= 1
            if lane.is_broken:
                lane.close()
            else:
                self._idle.append(lane)

    def close(self, seconds: float) -> bool:
        """True if the container ended by itself in that time, and nobody killed its client."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        while self._idle:
            self._idle.pop().close()
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds) >= 0
        end_family(self._process)
        return False

    def _take_lane(self) -> Lane:
        with self._lock:
            self.busy += 1
            return self._idle.pop() if self._idle else Lane(self, next(self._numbers))


class ContainerProcess:
    """A process in the container."""

    def __init__(self, session: Session, lane: Lane, pid: int, stdout: int, stderr: int) -> None:
        self.stdout, self.stderr = stdout, stderr
        self.exit_fd: int | None = lane.replies
        self._session, self._lane, self._pid = session, lane, pid
        self._code: int | None = None
        self._killed_at = float("inf")
        for fd in (stdout, stderr):
            os.set_blocking(fd, True)

    def exit_code(self) -> int | None:
        if self._code is None and (line := self._lane.take_line()) is not None:
            code = line.removeprefix("exit ")
            self._code = int(code) if code.isdecimal() and len(code) < 4 else _STOPPED
        if self._code is None and time.monotonic() > self._killed_at + 5:
            self._code, self._lane.is_broken = _STOPPED, True  # The job has broken the shells.
        return self._code

    def signal(self, number: int) -> None:
        self._session.order(f"signal {number} {self._pid}")
        if number == signal.SIGKILL:
            self.kill_group()

    def kill_group(self) -> None:
        self._killed_at = min(self._killed_at, time.monotonic())
        self._session.order(f"end 9 {self._pid}")

    def close(self) -> None:
        self._lane.is_broken |= self._code is None
        self._session.give_back(self._lane)


def _is_ready(fd: int, event: int, milliseconds: int) -> bool:
    poller = select.poll()
    poller.register(fd, event)
    return bool(poller.poll(milliseconds))
