"""Keeps replies out of memory while they wait for a client, which may never read them."""

import tempfile
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import BinaryIO

from msgspec import Struct
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roost.server.readers import BLOCK_BYTES


class BlockResponse(StreamingResponse):
    """A reply that is made as the client reads it. Its files are closed if the client leaves."""

    def __init__(
        self, parts: Iterable[bytes], media_type: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self._blocks = _in_blocks(parts)
        super().__init__(self._blocks, headers=headers, media_type=media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._blocks):
            await super().__call__(scope, receive, send)


def _in_blocks(parts: Iterable[bytes]) -> Generator[bytes, None, None]:
    """Join small parts, since each costs a trip to another thread."""
    pending, size = [], 0
    for part in parts:
        pending.append(part)
        if (size := size + len(part)) >= BLOCK_BYTES:
            part, pending, size = b"".join(pending), [], 0
            yield part
    yield b"".join(pending)


class SpoolMiddleware(Struct, frozen=True):
    """Sends a large reply that was made in one piece by way of a temporary file."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spool: BinaryIO | None = None

        async def send_or_spool(message: Message) -> None:
            nonlocal spool
            if len(message.get("body", b"")) > BLOCK_BYTES and not message.get("more_body"):
                with suppress(OSError):  # On a full disk, pages must still be served.
                    spool = files.enter_context(_file_with(message["body"]))
                    return
            await send(message)

        with ExitStack() as files:
            await self.app(scope, receive, send_or_spool)
            if spool:
                while block := spool.read(BLOCK_BYTES):
                    await send({"type": "http.response.body", "body": block, "more_body": True})
                await send({"type": "http.response.body"})


def _file_with(content: bytes) -> BinaryIO:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        file.write(content)
        file.seek(0)
        on_failure.pop_all()
    return file
