"""This machine's NVIDIA GPUs, as NVML reports them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from roost.nvml import CANNOT_SAY, DRIVER_NOT_LOADED, GPU_IS_GONE, LIBRARY_NOT_FOUND, Failure, ask

_T = TypeVar("_T")
ANSWER_SECONDS = 15  # Without persistence mode, the driver takes seconds to wake its GPUs.
_LOAD_SECONDS = 3
# Volatile errors are those since the driver was loaded. Older ones have been dealt with.
_UNCORRECTED, _VOLATILE = 1, 0


class Gpu(Struct, frozen=True):
    id: str  # as CUDA_VISIBLE_DEVICES names it
    model: str = ""
    uuid: str = ""


class GpuProcess(Struct, frozen=True):
    pid: int  # may be of another PID namespace
    memory: int | None  # bytes; None where the driver hides it


class GpuCondition(Struct, frozen=True):
    """One GPU at one moment. What the driver does not tell is empty, or zero."""

    gpu: Gpu
    fault: str = ""  # follows the GPU's name: "GPU 0 cannot be reached: ..."
    total: int = 0  # bytes
    used: int = 0
    processes: tuple[GpuProcess, ...] = ()


class GpuLoad(Struct, frozen=True):
    memory: int  # bytes, summed over the GPUs
    percent: float


def find_gpus(configured: Sequence[str] | None = None) -> list[Gpu]:
    """The GPUs that jobs may have: the configured ones or NVML's, within CUDA_VISIBLE_DEVICES.

    A broken one keeps its place, though it may have no model or UUID.
    """
    if configured is None:
        gpus = [condition.gpu for condition in read_conditions().values()]
    else:
        gpus = [Gpu(name) for name in dict.fromkeys(configured)]
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        return gpus
    # A broken GPU may not tell its UUID, so one that is not known may well be its.
    has_nameless = configured is None and not all(gpu.uuid for gpu in gpus)
    unlisted = ("MIG-", "GPU-") if has_nameless else ("MIG-",)
    found = []
    for name in map(str.strip, outer.split(",")):
        known = (gpu for gpu in gpus if _is_name_of(name, gpu))
        gpu = next(known, Gpu(name) if name.startswith(unlisted) else None)
        if gpu is None:
            break  # CUDA too stops at the first entry that it does not know.
        found.append(gpu)
    return list(dict.fromkeys(found))


def _is_name_of(name: str, gpu: Gpu) -> bool:
    return name == gpu.id or (name.startswith("GPU-") and (gpu.uuid or gpu.id).startswith(name))


def uuids_of(ids: Sequence[str]) -> tuple[str, ...] | None:
    """The UUIDs of the GPUs that CUDA_VISIBLE_DEVICES names so. None unless each has one."""
    found = {name: condition.gpu.uuid for name, condition in read_conditions(ids).items()}
    uuids = tuple(found.get(name) or name for name in ids)
    return uuids if all(uuid.startswith(("GPU-", "MIG-")) for uuid in uuids) else None


def read_conditions(
    ids: Sequence[str] | None = None, must_exist: bool = False
) -> dict[str, GpuCondition]:
    """The condition of these GPUs, or of all, by id. Empty where NVML is not installed.

    A number without hardware behind it is a mere slot, and is left out. With `must_exist`, it is a
    GPU that has gone missing.
    """
    found: dict[str, GpuCondition] = {}
    left = None if ids is None else list(ids)
    while left is None or left:

        def read(nvml: Any, names: list[str] | None = left) -> Iterator[object]:
            count = nvml.nvmlDeviceGetCount()
            yield count
            for name in map(str, range(count)) if names is None else names:
                yield _condition(nvml, name, count, must_exist)

        answers, failure = ask(read, ANSWER_SECONDS)
        if not answers:
            if failure and _is_drivers_fault(failure, must_exist):
                found |= {name: _unreachable(Gpu(name), failure.reason) for name in left or ()}
            break
        count, *conditions = answers
        left = (left or list(map(str, range(count))))[len(conditions) :]
        for condition in msgspec.convert(list(filter(None, conditions)), list[GpuCondition]):
            found[condition.gpu.id] = condition
        if failure and left:
            name = left.pop(0)
            if failure.code not in CANNOT_SAY:
                found[name] = _unreachable(Gpu(name), failure.reason)
    return found


@cache
def driver_fault() -> str:
    """Why NVML cannot list the GPUs, if it is installed and a driver is loaded."""
    _, failure = ask(lambda nvml: iter([nvml.nvmlDeviceGetCount()]), ANSWER_SECONDS)
    return failure.reason if failure and _is_drivers_fault(failure, must_exist=False) else ""


def _is_drivers_fault(failure: Failure, must_exist: bool) -> bool:
    if failure.code == DRIVER_NOT_LOADED:
        # A cluster may give one image to all its nodes, also to those whose GPUs are AMD's.
        return must_exist and not os.path.exists("/dev/kfd")
    return failure.code not in (LIBRARY_NOT_FOUND, *CANNOT_SAY)


def _unreachable(gpu: Gpu, reason: str) -> GpuCondition:
    return GpuCondition(gpu, f"cannot be reached: {reason}")


def _condition(nvml: Any, name: str, count: int, must_exist: bool) -> GpuCondition | None:
    gpu = Gpu(name)
    try:
        if (handle := _handle(nvml, name, count)) is None:
            if name.startswith("GPU-"):
                return _unreachable(gpu, "NVML finds none with that UUID")
            is_missing = must_exist and name.isdecimal()
            return _unreachable(gpu, f"NVML finds only {count}") if is_missing else None
        uuid = _basic(lambda: _uuid(nvml, handle), "")
        gpu = Gpu(name, _optional(lambda: os.fsdecode(nvml.nvmlDeviceGetName(handle)), ""), uuid)
        total, used = _basic(lambda: _memory(nvml, handle), (0, 0))
        fault = _optional(lambda: _memory_errors(nvml, handle), "")
        processes = _optional(lambda: _processes(nvml, handle), list[GpuProcess]())
    except Exception as error:
        failure = Failure.of(error)
        return None if failure.code in CANNOT_SAY else _unreachable(gpu, failure.reason)
    return GpuCondition(gpu, fault, total, used, tuple(processes))


def _basic(call: Callable[[], _T], unknown: _T) -> _T:
    """The answer to a call that every sound GPU takes, where the driver has it at all."""
    try:
        return call()
    except Exception as error:
        if Failure.of(error).code not in CANNOT_SAY:
            raise
        return unknown


def _optional(call: Callable[[], _T], unknown: _T) -> _T:
    """The answer to a call that sound GPUs fail in many ways, as under WSL."""
    try:
        return call()
    except Exception as error:
        if Failure.of(error).code in GPU_IS_GONE:
            raise
        return unknown


def _uuid(nvml: Any, handle: Any) -> str:
    return os.fsdecode(nvml.nvmlDeviceGetUUID(handle))  # Older pynvml gives bytes.


def _memory(nvml: Any, handle: Any) -> tuple[int, int]:
    memory = nvml.nvmlDeviceGetMemoryInfo(handle)
    return int(memory.total), int(memory.used)


def _memory_errors(nvml: Any, handle: Any) -> str:
    if not (errors := nvml.nvmlDeviceGetTotalEccErrors(handle, _UNCORRECTED, _VOLATILE)):
        return ""
    return f"has {errors} uncorrectable memory error{'s' if errors > 1 else ''}"


def _processes(nvml: Any, handle: Any) -> list[GpuProcess]:
    running = nvml.nvmlDeviceGetComputeRunningProcesses(handle)
    return [GpuProcess(int(p.pid), int(p.usedGpuMemory or 0) or None) for p in running]


def _handle(nvml: Any, name: str, count: int) -> Any:
    """NVML's handle for an index, a UUID or the start of one. None if it has no such GPU."""
    if name.isdecimal():
        return nvml.nvmlDeviceGetHandleByIndex(int(name)) if int(name) < count else None
    with suppress(Exception):  # This fails for the start of a UUID, and if any GPU is lost.
        return nvml.nvmlDeviceGetHandleByUUID(name)
    failure = None
    for index in range(count if name.startswith("GPU-") else 0):
        try:
            if _uuid(nvml, handle := nvml.nvmlDeviceGetHandleByIndex(index)).startswith(name):
                return handle
        except Exception as error:
            failure = error
    if failure:
        raise failure
    return None


def read_load(ids: Sequence[str]) -> GpuLoad | None:
    """How busy these GPUs are now. None unless NVML tells of each."""

    def read(nvml: Any) -> Iterator[GpuLoad]:
        handles = [_handle(nvml, name, nvml.nvmlDeviceGetCount()) for name in ids]
        if all(handle is not None for handle in handles):
            memory = [nvml.nvmlDeviceGetMemoryInfo(h, nvml.nvmlMemory_v2).used for h in handles]
            busy = [nvml.nvmlDeviceGetUtilizationRates(handle).gpu for handle in handles]
            yield GpuLoad(int(sum(memory)), sum(busy) / len(busy))

    answers, _ = ask(read, _LOAD_SECONDS)
    return msgspec.convert(answers[0], GpuLoad) if answers else None
