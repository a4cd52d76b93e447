"""Whether this machine can give a job what it asks for."""

import os
from functools import cache

from roost.admission.capacity import machine_cpus, machine_memory
from roost.config import GpuSettings
from roost.errors import InfrastructureError
from roost.gpus import Gpu, driver_fault, find_gpus
from roost.planning.runners import NoRunnerError, Placement, count_of, size_in_bytes

_SPARE_DESCRIPTORS = 48


def default_parallelism() -> int:
    return max(4, machine_cpus())


def most_jobs() -> int:
    """How many local jobs one coordinator can watch: each takes one of its file descriptors."""
    return max(1, os.sysconf("SC_OPEN_MAX") - _SPARE_DESCRIPTORS)


def needs_lease(runner: Placement) -> bool:
    return runner.backend == "local" and bool(runner.gpus or runner.cpus or runner.memory)


@cache
def _gpus(configured: tuple[str, ...] | None) -> list[Gpu]:
    return find_gpus(configured)


def check_fits(runner: Placement, settings: GpuSettings) -> tuple[str, ...]:
    """The GPUs that would do for a job. Raises if this machine could never serve it."""
    if runner.cpus and runner.cpus > (cpus := machine_cpus()):
        raise NoRunnerError(f"it asks for {runner.cpus} CPUs, and this machine has {cpus}")
    if runner.memory and size_in_bytes(runner.memory) > (memory := machine_memory()):
        found = f"this machine has {memory >> 30}G"
        raise NoRunnerError(f"it asks for {runner.memory} of memory, and {found}")
    if not runner.gpus:
        return ()
    model = runner.gpu_type.lower()
    fitting = [g.id for g in _gpus(settings.devices) if model in g.model.lower() or not g.model]
    if not fitting and (fault := driver_fault()):
        raise InfrastructureError(f"this machine's GPUs cannot be reached: {fault}")
    if len(fitting) < runner.gpus:
        wanted = count_of(runner.gpus, f"{runner.gpu_type} GPU".lstrip())
        found = f"this machine has {len(fitting) or 'none'}"
        raise NoRunnerError(f"it asks for {wanted}, and {found}; --no-gpu tries it without")
    return tuple(fitting)
