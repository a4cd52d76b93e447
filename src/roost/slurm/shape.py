"""The tasks and GPUs that a job asked Slurm for, as its variables tell."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec import Struct

from roost.slurm.commands import leading_number


class JobShape(Struct, frozen=True):
    tasks: tuple[int, ...] = (1,)  # on each node
    names_tasks: bool = False  # Otherwise `tasks` is only what Slurm finds room for.
    gpus: int = 0  # in all, if the job asked for them by the job or by the task
    gpus_per_task: int = 0
    tasks_per_gpu: int = 1


def read_shape(env: Mapping[str, str], nodes: int, used: int) -> JobShape:
    """The shape of the first `used` of the job's `nodes` nodes."""
    total, each = (leading_number(env.get(f"SLURM_NTASKS{end}", "")) for end in ("", "_PER_NODE"))
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_TASKS_PER_NODE", ""))
    tasks = [int(number) for number, times in runs for _ in range(int(times or 1))]
    if len(tasks) != nodes or not all(tasks):  # It describes a step that this process is in.
        tasks = [each or max(1, (total or 0) // nodes)] * nodes
    per_task = _gpus_per_task(env)
    gpus = _count(env.get("SLURM_GPUS", "")) or (per_task * sum(tasks) if total or each else 0)
    return JobShape(
        tasks=tuple(tasks[:used]),
        names_tasks=bool(total or each),
        gpus=gpus if used == nodes else 0,
        gpus_per_task=per_task,
        tasks_per_gpu=leading_number(env.get("SLURM_NTASKS_PER_GPU", "")) or 1,
    )


def allocated_gpus(env: Mapping[str, str], seen_here: int) -> int:
    """The job's GPUs on all its nodes. `seen_here` stands in where Slurm does not count them."""
    nodes = leading_number(env.get("SLURM_JOB_NUM_NODES", "")) or 1
    on_each = _count(env.get("SLURM_GPUS_ON_NODE") or env.get("SLURM_GPUS_PER_NODE", ""))
    # Nodes have unequal shares only of GPUs that were asked for by the job or by the task.
    in_all = read_shape(env, nodes, nodes).gpus if nodes > 1 or not on_each else 0
    return in_all or (on_each or seen_here) * nodes


def compress_counts(counts: Sequence[int]) -> str:
    """Numbers for each node, as Slurm writes them: "2(x3),1"."""
    runs = [(count, len(list(same))) for count, same in groupby(counts)]
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def shares_out_gpus(env: Mapping[str, str]) -> bool:
    """Whether the job asked for its GPUs by the job or by the task, and not by the node."""
    return bool(_count(env.get("SLURM_GPUS", "")) or _gpus_per_task(env))


def _gpus_per_task(env: Mapping[str, str]) -> int:
    by_tres = re.findall(r"\bgres[/:]gpu[:=][^,]*", env.get("SLURM_TRES_PER_TASK", ""))
    return _count(env.get("SLURM_GPUS_PER_TASK") or ",".join(by_tres))


def _count(gpus: str) -> int:
    """The sum of a list such as "3" or "a100:2,v100:1"."""
    return sum(map(int, re.findall(r"(?:^|[:=,])(\d+)(?=,|$)", gpus)))
