"""How the supervisor, which stays on the host, starts agents for a step that is in a container."""

import os
import select
import socket
import subprocess
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors import environment

VARIABLE = "ROOST_TRAIN_CONTAINER"
# What Python needs in order to start, and to find the step's packages.
_FOR_PYTHON = ("HOME", "PATH", "LANG", "LC_*", "LD_*", "PYTHON*")
# Each node's container gets its own.
OF_THE_NODE = ("SLURMD_NODENAME", "SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID")


class Changes(Struct, frozen=True):
    """How to find what the job's steps have changed in its container."""

    since: int  # when the first step could start, in nanoseconds of Unix time
    own_mounts: tuple[str, ...]  # mount points whose files no other container has


class StepContainer(Struct, frozen=True):
    """The container of a step, as the worker puts it in VARIABLE. `node/client.py` is on stdin."""

    python: str
    cwd: str
    env: dict[str, str]
    enter: tuple[str, ...]  # Runs its arguments in the image on any node. Empty if it may not.
    changes: Changes | None = None  # None if no step can have come before
    sender: tuple[str, int] | None = None  # the address that those changes come from

    @classmethod
    def find(cls, env: Mapping[str, str]) -> "StepContainer | None":
        return msgspec.json.decode(env[VARIABLE], type=cls) if VARIABLE in env else None

    def for_runtime(self, sender: tuple[str, int] | None) -> str:
        """VARIABLE's value for the runtime. That may store variables, so it gets no secret ones."""
        env = environment.select(self.env, _FOR_PYTHON)
        return msgspec.json.encode(replace(self, env=env, sender=sender)).decode()

    def for_agents(self) -> dict[str, str]:
        own = environment.select(self.env, [*OF_THE_NODE, "*_VISIBLE_DEVICES"])
        return {name: value for name, value in self.env.items() if name not in own}


class ContainedAgent:
    """An agent in the job's own container, with as much of `Popen` as is needed to see it end."""

    def __init__(self, argv: list[str], link: socket.socket, output: socket.socket) -> None:
        self._lifeline, theirs = socket.socketpair()
        with theirs, socket.socket(fileno=os.dup(0)) as client:
            fds = [link.fileno(), output.fileno(), theirs.fileno()]
            try:
                socket.send_fds(client, [msgspec.json.encode(argv)], fds)
            except OSError:
                raise RoostError("the step has ended") from None

    def poll(self) -> int | None:
        return 0 if select.select([self._lifeline], [], [], 0)[0] else None

    def wait(self, timeout: float | None = None) -> int:
        if timeout and not select.select([self._lifeline], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired("agent", timeout)
        self._lifeline.close()
        return 0

    def kill(self) -> None:
        """Do nothing: it ends with its container."""
