"""Ports on loopback for servers that must be told theirs."""

import contextlib
import socket

_CLAIMS = contextlib.ExitStack()


def free_port(count=1):
    """The first of `count` in a row.

    They are below those that the kernel hands out, and claimed against other tests for good.
    """
    for first in range(20_000, 30_000):
        with contextlib.suppress(OSError), contextlib.ExitStack() as claims:
            for port in range(first, first + count):
                claims.enter_context(socket.socket(socket.AF_UNIX)).bind(
                    f"\0roost-test-port-{port}"
                )
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            _CLAIMS.push(claims.pop_all())
            return first
    raise AssertionError("no port is free")
