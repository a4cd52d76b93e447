"""The far command's parent, which keeps its streams open while the client is away.

It stores no output. When the link is full the command's writes wait, as for any slow reader, and a
run goes on meanwhile. When the holder ends, the command's terminal or pipes close, and a run
outlives that too.
"""

import fcntl
import os
import signal
import socket
import struct
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeAlias

from roost.backends.forking import close_other_fds
from roost.processes import wakeup_pipe
from roost.remote.dialogue import Dialogue
from roost.remote.greeting import PULSE_SECONDS, Hello, Wiring
from roost.remote.link import Ended, Leave, Link, Resize, Signal
from roost.remote.multiplexer import DIALOGUE, Multiplexer

Command: TypeAlias = Callable[[Dialogue], int]


def hold(listener: socket.socket, hello: Hello, command: Command) -> None:
    """Run the command, and serve the connections that `listener` brings until the client leaves."""
    child = _Child(hello.wiring, command)
    with wakeup_pipe() as wake_up:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        _serve(listener, child, hello.patience, wake_up)


def _serve(listener: socket.socket, child: "_Child", patience: float, wake_up: int) -> None:
    link = Link()
    streams = Multiplexer(link, child.outputs, child.inputs)
    entry: socket.socket | None = None
    next_pulse = connected_at = time.monotonic()
    while (now := time.monotonic()) < connected_at + patience or link.reader is not None:
        if link.reader is not None:
            connected_at = now
        if (code := child.reap()) is not None:
            streams.send_the_rest()
            link.send(Ended(code))
        if now >= next_pulse:
            link.pulse()
            next_pulse = now + PULSE_SECONDS
        messages, ready = streams.step(next_pulse - now, [listener.fileno(), wake_up])
        for message in messages:
            match message:
                case Signal(name):
                    child.signal(signal.Signals[name])
                case Resize(rows, columns):
                    child.resize((rows, columns))
                case Leave():
                    return
        if wake_up in ready:
            os.read(wake_up, 1024)
        if entry and link.reader is None:
            entry.close()
        if listener.fileno() in ready:
            entry = _accept(listener, link, entry)


def is_own(peer: socket.socket) -> bool:
    """Whether the other end is this user's. Anyone can reach an abstract address."""
    layout = struct.Struct("iII")
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    return bool(layout.unpack(credentials)[1] == os.geteuid())


def _accept(
    listener: socket.socket, link: Link, earlier: socket.socket | None
) -> socket.socket | None:
    """Move the link to a new entry's connection. Returns the entry that it now uses."""
    entry = listener.accept()[0]
    fds = socket.recv_fds(entry, 1, 2)[1] if is_own(entry) else []
    if not fds:
        entry.close()
        return earlier
    if earlier:
        earlier.close()
    link.connect(fds[0], fds[1])
    link.pulse()
    return entry


class _Child:
    """The command, on pipes and a pseudo-terminal that are wired as the user's streams are."""

    def __init__(self, wiring: Wiring, command: Command) -> None:
        self.outputs: dict[int, int] = {}
        self.inputs: dict[int, int] = {}
        self._terminal: int | None = None
        own = self._open_terminal(wiring) if wiring.terminal else {}
        if wiring.has_input and 0 not in own:
            own[0], self.inputs[0] = os.pipe()
        if 1 not in own:
            self.outputs[1], own[1] = os.pipe()
        if wiring.is_merged:
            own[2] = own[1]
        elif 2 not in own:
            self.outputs[2], own[2] = os.pipe()
        hears, self.inputs[DIALOGUE] = os.pipe()
        self.outputs[DIALOGUE], says = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            _become(command, own, wiring, hears, says)
        for fd in {*own.values(), hears, says}:
            os.close(fd)
        for fd in (*self.outputs.values(), *self.inputs.values()):
            os.set_blocking(fd, False)

    def _open_terminal(self, wiring: Wiring) -> dict[int, int]:
        self._terminal, inner = os.openpty()
        self.resize(wiring.size)
        self.outputs[1 if 1 in wiring.terminal else 2] = os.dup(self._terminal)
        if 0 in wiring.terminal:
            self.inputs[0] = os.dup(self._terminal)
        else:  # The user's terminal is not raw then, and translates line ends itself.
            modes = termios.tcgetattr(inner)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(inner, termios.TCSANOW, modes)
        return dict.fromkeys(wiring.terminal, inner)

    def resize(self, size: tuple[int, int]) -> None:
        if self._terminal is not None:
            termios.tcsetwinsize(self._terminal, size)

    def signal(self, number: int) -> None:
        """Ctrl-C goes to the whole group, as a terminal's does."""
        if self._pid:
            is_for_group = number == signal.SIGINT and os.getpgid(self._pid) == self._pid
            os.kill(-self._pid if is_for_group else self._pid, number)

    def reap(self) -> int | None:
        """The exit code, the first time that the command is found to have ended."""
        pid, status = os.waitpid(self._pid, os.WNOHANG) if self._pid else (0, 0)
        if not pid:
            return None
        self._pid = 0
        return os.waitstatus_to_exitcode(status)


def _become(
    command: Command, own: dict[int, int], wiring: Wiring, hears: int, says: int
) -> NoReturn:
    code = 1
    try:
        os.setsid()
        for number, fd in own.items():
            os.dup2(fd, number)
        close_other_fds([hears, says])
        if wiring.terminal:
            fcntl.ioctl(wiring.terminal[0], termios.TIOCSCTTY, 0)
        sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]
        # A stand-in for ssh may hand down that the client shields it from Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        code = command(Dialogue(hears, says))
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except Exception:
        import traceback

        with suppress(OSError):
            os.write(2, traceback.format_exc().encode(errors="backslashreplace"))
    finally:
        os._exit(code)
