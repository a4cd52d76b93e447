"""What a client and its far command say to each other.

The client begins with a `Request`. From then on the command asks, and the client answers. Arguments
and paths are bytes, since they need not be UTF-8.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.remote.link import CHUNK
from roost.store.files import write_fully

_Expected = TypeVar("_Expected")
_SIZE_BYTES = 4


class Checkout(Struct, frozen=True):
    """The state of a repository or one of its submodules, without its objects."""

    path: bytes  # from the top; empty for the repository itself
    commit: str  # of the working tree
    head: str  # the text of the file HEAD
    refs: dict[str, str]
    default_branch: str
    shallow: tuple[str, ...]
    settings: list[tuple[str, str]]  # for git's config
    large_files: tuple[str, ...]  # the objects of Git LFS that can be sent


class Request(Struct, frozen=True):
    """A command line, with all that it names on the client's machine."""

    arguments: list[bytes]
    environ: dict[str, str]  # that says how to show output
    mirror: str  # names the pair of machine and checkout
    roots: list[bytes]  # the checkout's top on the client's machine, and any other path to it
    folder: bytes  # where the command works, from there
    checkouts: list[Checkout] = []  # none if the command reads no file
    ignored: dict[bytes, bytes] = {}  # workflows that git ignores, by their path from the top
    workflows: list[bytes] = []  # the named ones, as paths from `folder` or as keys of `files`
    payload: bytes = b""  # a key of `files`
    files: dict[bytes, bytes] = {}  # by their absolute paths
    secrets: dict[str, str] = {}  # by their names as given
    secret_files: dict[str, dict[str, str]] = {}  # the secrets in each, by its absolute path


class _Question(Struct, frozen=True, tag=True): ...


class SendObjects(_Question, frozen=True):
    """Asks for a checkout's objects.

    The client offers ids, hears which are lacking, and sends a pack of those, if there are any.
    """

    checkout: int
    tips: list[str]  # The mirror has these and their history. The first was its working tree.
    shallow: list[str]


class SendLargeFile(_Question, frozen=True):
    """Asks for the content of an object of Git LFS."""

    checkout: int
    name: str


class LookUp(_Question, frozen=True):
    """Asks for a secret that an earlier run had. The answer is its value, or None."""

    name: str
    may_ask: bool


class ReadSecretFile(_Question, frozen=True):
    """Asks for a secret file that an earlier run had. The answer is its secrets, or None."""

    path: str


class RunBegins(_Question, frozen=True):
    """Tells the id of the command's run. It has no answer."""

    run_id: str


class TakeFolder(_Question, frozen=True):
    """Announces a folder for the user's --output. Its entries follow, and the answer is True."""

    path: bytes  # from there


Question: TypeAlias = SendObjects | SendLargeFile | LookUp | ReadSecretFile | RunBegins | TakeFolder


class DialogueEndedError(RoostError):
    """The other end has gone."""

    def __init__(self) -> None:
        super().__init__("the other machine has left")


class Dialogue:
    """One end, on two pipes. Each call waits for the other end."""

    def __init__(self, reader: int, writer: int) -> None:
        self._reader, self._writer = open(reader, "rb"), writer  # noqa: SIM115

    def say(self, message: object) -> None:
        body = msgspec.msgpack.encode(message)
        try:
            write_fully(self._writer, len(body).to_bytes(_SIZE_BYTES) + body)
        except BrokenPipeError:
            raise DialogueEndedError from None

    def hear(self, kind: type[_Expected]) -> _Expected:
        return self._decode(msgspec.msgpack.Decoder(kind))

    def hear_optional(self, kind: type[_Expected]) -> _Expected | None:
        return self._decode(msgspec.msgpack.Decoder(kind | None))  # type: ignore[no-any-return]

    def questions(self) -> Iterator[Question]:
        decoder = msgspec.msgpack.Decoder(Question)
        while True:
            yield self._decode(decoder)

    def send_file(self, file: IO[bytes]) -> None:
        while content := file.read(CHUNK):
            self.say(content)
        self.say(b"")

    def receive_file(self, file: IO[bytes]) -> None:
        while content := self.hear(bytes):
            file.write(content)

    def close(self) -> None:
        with suppress(OSError):
            self._reader.close()
            os.close(self._writer)

    def _decode(self, decoder: "msgspec.msgpack.Decoder[_Expected]") -> _Expected:
        try:
            return decoder.decode(self._read(int.from_bytes(self._read(_SIZE_BYTES))))
        except msgspec.DecodeError as error:
            hint = "install the same release on both"
            raise RoostError(f"the two machines' Roosts disagree ({error}); {hint}") from None

    def _read(self, size: int) -> bytes:
        if len(content := self._reader.read(size)) < size:
            raise DialogueEndedError
        return content
