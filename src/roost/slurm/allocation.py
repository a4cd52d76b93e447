"""What a job can learn of itself on a node, and ask of Slurm from there."""

import os
import re
import shutil
import socket
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from roost.errors import RoostError
from roost.slurm.commands import SlurmError, output_of, parse_time

_LOOPBACK = "127.0.0.1"


class Allocation(Struct, frozen=True):
    """The nodes and the time that a job has. The defaults describe one machine without Slurm."""

    job: str = ""  # Slurm's id
    is_within_slurm: bool = False
    names: tuple[str, ...] = ("localhost",)
    first_address: str = _LOOPBACK  # the first node, as the others reach it
    own_address: str = _LOOPBACK  # this process, as the nodes reach it
    tasks_per_node: int = 1
    time_limit: float | None = None
    ends: float | None = None  # Unix time


def in_slurm(env: Mapping[str, str]) -> bool:
    return bool(env.get("SLURM_JOB_ID") and shutil.which("srun"))


def find_allocation(env: Mapping[str, str], nodes: int | None) -> Allocation:
    """The job that `env` names, cut down to its first `nodes` nodes if it has more."""
    if not in_slurm(env):
        return Allocation()
    job = env["SLURM_JOB_ID"]
    asked = time.time()
    time_limit, time_left, node_list = (_queue_entry(job, "%l|%L|%N") or "||").split("|")
    if not node_list:
        raise RoostError(f"SLURM_JOB_ID names job {job}, which is not running")
    everyone = _ask("scontrol", "show", "hostnames", node_list).split()
    names = everyone[:nodes]
    others = [name for name in names if name != env.get("SLURMD_NODENAME")]
    tasks = env.get("SLURM_NTASKS_PER_NODE") or int(env.get("SLURM_NTASKS", "1")) // len(everyone)
    return Allocation(
        job=job,
        is_within_slurm=True,
        names=tuple(names),
        first_address=_address_of(names[0]) if len(names) > 1 else _LOOPBACK,
        own_address=_address_towards(others[-1]) if others else _LOOPBACK,
        tasks_per_node=max(1, int(tasks)),
        time_limit=parse_time(time_limit),
        ends=None if (left := parse_time(time_left)) is None else asked + left,
    )


def seconds_until_killed(job: str) -> float | None:
    """The time left after Slurm's SIGTERM: the rest of a preemption's grace, or else KillWait."""
    with suppress(SlurmError):
        # A preemption moves the end time, and not the time left that squeue shows.
        state, _, end = _queue_entry(job, "%T|%e").partition("|")
        if state == "RUNNING":
            return max(0, int(end) - time.time()) if end.isdecimal() else None
        if wait := _setting("KillWait"):
            return float(wait)
    return None


def default_mpi_plugin() -> str:
    plugin = _setting("MpiDefault")
    return "pmi2" if plugin in ("", "none") else plugin


def requeue(env: Mapping[str, str], limit: int) -> str:
    """Have Slurm run the user's own batch script again. Returns what to tell the user."""
    job, earlier = env["SLURM_JOB_ID"], int(env.get("SLURM_RESTART_COUNT") or 0)
    if earlier >= limit:
        return f"job {job} has used up --requeue {limit}"
    try:
        state = _ask("scontrol", "show", "job", job)
        # scancel announces itself with the same SIGTERM as preemption does.
        if not re.search(r"JobState=RUNNING|PreemptTime=\d", state):
            return f"job {job} is ending, and is not requeued"
        _ask("scontrol", "requeue", job)
    except SlurmError as error:
        return f"job {job} is not requeued: {error}"
    return f"job {job} is requeued ({earlier + 1} of {limit})"


def _queue_entry(job: str, fields: str) -> str:
    """The job's row in squeue. It is picked by id, since an array's id lists all of its tasks."""
    rows = _ask("squeue", "--noheader", f"--jobs={job}", f"--format=%A|{fields}").split()
    return next((row.partition("|")[2] for row in rows if row.startswith(f"{job}|")), "")


def _setting(name: str) -> str:
    found = re.search(rf"^{name}\s*= (\w+)", _ask("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found else ""


def _ask(*argv: str) -> str:
    """A command's output, in the job's own environment but without the user's squeue filters."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    return output_of(argv, env=env | {"SLURM_TIME_FORMAT": "%s"})


def _address_of(node: str) -> str:
    address = re.search(r"NodeAddr=(\S+)", _ask("scontrol", "show", "node", node))
    return address[1] if address else node


def _address_towards(node: str) -> str:
    address = _address_of(node)
    try:
        family, kind, _, _, target = socket.getaddrinfo(address, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(target)  # This only picks a route. Nothing is sent.
            return str(probe.getsockname()[0])
    except OSError as error:
        raise RoostError(f"cannot reach {node} at {address}: {error.strerror}") from None
