"""This machine's NVIDIA GPUs, as NVML reports them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct


class Gpu(Struct, frozen=True):
    id: str  # as CUDA_VISIBLE_DEVICES names it
    model: str = ""


class GpuLoad(Struct, frozen=True):
    memory: int  # bytes, summed over the GPUs
    percent: float


@contextmanager
def _nvml() -> Iterator[Any]:
    """NVML, or None without a driver. It is shut down again, since this process may fork."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield None
        return
    try:
        with suppress(pynvml.NVMLError):
            yield pynvml
    finally:
        pynvml.nvmlShutdown()


def find_gpus(configured: Sequence[str] | None = None) -> list[Gpu]:
    """The GPUs that jobs may have: the configured ones or NVML's, within CUDA_VISIBLE_DEVICES."""
    by_uuid = _installed() if configured is None else {name: Gpu(name) for name in configured}
    outer = os.environ.get("CUDA_VISIBLE_DEVICES")
    if outer is None:
        return list(by_uuid.values())
    found = []
    for name in map(str.strip, outer.split(",")):
        known = (gpu for uuid, gpu in by_uuid.items() if _is_name_of(name, uuid, gpu))
        gpu = next(known, Gpu(name) if name.startswith("MIG-") else None)
        if gpu is None:
            break  # CUDA too stops at the first entry that it does not know.
        found.append(gpu)
    return list(dict.fromkeys(found))


def _is_name_of(name: str, uuid: str, gpu: Gpu) -> bool:
    return name == gpu.id or (name.startswith("GPU-") and uuid.startswith(name))


def _installed() -> dict[str, Gpu]:
    gpus = {}
    with _nvml() as nvml:
        for index in range(nvml.nvmlDeviceGetCount() if nvml else 0):
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            gpus[nvml.nvmlDeviceGetUUID(handle)] = Gpu(str(index), nvml.nvmlDeviceGetName(handle))
    return gpus


def read_load(ids: Sequence[str]) -> GpuLoad | None:
    with _nvml() as nvml:
        if nvml is not None:
            handles = [
                nvml.nvmlDeviceGetHandleByIndex(int(name))
                if name.isdigit()
                else nvml.nvmlDeviceGetHandleByUUID(name)
                for name in ids
            ]
            memory = [nvml.nvmlDeviceGetMemoryInfo(h, nvml.nvmlMemory_v2).used for h in handles]
            busy = [nvml.nvmlDeviceGetUtilizationRates(handle).gpu for handle in handles]
            return GpuLoad(sum(memory), sum(busy) / len(busy))
    return None
