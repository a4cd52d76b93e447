"""`roost train` inside a job's container.

It asks the job's worker to run the real command on the host, writing to this step's output. That
has this process start the agent, which so gets the step's own variables and folder.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

from ... import process_table
from . import shield, wire

_PASSED_ON = (signal.SIGINT, signal.SIGHUP, *shield.NOTICES)


def main(argv: list[str]) -> int:
    """Have the worker run `roost train`. Takes its socket, then the command's arguments."""
    worker, (orders, theirs) = socket.socket(socket.AF_UNIX), socket.socketpair()
    try:
        worker.connect(argv[0])
    except OSError as error:
        sys.exit(f"roost: cannot reach the job's worker: {error.strerror}")
    with theirs:
        socket.send_fds(worker, [b"\n"], [1, 2, theirs.fileno()])
    link = worker.detach()
    python = "python" if shutil.which("python") else sys.executable
    wire.send(link, "Request", argv=argv[1:], env=dict(os.environ), cwd=os.getcwd(), python=python)
    results: list[wire.Message] = []
    loop = wire.Loop()

    def on_order() -> None:
        data, fds, _, _ = socket.recv_fds(orders, wire.BLOCK, 3)
        if data:
            _start_agent(json.loads(data), fds)
        else:
            loop.forget(orders.fileno())

    process_table.adopt_orphans()
    loop.on_signals(_PASSED_ON, lambda number: wire.send(link, "Signal", number=number))
    loop.when_readable(orders.fileno(), on_order)
    loop.follow(link, wire.by_message(results.append), lambda: results.append({"code": 1}))
    while not results:
        loop.step()
    for variable, text in results[0].get("files", {}).items():
        if path := os.environ.get(variable):
            with open(path, "a", encoding="utf-8") as file:
                file.write(text)
    return int(results[0]["code"])


def _start_agent(argv: list[str], fds: list[int]) -> None:
    """Start the agent. It alone holds `lifeline`, whose end tells the host that it has exited."""
    link, output, lifeline = fds
    try:
        subprocess.Popen(
            argv,
            stdin=link,
            stdout=link,
            stderr=output,
            pass_fds=[lifeline],
            start_new_session=True,
        )
    except OSError as error:
        os.write(output, f"{error.strerror}\n".encode())
    for fd in fds:
        os.close(fd)
