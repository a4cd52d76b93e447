"""What ssh starts on the far side: hands the connection to a holder, new or old."""

import os
import socket
import sys
from functools import partial

import msgspec

from roost import __version__
from roost.backends.forking import fork_detached
from roost.errors import RoostError
from roost.remote.greeting import FOUND, GONE, MARK, PROTOCOL, Hello
from roost.remote.holder import Command, hold, is_own
from roost.store.files import write_fully
from roost.store.home import Home


def enter(command: Command) -> None:
    """Serve one connection. If it is a command's first, `command` runs in the holder's child."""
    if sys.platform != "linux":
        raise RoostError("--remote needs Linux on the far side")
    _tell(f"{PROTOCOL} {__version__}")
    try:
        hello = msgspec.json.decode(sys.stdin.buffer.readline(), type=Hello)
    except msgspec.DecodeError:
        raise RoostError("this option is for another Roost, which starts it by ssh") from None
    # An abstract address needs no file system that can hold a socket, and goes with its process.
    address = f"\0roost-remote-{hello.holder}"
    with socket.socket(socket.AF_UNIX) as holder:
        is_there = not holder.connect_ex(address)
        if hello.is_new and not is_there:
            _start_holder(address, hello, command)
            is_there = not holder.connect_ex(address)
        if not (is_there and is_own(holder)):
            _tell(GONE)
            return
        _tell(FOUND)
        socket.send_fds(holder, [b"."], [0, 1])
        holder.recv(1)  # The holder closes it when it is done with this connection.


def _start_holder(address: str, hello: Hello, command: Command) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        errors = Home.locate().root / "remote-errors.log"
        detach = partial(fork_detached, output=errors, keep_fds=[listener.fileno()])

        def start_and_leave() -> None:  # So the holder is no descendant of this login.
            detach(partial(hold, listener, hello, command))

        os.waitpid(detach(start_and_leave), 0)


def _tell(text: str) -> None:
    write_fully(1, MARK + os.fsencode(text) + b"\n")
