"""Whether this machine can give a job what it asks for."""

import os
from functools import cache

from roost.admission.gpu_leases import Claimant, GpuTicket
from roost.config import GpuSettings, expand_path
from roost.gpus import Gpu, find_gpus
from roost.planning.runners import NoRunnerError, Placement, count_of, size_in_bytes
from roost.user import login_name

_SPARE_DESCRIPTORS = 48


def default_parallelism() -> int:
    return max(4, os.cpu_count() or 1)


def most_jobs() -> int:
    """How many local jobs one coordinator can watch: each takes one of its file descriptors."""
    return max(1, os.sysconf("SC_OPEN_MAX") - _SPARE_DESCRIPTORS)


@cache
def _gpus(configured: tuple[str, ...] | None) -> list[Gpu]:
    return find_gpus(configured)


def check_fits(runner: Placement, settings: GpuSettings) -> tuple[str, ...]:
    """The GPUs that would do for a job. Raises if this machine could never serve it."""
    if runner.cpus and runner.cpus > (cpus := os.cpu_count() or 1):
        raise NoRunnerError(f"it asks for {runner.cpus} CPUs, and this machine has {cpus}")
    if runner.memory:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if size_in_bytes(runner.memory) > memory:
            found = f"this machine has {memory >> 30}G"
            raise NoRunnerError(f"it asks for {runner.memory} of memory, and {found}")
    if not runner.gpus:
        return ()
    model = runner.gpu_type.lower()
    fitting = [g.id for g in _gpus(settings.devices) if model in g.model.lower() or not g.model]
    if len(fitting) < runner.gpus:
        wanted = count_of(runner.gpus, f"{runner.gpu_type} GPU".lstrip())
        found = f"this machine has {len(fitting) or 'none'}"
        raise NoRunnerError(f"it asks for {wanted}, and {found}; --no-gpu tries it without")
    return tuple(fitting)


def join_gpu_queue(
    runner: Placement, settings: GpuSettings, run_id: str, job: str, arrived: int = 0
) -> GpuTicket:
    claimant = Claimant(login_name(), run_id, job, runner.gpus, check_fits(runner, settings))
    return GpuTicket(expand_path(settings.leases), claimant, arrived)
