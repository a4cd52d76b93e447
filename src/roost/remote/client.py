"""Stands in for a far command: shows its output, passes on signals and keys, and reconnects."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from roost.errors import RoostError
from roost.processes import wakeup_pipe
from roost.remote import terminal
from roost.remote.dialogue import Dialogue, DialogueEndedError
from roost.remote.greeting import PULSE_SECONDS, Hello
from roost.remote.link import Ended, Leave, Link, Resize, Signal
from roost.remote.multiplexer import DIALOGUE, Multiplexer
from roost.remote.settings import Remote
from roost.remote.ssh import Connection, UnreachableError

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_SILENT_SECONDS = 10 * PULSE_SECONDS  # after which a connection counts as dropped
_LONGEST_PAUSE_SECONDS = 15
_LAST_WORDS_SECONDS = 1


class LostError(RoostError):
    """The client has had to leave a far command, which may still be going."""


class GoneError(LostError):
    """The far side answers, but has no such command: it was killed, or is on another login node."""


class Client:
    """This machine's end of one far command."""

    def __init__(
        self, name: str, remote: Remote, has_input: bool, on_output: Callable[[bytes], None]
    ) -> None:
        self.was_interrupted = False
        self.write_error: OSError | None = None
        self._name, self._remote, self._on_output = name, remote, on_output
        self._wiring, self._holder = terminal.read_wiring(has_input), os.urandom(12).hex()
        self._link, self._is_new = Link(), True
        self._connection: Connection | None = None
        self._signals: list[int] = []
        self._signalled_at = 0.0
        self._failure: BaseException | None = None

    def run(self, converse: Callable[[Dialogue], None]) -> int:
        """Returns the command's exit code, or minus the signal that killed it.

        `converse` is this end of the dialogue. It has a thread, and starts while ssh logs in.
        """
        (hears, to_thread), (from_thread, says) = os.pipe(), os.pipe()
        sources = {DIALOGUE: from_thread} | ({0: os.dup(0)} if self._wiring.has_input else {})
        sinks = {DIALOGUE: to_thread, 1: os.dup(1), 2: os.dup(2)}
        streams = Multiplexer(self._link, sources, sinks, self._on_data)
        talk = threading.Thread(target=self._talk, args=[converse, hears, says], daemon=True)
        try:
            with terminal.modes_restored():
                talk.start()
                self._connect_first()
                with wakeup_pipe() as wake_up, self._taking_signals():
                    while (code := self._follow(streams, wake_up)) is None:
                        self._reconnect()
        finally:
            self._leave()
            streams.flush(_LAST_WORDS_SECONDS if self.was_interrupted else None)
            streams.close()
            talk.join(_LAST_WORDS_SECONDS / 10)
        self.write_error = streams.write_error
        return code

    def _talk(self, converse: Callable[[Dialogue], None], hears: int, says: int) -> None:
        dialogue = Dialogue(hears, says)
        try:
            converse(dialogue)
        except DialogueEndedError:
            pass  # The far command has ended, and says why itself.
        except Exception as error:
            self._failure = error
        dialogue.close()

    def _on_data(self, stream: int, content: bytes) -> None:
        if stream != DIALOGUE:
            self._on_output(content)

    def _connect_first(self) -> None:
        try:
            self._connect(shows_login=os.isatty(2))
        except UnreachableError:
            if not (self._connection and self._connection.has_greeted):
                raise
            self._reconnect()

    def _connect(self, shows_login: bool = False) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
        # The holder waits longer than this client tries, whose last login may be a slow one.
        patience = 2 * self._remote.reconnect_seconds + 30
        hello = Hello(self._holder, self._is_new, self._wiring, patience)
        self._connection = Connection(self._name, self._remote, shows_login)
        if not self._connection.open(hello, self._link):
            fault = "it was killed, or is on another login node"
            raise GoneError(f"the command on {self._name} is out of reach: {fault}")
        self._is_new = False

    def _follow(self, streams: Multiplexer, wake_up: int) -> int | None:
        """Serve one connection. Returns the exit code, or None if the connection is lost."""
        link, connection, is_raw = self._link, self._connection, 0 in self._wiring.terminal
        assert connection
        with terminal.modes_restored(makes_raw=True) if is_raw else ExitStack():
            while link.reader is not None:
                self._pass_signals_on()
                began = time.monotonic()
                messages, ready = streams.step(PULSE_SECONDS, [wake_up, *connection.error_fds])
                if self._failure and not (self.was_interrupted or self._signals):
                    raise self._failure
                for ended in (message for message in messages if isinstance(message, Ended)):
                    streams.flush(0)
                    return ended.code
                if wake_up in ready:
                    os.read(wake_up, 1024)
                if set(ready) & set(connection.error_fds):
                    connection.read_errors()
                # After Ctrl-Z, ssh needs a moment to pass on what came meanwhile.
                if time.monotonic() - began > 2 * PULSE_SECONDS:
                    link.heard_at = time.monotonic()
                elif time.monotonic() - link.heard_at > _SILENT_SECONDS:
                    link.disconnect()
        return None

    def _reconnect(self) -> None:
        lost = f"the connection to {self._name} was lost"
        give_up, pause = time.monotonic() + self._remote.reconnect_seconds, 0.25
        with _notice(f"roost: {lost}; reconnecting", is_passing=2 in self._wiring.terminal):
            while True:
                try:
                    return self._connect()
                except LostError:
                    raise
                except RoostError as error:
                    left = give_up - time.monotonic()
                    if left <= 0 or not isinstance(error, UnreachableError):
                        raise LostError(f"{lost}; {error}") from None
                time.sleep(min(pause, left))
                pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)

    def _leave(self) -> None:
        self._link.send(Leave())
        self._link.write()
        seconds = _LAST_WORDS_SECONDS if self._link.reader is not None else 0
        self._link.disconnect()
        if self._connection:
            self._connection.close(seconds)

    @contextmanager
    def _taking_signals(self) -> Iterator[None]:
        numbers = [*_PASSED_ON, signal.SIGWINCH]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        earlier = {number: signal.signal(number, self._take) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _take(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGHUP:
            raise LostError("the terminal has closed")
        if number in (signal.SIGINT, signal.SIGTERM):
            now, self.was_interrupted = time.monotonic(), True
            if self._signalled_at < self._link.heard_at:
                self._signalled_at = now
            elif self._link.reader is None or now > self._signalled_at + PULSE_SECONDS:
                raise LostError(f"{self._name} does not answer, and may not know of the interrupt")
        self._signals.append(number)

    def _pass_signals_on(self) -> None:
        while self._signals:
            number = signal.Signals(self._signals.pop(0))
            is_resize = number == signal.SIGWINCH
            self._link.send(Resize(*terminal.size()) if is_resize else Signal(number.name))


@contextmanager
def _notice(text: str, is_passing: bool) -> Iterator[None]:
    """Show a line. A passing one is erased, since the live tree counts the lines above it."""
    with suppress(OSError):
        os.write(2, os.fsencode(text if is_passing else f"{text}\n"))
    try:
        yield
    finally:
        with suppress(OSError):
            os.write(2, b"\r\x1b[K" if is_passing else b"")
