"""JSON lines over file descriptors, and the loop that waits for them."""

from __future__ import annotations

import json
import os
import select
import selectors
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

# The supervisor's `messages` module gives each message its type.
Message = dict[str, Any]
BLOCK = 1 << 16


def send(fd: int, kind: str, **fields: object) -> None:
    """A reader that has gone is noticed by the end of what it sends, not here."""
    data = json.dumps({"type": kind, **fields}).encode() + b"\n"
    with suppress(OSError):
        while data:
            try:
                data = data[os.write(fd, data) :]
            except BlockingIOError:
                select.select([], [fd], [])


def read(fd: int) -> bytes | None:
    """Empty at the end; None if there is nothing yet."""
    try:
        return os.read(fd, BLOCK)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def as_text(data: bytes) -> str:
    """Latin-1 carries any bytes through JSON, even half a character."""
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
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def when_readable(self, fd: int, act: Callable[[], object]) -> None:
        self._selector.register(fd, selectors.EVENT_READ, act)

    def forget(self, fd: int) -> None:
        self._selector.unregister(fd)

    def follow(
        self, fd: int, on_data: Callable[[bytes], None], on_end: Callable[[], None] | None = None
    ) -> Callable[[], None]:
        """Owns `fd` from now on. Returns a function that reads what is already there."""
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

    def step(self) -> None:
        for key, _ in self._selector.select():
            key.data()
