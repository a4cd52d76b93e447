"""The CPUs and memory that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal
from zlib import crc32

from msgspec import Struct

from roost import process_table

_CGROUPS = Path("/sys/fs/cgroup")


class Limit(Struct, frozen=True):
    """So many CPUs, or bytes, for all the jobs that are under a limit of this kind and name."""

    kind: Literal["cpus", "memory"]
    name: str
    size: int


def machine_cpus() -> int:
    return os.cpu_count() or 1


def machine_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def own_limits() -> tuple[Limit, ...]:
    """The machine's limits, and the narrower ones of this process's CPU affinity and cgroups."""
    whole = {"cpus": machine_cpus(), "memory": machine_memory()}
    narrower = list(cgroup_limits(os.fsdecode(process_table.read(os.getpid(), "cgroup")), _CGROUPS))
    if hasattr(os, "sched_getaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        narrower.append(Limit("cpus", f"affinity-{crc32(str(allowed).encode())}", len(allowed)))
    return (
        Limit("cpus", "machine", whole["cpus"]),
        Limit("memory", "machine", whole["memory"]),
        *(limit for limit in narrower if limit.size < whole[limit.kind]),
    )


def cgroup_limits(membership: str, root: Path) -> Iterator[Limit]:
    """The limits of the cgroups, v1 or v2, that /proc/PID/cgroup names, and of those above them."""
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for folder in (root / controllers / part for part in (own, *own.parents)):
            with suppress(OSError):
                name = f"cgroup-{folder.stat().st_ino}"  # Its path differs inside a container.
                if memory := _numbers(folder, "memory.max", "memory.limit_in_bytes"):
                    yield Limit("memory", name, memory[0])
                quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
                if len(quota) == 2:
                    yield Limit("cpus", name, math.ceil(quota[0] / quota[1]))


def _numbers(folder: Path, *files: str) -> list[int]:
    """The numbers in those of the files that exist. "max" and -1, for no limit, are left out."""
    words = []
    for file in files:
        with suppress(OSError):
            words += (folder / file).read_text().split()
    return [int(word) for word in words if word.isdecimal()]
