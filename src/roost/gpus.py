"""This machine's NVIDIA GPUs, as NVML reports them.

A call to NVML can hang on a broken GPU, beyond the reach of any signal. So every call is made in a
child process, which can be left behind.
"""

import os
import select
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import Struct

from roost import process_table

_T = TypeVar("_T")
ANSWER_SECONDS = 15  # Without persistence mode, the driver takes seconds to wake its GPUs.
_LOAD_SECONDS = 3
# NVML's return codes.
_NOT_SUPPORTED, _DRIVER_NOT_LOADED, _LIBRARY_NOT_FOUND = 3, 9, 12
_CANNOT_SAY = (_NOT_SUPPORTED, 4, 13, 20)  # also no permission, no such function, and no memory
_GPU_IS_GONE = (15, 16)  # lost, reset required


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


class _Failure(Struct, frozen=True):
    """Why NVML gave no answer."""

    reason: str
    code: int | None = None  # NVML's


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
    found = []
    for name in map(str.strip, outer.split(",")):
        known = (gpu for gpu in gpus if _is_name_of(name, gpu))
        gpu = next(known, Gpu(name) if name.startswith("MIG-") else None)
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

    An id without hardware behind it is a mere slot, and is left out. With `must_exist`, it is a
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

        answers, failure = _ask(read, ANSWER_SECONDS)
        if not answers:
            if failure and _is_drivers_fault(failure, must_exist):
                found |= {name: _unreachable(name, failure.reason) for name in left or ()}
            break
        count, *conditions = answers
        left = (left or list(map(str, range(count))))[len(conditions) :]
        for condition in msgspec.convert(list(filter(None, conditions)), list[GpuCondition]):
            found[condition.gpu.id] = condition
        if failure and left:
            name = left.pop(0)
            if failure.code not in _CANNOT_SAY:
                found[name] = _unreachable(name, failure.reason)
    return found


def _is_drivers_fault(failure: _Failure, must_exist: bool) -> bool:
    if failure.code == _DRIVER_NOT_LOADED:
        # A cluster may give one image to all its nodes, also to those whose GPUs are AMD's.
        return must_exist and not os.path.exists("/dev/kfd")
    return failure.code not in (_LIBRARY_NOT_FOUND, *_CANNOT_SAY)


def _unreachable(name: str, reason: str) -> GpuCondition:
    return GpuCondition(Gpu(name), f"cannot be reached: {reason}")


def _condition(nvml: Any, name: str, count: int, must_exist: bool) -> GpuCondition | None:
    def optional(call: Callable[[], _T], is_basic: bool = False) -> _T | None:
        """The call's answer. Sound GPUs fail the less basic calls in many ways, as under WSL."""
        try:
            return call()
        except nvml.NVMLError as error:
            if error.value in _GPU_IS_GONE or (is_basic and error.value not in _CANNOT_SAY):
                raise
            return None
        except Exception:  # pynvml's own, for a driver that is older or newer than it knows
            return None

    gpu = Gpu(name)
    try:
        if (handle := _handle(nvml, name, count)) is None:
            is_missing = must_exist and (name.isdecimal() or name.startswith("GPU-"))
            return _unreachable(name, f"NVML finds only {count}") if is_missing else None
        uuid = optional(lambda: nvml.nvmlDeviceGetUUID(handle), is_basic=True)
        gpu = Gpu(name, optional(lambda: nvml.nvmlDeviceGetName(handle)) or "", uuid or "")
        memory = optional(lambda: nvml.nvmlDeviceGetMemoryInfo(handle), is_basic=True)
        # Volatile errors are those since the driver was loaded. Older ones have been dealt with.
        counter = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
        errors = optional(lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, *counter))
        running = optional(lambda: nvml.nvmlDeviceGetComputeRunningProcesses(handle)) or []
    except nvml.NVMLError as error:
        if error.value in _CANNOT_SAY:
            return None
        return GpuCondition(gpu, f"cannot be reached: {_describe(error)}")
    return GpuCondition(
        gpu,
        f"has {errors} uncorrectable memory error{'s' if errors > 1 else ''}" if errors else "",
        memory.total if memory else 0,
        memory.used if memory else 0,
        tuple(GpuProcess(process.pid, process.usedGpuMemory) for process in running),
    )


def _handle(nvml: Any, name: str, count: int) -> Any:
    """NVML's handle for an index, a UUID or the start of one. None if it has no such GPU."""
    if name.isdecimal():
        return nvml.nvmlDeviceGetHandleByIndex(int(name)) if int(name) < count else None
    with suppress(nvml.NVMLError):
        return nvml.nvmlDeviceGetHandleByUUID(name)
    for index in range(count if name.startswith("GPU-") else 0):
        with suppress(nvml.NVMLError):
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            if nvml.nvmlDeviceGetUUID(handle).startswith(name):
                return handle
    return None


def read_load(ids: Sequence[str]) -> GpuLoad | None:
    def read(nvml: Any) -> Iterator[GpuLoad]:
        handles = [_handle(nvml, name, nvml.nvmlDeviceGetCount()) for name in ids]
        if all(handle is not None for handle in handles):
            memory = [nvml.nvmlDeviceGetMemoryInfo(h, nvml.nvmlMemory_v2).used for h in handles]
            busy = [nvml.nvmlDeviceGetUtilizationRates(handle).gpu for handle in handles]
            yield GpuLoad(sum(memory), sum(busy) / len(busy))

    answers, _ = _ask(read, _LOAD_SECONDS)
    return msgspec.convert(answers[0], GpuLoad) if answers else None


def _ask(
    read: Callable[[Any], Iterator[object]], seconds: int
) -> tuple[list[Any], _Failure | None]:
    """What `read` yields in a child, as plain data, and why it stopped early if it did.

    Each answer may take `seconds`.
    """
    import pynvml

    reader, writer = os.pipe()
    try:
        if not (child := os.fork()):
            _answer(pynvml, read, writer)
    except OSError as error:
        os.close(reader)
        return [], _Failure(str(error), _NOT_SUPPORTED)
    finally:
        os.close(writer)
    data, has_ended, status = b"", False, 0
    try:
        poller = select.poll()
        poller.register(reader, select.POLLIN)
        # In slices, so that the time for which a job is suspended does not count.
        while not has_ended and any(poller.poll(1000) for _ in range(seconds)):
            data += (chunk := os.read(reader, 65536))
            has_ended = not chunk
    finally:
        os.close(reader)
        if not has_ended:
            process_table.send_signal(child, signal.SIGKILL)
        with suppress(ChildProcessError):
            status = os.waitpid(child, 0 if has_ended else os.WNOHANG)[1]
    lines, is_whole, ending = data.partition(b"\0")
    answers = [msgspec.json.decode(line) for line in lines.split(b"\n")[:-1]]
    if is_whole:
        return answers, msgspec.json.decode(ending, type=_Failure) if ending else None
    if not has_ended:
        return answers, _Failure(f"NVML gave no answer in {seconds} s")
    if os.WTERMSIG(status) in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
        return answers, _Failure("NVML crashed")
    return answers, _Failure("it was killed, as for lack of memory", _NOT_SUPPORTED)


def _answer(nvml: Any, read: Callable[[Any], Iterator[object]], writer: int) -> NoReturn:
    """Writes a line for each answer, then a NUL, then the failure if there was one."""
    try:
        # Should this process be stuck for good, it must hold no lease and nobody's output open.
        signal.set_wakeup_fd(-1)
        process_table.signal_when_parent_dies(signal.SIGKILL)
        os.dup2(writer, 3)
        for fd in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        os.closerange(4, min(os.sysconf("SC_OPEN_MAX"), 65536))
        with open(3, "wb", closefd=False) as pipe:
            try:
                nvml.nvmlInit()
                for answer in read(nvml):
                    pipe.write(msgspec.json.encode(answer) + b"\n")
                    pipe.flush()
                pipe.write(b"\0")
            except Exception as error:
                # The CUDA toolkit has a library for linking against, which finds no driver.
                is_stub = b"/stubs/libnvidia-ml" in process_table.read(os.getpid(), "maps")
                code = _LIBRARY_NOT_FOUND if is_stub else getattr(error, "value", _NOT_SUPPORTED)
                pipe.write(b"\0" + msgspec.json.encode(_Failure(_describe(error), code)))
    finally:
        os._exit(0)


def _describe(error: Any) -> str:
    return f'NVML says "{error}"'
