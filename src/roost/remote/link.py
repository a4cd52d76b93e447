"""Delivers messages once and in order, over one connection after another.

Each end numbers its messages, and keeps them in memory until the other confirms them. On a new
connection it sends them all again, and the other end passes over those that it has.
"""

import os
import struct
import time
import zlib
from collections import deque
from typing import TypeAlias

import msgspec
from msgspec import Struct

CHUNK = 1 << 16
_CHECKSUM = struct.Struct("!I")
_HEADER = struct.Struct("!IQQ")  # the size, the message's number, and the last one received


class _Message(Struct, frozen=True, tag=True, array_like=True): ...


class Data(_Message, frozen=True):
    """The next bytes of a stream. None at all mean its end."""

    stream: int
    content: bytes


class Taken(_Message, frozen=True):
    """A stream's reader has taken this much, so as much more may be sent."""

    stream: int
    size: int


class Unread(_Message, frozen=True):
    """A stream's reader has gone."""

    stream: int


class Signal(_Message, frozen=True):
    """A signal for the command. It goes by name, since systems number them differently."""

    name: str


class Resize(_Message, frozen=True):
    """The terminal's new size."""

    rows: int
    columns: int


class Ended(_Message, frozen=True):
    """The command's exit code, or minus the signal that killed it. All its output has been sent."""

    code: int


class Leave(_Message, frozen=True):
    """The client will not come back."""


Message: TypeAlias = Data | Taken | Unread | Signal | Resize | Ended | Leave


class Link:
    """One end. Its owner calls `read` and `write` when `reader` and `writer` are ready."""

    def __init__(self) -> None:
        self.reader: int | None = None  # None while there is no connection
        self.heard_at = time.monotonic()
        self._writer: int | None = None
        self._unconfirmed: deque[tuple[int, bytes]] = deque()
        self._sent = self._received = 0
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._decoder = msgspec.msgpack.Decoder(Message)

    @property
    def writer(self) -> int | None:
        """None while there is nothing to write."""
        return self._writer if self._outgoing else None

    def connect(self, reader: int, writer: int) -> None:
        """Go on over these descriptors, and close them when that connection is over."""
        self.disconnect()
        for fd in (reader, writer):
            os.set_blocking(fd, False)
        self.reader, self._writer, self.heard_at = reader, writer, time.monotonic()
        for number, body in self._unconfirmed:
            self._queue(number, body)

    def disconnect(self) -> None:
        for fd in (self.reader, self._writer):
            if fd is not None:
                os.close(fd)
        self.reader = self._writer = None
        self._incoming.clear()
        self._outgoing.clear()

    def send(self, message: Message) -> None:
        self._sent += 1
        self._unconfirmed.append((self._sent, body := msgspec.msgpack.encode(message)))
        self._queue(self._sent, body)

    def pulse(self) -> None:
        """Confirm what has arrived, which also shows that the connection works."""
        if not self._outgoing:
            self._queue(0, b"")

    def _queue(self, number: int, body: bytes) -> None:
        if self._writer is not None:
            frame = _HEADER.pack(len(body), number, self._received) + body
            self._outgoing += _CHECKSUM.pack(zlib.crc32(frame)) + frame

    def write(self) -> None:
        try:
            if self.writer is not None:
                del self._outgoing[: os.write(self.writer, self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self.disconnect()

    def read(self) -> list[Message]:
        """The messages that are new. It disconnects at the end of the connection, or at damage."""
        assert self.reader is not None
        try:
            content = os.read(self.reader, 4 * CHUNK)
        except BlockingIOError:
            return []
        except OSError:
            content = b""
        self._incoming += content
        messages: list[Message] = []
        while frame := self._next_frame():
            self.heard_at = time.monotonic()
            _, number, confirmed = _HEADER.unpack_from(frame)
            while self._unconfirmed and self._unconfirmed[0][0] <= confirmed:
                self._unconfirmed.popleft()
            if number > self._received:
                self._received = number
                messages.append(self._decoder.decode(frame[_HEADER.size :]))
        if not content:
            self.disconnect()
        elif messages:
            self.pulse()
        return messages

    def _next_frame(self) -> bytes:
        incoming, start = self._incoming, _CHECKSUM.size
        if len(incoming) < start + _HEADER.size:
            return b""
        size = _HEADER.unpack_from(incoming, start)[0]
        end = start + _HEADER.size + size
        if size <= 2 * CHUNK and len(incoming) < end:
            return b""
        frame = bytes(incoming[start:end])
        if _CHECKSUM.unpack_from(incoming)[0] != zlib.crc32(frame):
            self.disconnect()  # A login script's background job may print into the connection.
            return b""
        del incoming[:end]
        return frame
