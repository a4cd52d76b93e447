"""Carries several streams over a link, so that a slow reader holds up only its own."""

import os
import select
import time
from collections import Counter
from collections.abc import Callable, Sequence

from roost.remote.link import CHUNK, Data, Link, Message, Taken, Unread

DIALOGUE = 3  # Streams 0 to 2 are the standard ones.
_WINDOW = 2 << 20  # how much of a stream may be on its way


class Multiplexer:
    """Sends what it reads from `sources`, and writes what arrives to `sinks`.

    Both hold a descriptor for each stream, which is closed when that stream ends.
    """

    def __init__(
        self,
        link: Link,
        sources: dict[int, int],
        sinks: dict[int, int],
        on_data: Callable[[int, bytes], None] = lambda *_: None,
    ) -> None:
        self._on_data = on_data
        self.write_error: OSError | None = None
        self._link, self._sources, self._sinks = link, sources, sinks
        self._on_its_way = Counter[int]()
        self._backlogs = {stream: bytearray() for stream in sinks}
        self._ended: set[int] = set()

    def step(self, seconds: float, also: Sequence[int] = ()) -> tuple[list[Message], list[int]]:
        """Wait until there is work, and do it.

        Returns the messages that are for no stream, and those of `also` that can be read.
        """
        link = self._link
        sources = {s: fd for s, fd in self._sources.items() if self._on_its_way[s] < _WINDOW}
        readers = [fd for fd in (link.reader, *sources.values(), *also) if fd is not None]
        writers = [fd for fd in (link.writer, *self._waiting_sinks()) if fd is not None]
        readable = select.select(readers, writers, [], seconds)[0]
        for stream, fd in sources.items():
            if fd in readable:
                self._read(stream)
        messages = link.read() if link.reader in readable else []
        others = [message for message in messages if not self._take(message)]
        self._write_all()
        link.write()
        return others, [fd for fd in also if fd in readable]

    def send_the_rest(self) -> None:
        """Send what the sources hold now. A process left in the background may never end them."""
        for stream in list(self._sources):
            while self._on_its_way[stream] < 2 * _WINDOW and self._read(stream):
                pass
            _close(self._sources, stream)

    def flush(self, seconds: float | None) -> None:
        """Write what has arrived. Wait this long for readers, or with None as long as it takes."""
        give_up = time.monotonic() + (seconds or 0)
        while waiting := self._waiting_sinks():
            left = None if seconds is None else max(0, give_up - time.monotonic())
            if not select.select([], waiting, [], left)[1]:
                return
            self._write_all()

    def close(self) -> None:
        for fds in (self._sources, self._sinks):
            for stream in list(fds):
                _close(fds, stream)

    def _waiting_sinks(self) -> list[int]:
        return [fd for stream, fd in self._sinks.items() if self._backlogs[stream]]

    def _read(self, stream: int) -> bool:
        try:
            content = os.read(self._sources[stream], CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # This is how a pseudo-terminal ends.
            content = b""
        self._on_its_way[stream] += len(content)
        self._link.send(Data(stream, content))
        if not content:
            _close(self._sources, stream)
        return bool(content)

    def _take(self, message: Message) -> bool:
        match message:
            case Data(stream, b""):
                self._ended.add(stream)
            case Data(stream, content):
                if stream in self._sinks:
                    self._backlogs[stream] += content
                    self._on_data(stream, content)
            case Taken(stream, size):
                self._on_its_way[stream] -= size
            case Unread(stream):
                _close(self._sources, stream)
            case _:
                return False
        return True

    def _write_all(self) -> None:
        for stream, fd in list(self._sinks.items()):
            backlog = self._backlogs[stream]
            try:
                if written := _write_without_waiting(fd, backlog):
                    self._link.send(Taken(stream, written))
            except OSError as error:
                if not isinstance(error, BrokenPipeError):
                    self.write_error = error
                self._link.send(Unread(stream))
                _close(self._sinks, stream)
            if stream in self._ended and not backlog:
                _close(self._sinks, stream)


def _write_without_waiting(fd: int, backlog: bytearray) -> int:
    """The user's streams are shared with other programs, so they must stay blocking."""
    before = len(backlog)
    while backlog and select.select([], [fd], [], 0)[1]:
        try:
            del backlog[: os.write(fd, backlog[: select.PIPE_BUF])]
        except BlockingIOError:
            break
    return before - len(backlog)


def _close(fds: dict[int, int], stream: int) -> None:
    if stream in fds:
        os.close(fds.pop(stream))
