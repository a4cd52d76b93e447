"""Carries what earlier steps changed in the job's container to the container of each node.

A step may have written a secret among those files, so they are stored nowhere on the way. They go
over TCP, since srun's input is too slow for a framework's gigabytes.
"""

import hmac
import json
import socket
from contextlib import suppress
from threading import Thread

from roost.planning.runners import count_of
from roost.sizes import size
from roost.training.container import Changes, ContainedAgent
from roost.training.node import START
from roost.training.supervisor import console
from roost.training.supervisor.messages import Order

_BLOCK = 1 << 20
_TIME_TO_GREET = 20


class FinishCopy(Order, frozen=True):
    """Removes what the steps deleted. The reply has whatever went wrong with the copy."""

    listings: dict[str, list[str]]
    own: tuple[str, ...]


class ContainerCopy:
    """Sends `node/changes.py`'s stream to every node that connects to `listener` with the token."""

    def __init__(self, changes: Changes, listener: socket.socket, token: str) -> None:
        self.last_order = FinishCopy({}, changes.own_mounts)
        self.address: tuple[str, int] = listener.getsockname()[:2]
        self._changes, self._listener, self._token = changes, listener, token

    def start(self, python: str, nodes: int, errors: socket.socket) -> None:
        ours, theirs = socket.socketpair()
        arguments = ["pack", str(self._changes.since), *self._changes.own_mounts]
        with theirs:
            ContainedAgent([python, START, "node.changes", *arguments], theirs, errors)
        Thread(target=self._send, args=(ours, nodes), daemon=True).start()

    def stop(self) -> None:
        """Stop waiting for nodes, which lets go of those that have come."""
        with suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    def _send(self, source: socket.socket, nodes: int) -> None:
        """A node that gets less than the whole stream reports that itself."""
        receivers: list[socket.socket] = []
        with suppress(OSError, ValueError), source, source.makefile("rb") as stream:
            while len(receivers) < nodes:
                receivers += self._accept()
            summary = json.loads(stream.readline())
            self.last_order = FinishCopy(summary["listings"], self._changes.own_mounts)
            if summary["files"]:
                amount = f"{count_of(summary['files'], 'file')}, {size(summary['size'])}"
                console.say(
                    f"roost train: copying what earlier steps changed to each node ({amount})"
                )
            while block := stream.read(_BLOCK):
                for receiver in receivers:
                    with suppress(OSError):
                        receiver.sendall(block)
        for receiver in receivers:
            receiver.close()

    def _accept(self) -> list[socket.socket]:
        connection, token = self._listener.accept()[0], self._token.encode()
        with suppress(OSError), connection.makefile("rb") as greeting:
            connection.settimeout(_TIME_TO_GREET)
            if hmac.compare_digest(greeting.read(len(token)), token):
                connection.settimeout(None)  # A node may first have to unpack its image.
                return [connection]
        connection.close()
        return []
