"""What mpirun uses in place of ssh in a container job, where it can run neither that nor srun.

The command goes by way of the supervisor to the agent of the node that it names, which runs it in
that node's container.
"""

from __future__ import annotations

import os
import shlex
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile

from . import START, wire

FILE_NAME = "remote-shell"
_NO_CONNECTION = 255  # as for ssh


def main(argv: list[str]) -> int:
    """Run a command on another node. Takes the agent's socket, then ssh's arguments."""
    host, *words = dropwhile(lambda word: word.startswith("-"), argv[1:])
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(argv[0])
        wire.send(agent.fileno(), "Call", host=host, command=" ".join(words))
        return int(agent.recv(16) or _NO_CONNECTION)


class Calls:
    """The agent's side, on the node where mpirun runs."""

    def __init__(self, loop: wire.Loop, folder: str, report: Callable[..., None]) -> None:
        self._loop, self._report = loop, report
        self._callers: dict[str, int] = {}
        program = os.path.join(folder, FILE_NAME)
        address = f"{program}.socket"
        loop.listen(address, self._accept)
        command = shlex.join([sys.executable, START, "node.remote_shell", address])
        with open(program, "wb") as file:
            file.write(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        os.chmod(program, 0o700)

    def answer(self, host: str, code: int) -> None:
        with suppress(KeyError, OSError):
            os.write(self._callers[host], b"%d" % code)

    def _accept(self, connection: socket.socket) -> None:
        caller = connection.detach()

        def on_call(call: wire.Message) -> None:
            self._callers[call["host"]] = caller
            self._report("RemoteCall", host=call["host"], command=call["command"])

        def on_end() -> None:
            self._callers = {host: fd for host, fd in self._callers.items() if fd != caller}

        self._loop.follow(caller, wire.by_message(on_call), on_end)
