"""Hands a registry's password to a runtime, by way of neither arguments nor a disk."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from roost.executors.container.base import Credentials
from roost.executors.container.references import registry_of


@contextmanager
def login_file(reference: str, credentials: Credentials | None, file: Path) -> Iterator[list[int]]:
    """Makes `file` a Docker config that only heirs of the yielded descriptors can read."""
    if credentials is None:  # The user's own logins apply.
        yield []
        return
    registry = registry_of(reference)
    registry = "https://index.docker.io/v1/" if registry == "docker.io" else registry
    pair = base64.b64encode(f"{credentials.username}:{credentials.password}".encode()).decode()
    login = {"auth": pair} if credentials != Credentials() else {}
    with memory_file(msgspec.json.encode({"auths": {registry: login}}), file) as fd:
        yield [fd]


@contextmanager
def memory_file(content: bytes, file: Path) -> Iterator[int]:
    """Makes `file` a link to memory, which only heirs of the yielded descriptor can read."""
    with open(os.memfd_create("roost"), "wb", buffering=0) as memory:
        memory.write(content)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.symlink_to(f"/proc/self/fd/{memory.fileno()}")
        try:
            yield memory.fileno()
        finally:
            file.unlink()
