"""JSON lines over file descriptors, and the loop that waits for them."""

from __future__ import annotations

import json
import os
import select
import selectors
import signal
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

# The supervisor's `messages` module gives each message its type.
Message = dict[str, Any]
BLOCK = 1 << 16


def send(fd: int, kind: str, **fields: object) -> None:
    """Write one message. A reader that has gone is noticed by the end of what it sends."""
    data = json.dumps({"type": kind, **fields}).encode() + b"\n"
    with suppress(OSError):
        while data:
            try:
                data = data[os.write(fd, data) :]
            except BlockingIOError:
                select.select([], [fd], [])


def read(fd: int) -> bytes | None:
    """Read what is there: empty at the end, and None if there is nothing yet."""
    try:
        return os.read(fd, BLOCK)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def as_text(data: bytes) -> str:
    """Bytes as Latin-1, which carries any of them through JSON, even half a character."""
    return data.decode("latin-1")


def by_message(on_message: Callable[[Message], None]) -> Callable[[bytes], None]:
    pending = b""

    def on_data(data: bytes) -> None:
        nonlocal pending
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            on_message(json.loads(line))

    return on_data


class Loop:
    """Calls functions when descriptors become readable or signals arrive."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def when_readable(self, fd: int, act: Callable[[], object]) -> None:
        self._selector.register(fd, selectors.EVENT_READ, act)

    def forget(self, fd: int) -> None:
        self._selector.unregister(fd)

    def listen(self, path: str, on_connection: Callable[[socket.socket], None]) -> None:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen(1024)
        self.when_readable(listener.fileno(), lambda: on_connection(listener.accept()[0]))

    def follow(
        self, fd: int, on_data: Callable[[bytes], None], on_end: Callable[[], None] | None = None
    ) -> Callable[[], None]:
        """Read `fd` to its end, then close it. Returns a function that reads what is there now."""
        ended = False

        def read_once() -> bool:
            nonlocal ended
            data = None if ended else read(fd)
            if data:
                on_data(data)
            elif data is not None:
                ended = True
                self._selector.unregister(fd)
                os.close(fd)
                if on_end:
                    on_end()
            return bool(data)

        def drain() -> None:
            # Bounded by the largest pipe, since a child that was left behind may write for ever.
            for _ in range(16):
                if not read_once():
                    return

        os.set_blocking(fd, False)
        self.when_readable(fd, read_once)
        return drain

    def on_signals(self, numbers: Iterable[int], act: Callable[[int], None]) -> None:
        def on_data(data: bytes) -> None:
            for number in data:
                act(number)

        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in numbers:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        self.follow(reading, on_data)

    def step(self, timeout: float | None = None) -> None:
        for key, _ in self._selector.select(timeout):
            key.data()
