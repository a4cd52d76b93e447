"""Keeps replies out of memory while they wait for a client, which may never read them."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import BinaryIO
from urllib.parse import quote

from msgspec import Struct
from starlette.concurrency import iterate_in_threadpool
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roost.server.readers import BLOCK_BYTES

_LARGEST_BLOCK = 16 * BLOCK_BYTES
_downloads: set[Response] = set()  # those under way


@contextmanager
def _block_size(download: Response) -> Iterator[int]:
    """How much to send at a time. More is faster, but a client that stalls holds it in memory."""
    _downloads.add(download)
    try:
        yield max(BLOCK_BYTES, _LARGEST_BLOCK // len(_downloads))
    finally:
        _downloads.remove(download)


class BlockFileResponse(FileResponse):
    """A file that is read as the client reads it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with _block_size(self) as self.chunk_size:
            await super().__call__(scope, receive, send)


class BlockResponse(StreamingResponse):
    """A reply that is made as the client reads it. Its files are closed if the client leaves."""

    def __init__(
        self,
        parts: Generator[bytes, None, None],
        media_type: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__((), headers=headers, media_type=media_type)
        self._parts = parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with _block_size(self) as size, closing(self._parts):
            self.body_iterator = iterate_in_threadpool(_in_blocks(self._parts, size))
            await super().__call__(scope, receive, send)


def download(content: Generator[bytes, None, None], name: str, media_type: str) -> Response:
    return BlockResponse(content, media_type, attachment(name))


def attachment(name: str) -> dict[str, str]:
    encoded = quote(name.replace("/", "-"), errors="replace")
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{encoded}"}


def _in_blocks(parts: Iterable[bytes], least: int) -> Iterator[bytes]:
    """Join small parts, since each costs a trip to another thread."""
    pending, size = [], 0
    for part in parts:
        pending.append(part)
        if (size := size + len(part)) >= least:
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
