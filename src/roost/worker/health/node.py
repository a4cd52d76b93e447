"""Checks the node that this process is on: the job's GPUs, or the runner's `health` script."""

import os
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from roost import process_table, processes
from roost.gpus import GpuCondition, read_conditions
from roost.sizes import size
from roost.worker.health import command
from roost.worker.stopping import Watch

# Whose memory counts as filling a GPU. Once steps have run, what has no known owner may be theirs.
Occupants = Literal["any", "known", "ignored"]
_MOST_OUTPUT_BYTES = 32 * 1024
_RELEASE_SECONDS = 2  # for the driver to free the memory of a process that has just ended


class GpuCheck(Struct, frozen=True, tag=True):
    """An order to ask NVML about a job's GPUs."""

    ids: tuple[str, ...] | None  # None for those that Slurm gave the job on this node
    must_exist: bool
    occupants: Occupants


class ScriptCheck(Struct, frozen=True, tag=True):
    """An order to run the runner's `health` script."""

    script: str
    env: dict[str, str]
    seconds: int


class Report(Struct, frozen=True):
    """What a check found on one node."""

    gpus: dict[str, str] = {}  # each one's fault, which is empty if it is sound
    script: command.Finished | None = None


def allotted_gpus() -> tuple[str, ...]:
    return tuple(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")))


def has_shared_gpus() -> bool:
    """Whether Slurm gave the job only a part of a GPU, as shards or through MPS."""
    return any(map(os.environ.get, ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")))


def check_node(check: GpuCheck | ScriptCheck, watch: Watch) -> Report:
    """Makes one check here. Raises StepStoppedError if `watch` interrupts a script."""
    if isinstance(check, ScriptCheck):
        argv = ["bash", "--norc", "-e", "-c", check.script]
        return Report(script=command.run(argv, check.env, check.seconds, watch, _MOST_OUTPUT_BYTES))
    return Report(gpus=_gpu_faults(check))


def _gpu_faults(check: GpuCheck) -> dict[str, str]:
    ids = allotted_gpus() if check.ids is None else check.ids
    numbers = _numbers_on_node(ids) if check.ids is None else {}
    conditions = read_conditions(ids, check.must_exist)
    if filled := [id for id, condition in conditions.items() if _occupation(condition, check)]:
        time.sleep(_RELEASE_SECONDS)
        conditions |= read_conditions(filled, check.must_exist)
    faults = {}
    for id, condition in conditions.items():
        name, fault = numbers.get(id, id), condition.fault or _occupation(condition, check)
        uuid = f" ({condition.gpu.uuid})" if condition.gpu.uuid not in ("", name) else ""
        faults[name] = fault and f"GPU {name}{uuid} {fault}"
    return faults


def _numbers_on_node(ids: Sequence[str]) -> dict[str, str]:
    """The numbers by which the site knows these GPUs. A job's cgroup counts its own from 0."""
    numbers = (os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")).split(",")
    if len(numbers) != len(ids) or not all(map(str.isdecimal, (*ids, *numbers))):
        return {}
    return dict(zip(ids, numbers, strict=True))


def _occupation(condition: GpuCondition, check: GpuCheck) -> str:
    """Says who fills the GPU, if processes outside Roost take more than half of its memory."""
    if check.occupants == "ignored" or 2 * condition.used <= condition.total:
        return ""
    own = [process for process in condition.processes if _is_roosts(process.pid)]
    others = [process for process in condition.processes if process not in own]
    if check.occupants == "known":
        others = [process for process in others if _is_surely_anothers(process.pid)]
        taken = sum(process.memory or 0 for process in others)
    else:
        taken = condition.used - sum(process.memory or condition.used for process in own)
    if 2 * taken <= condition.total:
        return ""
    share = f"has {size(taken)} of its {size(condition.total)} taken"
    if not others:
        return f"{share} by a process that cannot be seen from here"
    pid = max(others, key=lambda process: process.memory or 0).pid
    name = process_table.read(pid, "comm").decode(errors="replace").strip()
    more = f" and {len(others) - 1} more" if len(others) > 1 else ""
    return f"{share} by {name or 'a process'} (PID {pid}){more}"


def _is_roosts(pid: int) -> bool:
    start = f"{processes.MARKER}=roost-".encode()
    return any(entry.startswith(start) for entry in process_table.environment(pid))


def _is_surely_anothers(pid: int) -> bool:
    """Not so if it cannot be seen, or is ending, or if a step may have had Docker start it."""
    if not process_table.read(pid, "cmdline"):
        return False
    while pid > 1 and (fields := process_table.stat(pid)):
        pid = int(fields[1])
        if process_table.read(pid, "comm").startswith(b"containerd-shim"):
            return False
    return True


def kill_leftovers(marker: str, parents: tuple[int, ...] = ()) -> None:
    """Kills what a job's steps left running here, but no daemon of the runner's `setup`.

    A process that has dropped the job's variables is known as a child of one of `parents`.
    """
    of_job, of_step = f"{processes.MARKER}={marker}".encode(), f"{processes.STEP_MARKER}=".encode()

    def is_leftover(pid: int) -> bool:
        if of_job in (entries := process_table.environment(pid)):
            return any(entry.startswith(of_step) for entry in entries)
        return any(int(parent) in parents for parent in process_table.stat(pid)[1:2])

    process_table.kill_matching(is_leftover, with_descendants=True)
