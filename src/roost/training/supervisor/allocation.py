"""The machines that this command was given: this one, or the nodes of a Slurm allocation."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.training.container import StepContainer
from roost.training.request.settings import count_of, parse_duration

# With these, srun would give the agents one task's share of a node, or refuse to start them.
_TASK_SHAPE = re.compile(
    r"(SLURM|SRUN)_(NTASKS.*|NPROCS|TASKS_PER_NODE|.*_PER_TASK|(CPU|GPU|MEM|TRES)_BIND.*"
    r"|DISTRIBUTION|EXACT|EXCLUSIVE|HINT|LABELIO|MPI_TYPE|EXPORT_ENV|KILL_BAD_EXIT)"
)
_LOOPBACK = "127.0.0.1"


class Allocation(Struct, frozen=True):
    job: str = ""  # Slurm's id; empty where the one agent is started without srun
    is_within_slurm: bool = False
    names: tuple[str, ...] = ("localhost",)
    first_address: str = _LOOPBACK  # the first node, as the others reach it
    own_address: str = _LOOPBACK  # this process, as the nodes reach it
    tasks_per_node: int = 1
    time_limit: float | None = None
    ends: float | None = None  # Unix time
    container: StepContainer | None = None

    @property
    def can_srun_ranks(self) -> bool:
        return bool(self.job) and not self.container


def in_slurm(env: Mapping[str, str]) -> bool:
    return bool(env.get("SLURM_JOB_ID") and shutil.which("srun"))


def find_allocation(env: Mapping[str, str], nodes: int | None) -> Allocation:
    """The first `nodes` nodes of what was given, or all of them."""
    given, container = _find_machines(env, nodes), StepContainer.find(env)
    if not container:
        return given
    if len(given.names) == 1:  # The job's own container serves, with all that its steps installed.
        return Allocation(
            is_within_slurm=given.is_within_slurm, ends=given.ends, container=container
        )
    if not container.enter:
        raise RoostError("this job's container may not use the nodes' network; give --nodes 1")
    return replace(given, container=container)


def _find_machines(env: Mapping[str, str], nodes: int | None) -> Allocation:
    if not in_slurm(env):
        if (nodes or 1) > 1:
            hint = f"add the label nodes={nodes} to runs-on, on a runner whose backend is Slurm"
            raise RoostError(f"--nodes is {nodes}, but this job has one machine; {hint}")
        return Allocation()
    job = env["SLURM_JOB_ID"]
    if int(env.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        raise RoostError("run roost train once, without srun: it starts the ranks on every node")
    asked = time.time()
    time_limit, time_left, node_list = (_queue_entry(job, "%l|%L|%N") or "||").split("|")
    if not node_list:
        raise RoostError(f"SLURM_JOB_ID names job {job}, which is not running")
    everyone = _ask("scontrol", "show", "hostnames", node_list).split()
    if (nodes or 0) > len(everyone):
        raise RoostError(f"--nodes is {nodes}, but job {job} has {count_of(len(everyone), 'node')}")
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
        time_limit=_seconds(time_limit),
        ends=None if (left := _seconds(time_left)) is None else asked + left,
    )


def without_task_shape(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _TASK_SHAPE.fullmatch(name)}


def srun(names: tuple[str, ...], per_node: int) -> list[str]:
    """A step that shares all that the job has on these nodes with its other steps."""
    return [
        "srun",
        f"--nodes={len(names)}",
        f"--nodelist={','.join(names)}",
        f"--ntasks={len(names) * per_node}",
        f"--ntasks-per-node={per_node}",
        *("--overlap", "--whole", "--cpu-bind=none", "--export=ALL", "--input=none"),
    ]


def seconds_until_killed(job: str) -> float | None:
    """Once Slurm has sent SIGTERM: the rest of a preemption's grace time, or else its KillWait."""
    with suppress(RoostError):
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
    """Has Slurm run the user's own batch script again. Says what became of that."""
    job, earlier = env["SLURM_JOB_ID"], int(env.get("SLURM_RESTART_COUNT") or 0)
    if earlier >= limit:
        return f"job {job} has used up --requeue {limit}"
    try:
        state = _ask("scontrol", "show", "job", job)
        # scancel announces itself with the same SIGTERM as preemption does.
        if not re.search(r"JobState=RUNNING|PreemptTime=\d", state):
            return f"job {job} is ending, and is not requeued"
        _ask("scontrol", "requeue", job)
    except RoostError as error:
        return f"job {job} is not requeued: {error}"
    return f"job {job} is requeued ({earlier + 1} of {limit})"


def _queue_entry(job: str, fields: str) -> str:
    """A job array's own id lists all of its tasks."""
    rows = _ask("squeue", "--noheader", f"--jobs={job}", f"--format=%A|{fields}").split()
    return next((row.partition("|")[2] for row in rows if row.startswith(f"{job}|")), "")


def _setting(name: str) -> str:
    found = re.search(rf"^{name}\s*= (\w+)", _ask("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found else ""


def _ask(*argv: str) -> str:
    """Without the user's own filters and formats."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    env["SLURM_TIME_FORMAT"] = "%s"
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        raise RoostError(f"cannot run {argv[0]}: {error.strerror}") from None
    if done.returncode:
        raise RoostError(f"{' '.join(argv)} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _seconds(text: str) -> float | None:
    if not text[:1].isdigit():  # UNLIMITED; or INVALID, which is how it shows more than a year
        return None
    return parse_duration(text if text.count(":") == 2 else f"0:{text:0>5}")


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
