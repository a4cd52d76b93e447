"""Measures what a job uses: CPU time, peak memory and its GPUs."""

import os
import resource
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from roost.gpus import GpuLoad, read_load
from roost.store.events import Usage
from roost.worker.spec import JobSpec

if TYPE_CHECKING:
    import psutil

_NO_GPU = ("-1", "NoDevFiles")  # as users and Slurm write it in CUDA_VISIBLE_DEVICES
_SEARCH_EVERY = 5  # samples
_RETRY_NVML_AFTER = 60  # samples; a broken GPU makes the keeper wait for each answer


def count_gpus(spec: JobSpec, seen: Sequence[str], lease_fds: Sequence[int]) -> int:
    """How many GPUs an attempt is charged for. `seen` are those that it is given on this node."""
    if seen and spec.runner.backend == "local" and _are_lent(lease_fds):
        return 0
    here = spec.runner.gpus or sum(name not in _NO_GPU for name in seen)
    if spec.gpus is None and "SLURM_JOB_ID" in os.environ:
        from roost.slurm.shape import allocated_gpus

        return allocated_gpus(os.environ, here)
    return here


def _are_lent(lease_fds: Sequence[int]) -> bool:
    """Whether a local job's GPUs are those of a job around it, which is charged for them."""
    from roost.admission.leases import is_part_of_a_lease

    if lease_fds and is_part_of_a_lease(lease_fds[0]):
        return True
    return os.environ.get("ROOST_GPUS", "0") != "0"  # A job on Slurm has no lease to lend.


class UsageMeter:
    """Samples a job's processes and GPUs while it runs, and gives the totals."""

    def __init__(self, gpus: Sequence[str]) -> None:
        self._gpus = gpus
        self._family: list[psutil.Process] = []
        self._samples = self._peak_memory = self._next_load = 0
        # Not the job's: the children that ask NVML, and earlier attempts in the same hold.
        self._own_seconds = _children_seconds()
        self._loads: list[GpuLoad] = []

    def sample(self) -> None:
        """Notes the job's memory and GPU load. The kernel tracks only its largest process."""
        import psutil

        # Finding them means reading about every process on the machine.
        if self._samples < _SEARCH_EVERY or not self._samples % _SEARCH_EVERY:
            self._family = psutil.Process().children(recursive=True)
        self._samples += 1
        memory = 0
        for process in self._family:
            with suppress(psutil.Error):
                memory += process.memory_info().rss
        self._peak_memory = max(self._peak_memory, memory)
        if self._gpus and self._samples >= self._next_load:
            before = _children_seconds()
            if load := read_load(self._gpus):
                self._loads.append(load)
            else:
                self._next_load = self._samples + _RETRY_NVML_AFTER
            self._own_seconds += _children_seconds() - before

    def total(self) -> Usage:
        """What the job used, which is complete once every descendant has been reaped."""
        used, loads = resource.getrusage(resource.RUSAGE_CHILDREN), self._loads
        largest = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Usage(
            cpu_seconds=round(_children_seconds() - self._own_seconds, 3),
            peak_memory=max(self._peak_memory, largest),
            gpu_peak_memory=max((load.memory for load in loads), default=None),
            gpu_utilisation=sum(load.percent for load in loads) / len(loads) if loads else None,
        )


def _children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
