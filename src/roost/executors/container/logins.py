"""Hands a registry's password to a runtime, by way of neither arguments nor a disk."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.executors.container.base import Credentials
from roost.executors.container.references import registry_of


class Login(Struct, frozen=True):
    file: Path  # in Docker's format, and readable only by a process that inherits `fd`
    fd: int


@contextmanager
def login_file(
    reference: str, credentials: Credentials | None, file: Path
) -> Iterator[Login | None]:
    """None where the user's own logins apply."""
    if credentials is None:
        yield None
        return
    registry = registry_of(reference)
    registry = "https://index.docker.io/v1/" if registry == "docker.io" else registry
    pair = base64.b64encode(f"{credentials.username}:{credentials.password}".encode()).decode()
    login = {"auth": pair} if credentials != Credentials() else {}
    with open(os.memfd_create("roost"), "wb", buffering=0) as memory:
        memory.write(msgspec.json.encode({"auths": {registry: login}}))
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.symlink_to(f"/proc/self/fd/{memory.fileno()}")
        try:
            yield Login(file, memory.fileno())
        finally:
            file.unlink()
