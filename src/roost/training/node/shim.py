"""Stands between the launcher and one rank.

The launcher sees only the shim, so it cannot kill the other ranks before Roost has learnt which
failed first. The rank is a plain `python FILE ARGS` and inherits the launcher's descriptors.
"""

from __future__ import annotations

import glob
import os
import signal
import socket
import sys
from contextlib import suppress

from ... import process_table, rocm
from . import START, children, shield, wire

_RANK = (
    "ROOST_TRAIN_RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PMIX_RANK",
    "SLURM_PROCID",
)
_LOCAL_RANK = (
    "ROOST_TRAIN_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
)
_LOCAL_SIZE = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_RANK_FILES = os.path.join(os.path.dirname(START), "rank")
_OUTLASTED = (signal.SIGINT, signal.SIGHUP, *shield.NOTICES)


def main(argv: list[str]) -> int:
    """Start one rank. Takes the stem of the agents' folders."""
    rank, local_rank = _first_of(_RANK), _first_of(_LOCAL_RANK)
    if rank is None:
        sys.exit("roost: the launcher did not tell this process its rank")
    if not (folder := _agents_folder(argv[0])):
        sys.exit(f"roost: rank {rank} was started on {socket.gethostname()}, outside the job")
    # Two processes, so that whichever is killed, the other is left to end the rank's family.
    process_table.adopt_orphans()
    for number in _OUTLASTED:
        signal.signal(number, lambda *_: None)
    if inner := os.fork():
        status = os.waitpid(inner, 0)[1]
        process_table.kill_descendants()
        return int(status != 0)
    os.setsid()
    return Shim(rank, rank if local_rank is None else local_rank, folder).run()


def _agents_folder(stem: str) -> str | None:
    """The folder of this node's agent. There are several if nodes share their /tmp."""
    folders = glob.glob(f"{stem}-*/")
    if len(folders) > 1:
        # mpirun gives every rank the first node's variables, but its daemons have their own.
        inherited = map(os.fsdecode, process_table.environment(os.getppid()))
        env = {**os.environ, **dict(entry.partition("=")[::2] for entry in inherited)}
        folders = [f for f in folders if os.path.exists(f"{f}node-{env.get('SLURMD_NODENAME')}")]
    return folders[0].rstrip("/") if folders else None


def _first_of(names: tuple[str, ...]) -> int | None:
    return next((int(os.environ[name]) for name in names if name in os.environ), None)


def _only_gpu(env: dict[str, str], number: int) -> dict[str, str]:
    """The variables that leave a rank one of its node's GPUs, as `--ntasks-per-gpu` does."""
    names = [name for name in rocm.SECOND_PICKS if env.get(name)] or ["ROCR_VISIBLE_DEVICES"]
    lists = {name: env[name].split(",") for name in names if env.get(name)}
    return {name: gpus[number % len(gpus)] for name, gpus in lists.items()}


class Shim:
    """Starts one rank when the agent says so, and reports its exit."""

    def __init__(self, rank: int, local_rank: int, folder: str) -> None:
        self._rank, self._local_rank, self._folder = rank, local_rank, folder
        self._pid = 0
        self._code: int | None = None
        self._dismissed = False
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(os.path.join(folder, "agent"))
        output, own_output = os.pipe()
        notices, self._notices = os.pipe()
        socket.send_fds(connection, [b"%d" % rank], [output, notices])
        os.close(output)
        for stream in (1, 2):  # A launcher may wait for its own pipes to close.
            os.dup2(own_output, stream)
        os.close(own_output)
        os.close(notices)
        self._agent = connection.detach()

    def run(self) -> int:
        process_table.adopt_orphans()
        loop = wire.Loop()
        loop.on_signals([signal.SIGCHLD, *_OUTLASTED], self._reap)
        loop.follow(self._agent, wire.by_message(self._start), self._dismiss)
        while self._code != 0 and not self._dismissed:
            loop.step()
        if self._pid:
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        process_table.kill_descendants()
        return 0

    def _dismiss(self) -> None:
        self._dismissed = True

    def _reap(self, _: int) -> None:
        for pid, code in children.reap():
            if pid == self._pid:
                self._code = code
                wire.send(self._agent, "Exited", code=code)

    def _start(self, order: wire.Message) -> None:
        reading, writing = os.pipe()
        self._pid = os.fork()
        if self._pid:
            # The pipe ends at `exec`. A warning before that would meet this process's handlers.
            os.close(writing)
            os.read(reading, 1)
            os.close(reading)
            wire.send(self._agent, "Started", pid=self._pid)
            os.close(self._notices)
            return
        try:
            self._become_rank(order)
        except OSError as error:
            os.write(2, f"cannot start {order['argv'][0]}: {error.strerror}\n".encode())
        finally:
            os._exit(127)

    def _become_rank(self, order: wire.Message) -> None:
        signal.set_wakeup_fd(-1)
        process_table.signal_when_parent_dies(signal.SIGKILL)
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.set_inheritable(self._notices, True)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        signal.signal(order["warn_signal"], signal.SIG_IGN)
        os.chdir(order["folder"])
        env = self._environment(order)
        if self._local_rank >= int(env["LOCAL_WORLD_SIZE"]):
            fault = f"srun put more ranks on this node than its {env['LOCAL_WORLD_SIZE']}"
            hint = "on uneven nodes, use --launcher mpirun or Slurm 24.05"
            os.write(2, f"roost: {fault}; {hint}\n".encode())
            return
        os.execvpe(order["argv"][0], order["argv"], env)

    def _environment(self, order: wire.Message) -> dict[str, str]:
        env = {**order["defaults"], **os.environ, **order["env"]}
        env.pop("ROOST_TRAIN_LOCAL_RANK", None)
        if not env.pop("ROOST_TRAIN_RANK", None) and (size := _first_of(_LOCAL_SIZE)):
            env["LOCAL_WORLD_SIZE"] = str(size)  # --mpirun-options may place ranks its own way.
        if "SLURM_PROCID" in env:
            # They would describe the agent or a daemon, and programs take their rank from them.
            env["SLURM_PROCID"], env["SLURM_LOCALID"] = str(self._rank), str(self._local_rank)
            env["SLURM_NTASKS"] = env["SLURM_NPROCS"] = env["WORLD_SIZE"]
            env["SLURM_NTASKS_PER_NODE"] = env["LOCAL_WORLD_SIZE"]
            env["SLURM_NNODES"], env["SLURM_NODEID"] = env["GROUP_WORLD_SIZE"], env["GROUP_RANK"]
        if ranks_per_gpu := env.pop("ROOST_TRAIN_RANKS_PER_GPU", None):
            env.update(_only_gpu(env, self._local_rank // int(ranks_per_gpu)))
        env["RANK"] = env["ROLE_RANK"] = str(self._rank)
        env["LOCAL_RANK"] = str(self._local_rank)
        env["ROOST_TRAIN_NOTICES"] = str(self._notices)
        env[children.MARKER] = self._folder
        path = [f"{_RANK_FILES}/startup", env.get("PYTHONPATH"), f"{_RANK_FILES}/importable"]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, path))
        return env
