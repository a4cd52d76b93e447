"""What a job can learn of itself on a node, and ask of Slurm from there.

A node may have no client but srun, and `PrivateData` makes Slurm refuse questions about nodes. So
each fact has several sources, which are tried from the most exact to the least.
"""

import os
import re
import shutil
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.slurm import srun
from roost.slurm.commands import SlurmError, output_of, parse_time
from roost.slurm.hostlist import expand_hostlist
from roost.slurm.shape import JobShape, read_shape

_LOOPBACK = "127.0.0.1"
_USUAL_KILL_WAIT = "30"
_UNLIMITED = 365 * 24 * 3600  # how far off Slurm puts the end of a job that has no limit
# A job is SIGNALING while the SIGCONT that precedes a preemption's SIGTERM is on its way.
_RUNNING = ("RUNNING", "SIGNALING")


class Allocation(Struct, frozen=True):
    """The nodes and the time that a job has. The defaults describe one machine without Slurm."""

    job: str = ""  # Slurm's id
    is_within_slurm: bool = False
    names: tuple[str, ...] = ("localhost",)
    first_address: str = _LOOPBACK  # the first node, as the others reach it
    own_address: str = _LOOPBACK  # this process, as the nodes reach it
    shape: JobShape = JobShape()
    time_limit: float | None = None
    ends: float | None = None  # Unix time


class _Job(Struct, frozen=True):
    """Slurm's record of a job. One that has ended has no nodes."""

    state: str = ""
    hostlist: str = ""
    time_limit: float | None = None
    ends: float | None = None  # Unix time. A preemption brings it forward.


def in_slurm(env: Mapping[str, str]) -> bool:
    return bool(env.get("SLURM_JOB_ID") and shutil.which("srun"))


def find_allocation(env: Mapping[str, str], nodes: int | None) -> Allocation:
    """The job that `env` names, cut down to its first `nodes` nodes if it has more."""
    if not in_slurm(env):
        return Allocation()
    job = env["SLURM_JOB_ID"]
    try:
        record = _look_up(job)
    except SlurmError:
        if not (record := _as_it_started(env)).hostlist:
            raise
    if not (everyone := expand_hostlist(record.hostlist)):
        raise RoostError(f"SLURM_JOB_ID names job {job}, which is not running")
    names = everyone[:nodes]
    first_address, own_address = _addresses(names, env.get("SLURMD_NODENAME", ""))
    return Allocation(
        job=job,
        is_within_slurm=True,
        names=tuple(names),
        first_address=first_address,
        own_address=own_address,
        shape=read_shape(env, len(everyone), len(names)),
        time_limit=record.time_limit,
        ends=record.ends,
    )


def seconds_until_killed(job: str) -> float | None:
    """The time left after Slurm's SIGTERM: the rest of a preemption's grace, or else KillWait."""
    with suppress(SlurmError):
        if (record := _look_up(job)).state in _RUNNING:
            return None if record.ends is None else max(0, record.ends - time.time())
    return float(_setting("KillWait") or _USUAL_KILL_WAIT)


def default_mpi_plugin() -> str:
    plugin = _setting("MpiDefault")
    return "pmi2" if plugin in ("", "none") else plugin


def can_requeue() -> bool:
    return bool(shutil.which("scontrol"))


def requeue(env: Mapping[str, str], limit: int) -> str:
    """Have Slurm run the user's own batch script again. Returns what to tell the user."""
    job, earlier = env["SLURM_JOB_ID"], int(env.get("SLURM_RESTART_COUNT") or 0)
    if earlier >= limit:
        return f"job {job} has used up --requeue {limit}"
    if not can_requeue():
        return f"job {job} is not requeued: this node has no scontrol"
    try:
        state = _ask("scontrol", "show", "job", job)
        # scancel announces itself with the same SIGTERM as preemption does.
        if not re.search(rf"JobState=({'|'.join(_RUNNING)})|PreemptTime=\d", state):
            return f"job {job} is ending, and is not requeued"
        _ask("scontrol", "requeue", job)
    except SlurmError as error:
        return f"job {job} is not requeued: {error}"
    return f"job {job} is requeued ({earlier + 1} of {limit})"


def _look_up(job: str) -> _Job:
    """Ask squeue, or else scontrol. If both fail, this raises squeue's error."""
    errors = []
    for source in (_rows_of_squeue, _rows_of_scontrol):
        try:
            rows = source(job)
        except SlurmError as error:
            if "invalid job id" in str(error).lower():
                return _Job()
            errors.append(error)
            continue
        for number, state, hostlist, limit, end in rows:
            if number == job:  # An array's id lists all of its tasks.
                ends = float(end) if end.isdecimal() else None
                return _Job(state, hostlist, parse_time(limit), ends)
        return _Job()
    raise errors[0]


def _rows_of_squeue(job: str) -> list[list[str]]:
    printed = _ask("squeue", "--noheader", f"--jobs={job}", "--format=%A|%T|%N|%l|%e")
    return [row.split("|") for row in printed.split() if row.count("|") == 4]


def _rows_of_scontrol(job: str) -> list[list[str]]:
    printed = _ask("scontrol", "--oneliner", "show", "job", job)
    records = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in printed.splitlines()]
    keys = ("JobId", "JobState", "NodeList", "TimeLimit", "EndTime")
    live = (record for record in records if record.get("JobState") in (*_RUNNING, "COMPLETING"))
    return [[record.get(key, "") for key in keys] for record in live]


def _as_it_started(env: Mapping[str, str]) -> _Job:
    """What the job's variables say. They have its times from Slurm 23.02 on."""
    hostlist = env.get("SLURM_JOB_NODELIST", "")
    with suppress(KeyError, ValueError):
        start, end = (float(env[f"SLURM_JOB_{name}_TIME"]) for name in ("START", "END"))
        if end - start < _UNLIMITED:
            return _Job("RUNNING", hostlist, end - start, end)
    return _Job("RUNNING", hostlist)


def _setting(name: str) -> str:
    """A word of Slurm's configuration, from scontrol or else the file. Empty if it is not there."""
    try:
        text = _ask("scontrol", "show", "config")
    except SlurmError:
        text = _with_includes(Path(os.environ.get("SLURM_CONF") or "/etc/slurm/slurm.conf"))
    found = re.findall(rf"(?im)^[ \t]*{name}[ \t]*=[ \t]*(\w+)", text)
    return found[-1] if found else ""


def _with_includes(file: Path) -> str:
    try:
        text = file.read_text(errors="replace")
    except OSError:
        return ""
    include = re.compile(r"(?im)^[ \t]*include[ \t]+(\S+)")
    return include.sub(lambda line: _with_includes(file.parent / line[1]), text)


def _ask(*argv: str) -> str:
    """A command's output, in the job's own environment but without the user's squeue filters."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    return output_of(argv, env=srun.without_task_shape(env) | {"SLURM_TIME_FORMAT": "%s"})


def _addresses(names: list[str], here: str) -> tuple[str, str]:
    """The first node's address and this process's, as the other nodes reach them."""
    first, others = names[0], [name for name in names if name != here]
    if not others:
        return _LOOPBACK, _LOOPBACK
    try:
        own = _address_towards(others[-1])
        return _address_of(first) if names[1:] else _LOOPBACK, own
    except SlurmError:
        own = _address_of_caller(others[-1])
    if not names[1:]:
        return _LOOPBACK, own
    return own if first == here else _address_of_caller(first, names[-1]), own


def _address_of(node: str) -> str:
    address = re.search(r"NodeAddr=(\S+)", _ask("scontrol", "show", "node", node))
    if not address:
        raise SlurmError(f"scontrol hides the address of {node}")
    return address[1]


def _address_towards(node: str) -> str:
    address = _address_of(node)
    try:
        family, kind, _, _, target = socket.getaddrinfo(address, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(target)  # This only picks a route. Nothing is sent.
            return str(probe.getsockname()[0])
    except OSError as error:
        raise RoostError(f"cannot reach {node} at {address}: {error.strerror}") from None


def _address_of_caller(*nodes: str) -> str:
    """Start a step on each node from the one before. The last sees where its srun runs."""
    steps = [word for node in nodes for word in srun.brief_step(node)]
    # A site's task prolog may print, too.
    printed = _ask(*steps, "sh", "-c", 'echo "address=$SLURM_LAUNCH_NODE_IPADDR"')
    if not (address := re.search(r"(?m)^address=(\S+)", printed)):
        raise RoostError(f"Slurm does not tell at which address {nodes[-1]} reaches the job")
    return address[1]
