"""Asks NVIDIA's NVML library in a child process.

A call can hang on a broken GPU, beyond the reach of any signal. A child can be left behind.
"""

import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

import msgspec
from msgspec import Struct

from roost import process_table

# NVML's return codes.
NOT_SUPPORTED, DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND = 3, 9, 12
CANNOT_SAY = (NOT_SUPPORTED, 4, 13, 20)  # also no permission, no such function, and no memory
GPU_IS_GONE = (15, 16)  # lost, reset required

Reader: TypeAlias = Callable[[Any], Iterator[object]]  # takes the module pynvml, and yields answers


class Failure(Struct, frozen=True):
    """Why NVML gave no answer."""

    reason: str
    code: int | None = None  # NVML's

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """Errors that are not NVML's, as for a function that pynvml lacks, say nothing of a GPU."""
        import pynvml

        if not isinstance(error, getattr(pynvml, "NVMLError", ())):
            return cls(str(error), NOT_SUPPORTED)
        return cls(f'NVML says "{error}"', getattr(error, "value", None))


def ask(read: Reader, seconds: int) -> tuple[list[Any], Failure | None]:
    """What `read` yields, as plain data, and why it stopped early if it did.

    Each answer may take `seconds`.
    """
    try:
        import pynvml
    except (ImportError, OSError) as error:
        return [], Failure(str(error), LIBRARY_NOT_FOUND)

    reader, writer = os.pipe()
    try:
        if not (child := os.fork()):
            _answer(pynvml, read, writer)
    except OSError as error:
        os.close(reader)
        return [], Failure(str(error), NOT_SUPPORTED)
    finally:
        os.close(writer)
    data, status = _collect(child, reader, seconds)
    lines, is_whole, ending = data.partition(b"\0")
    answers = [msgspec.json.decode(line) for line in lines.split(b"\n")[:-1]]
    if is_whole:
        return answers, msgspec.json.decode(ending, type=Failure) if ending else None
    if status is None:
        return answers, Failure(f"NVML gave no answer in {seconds} s")
    if os.WTERMSIG(status) in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
        return answers, Failure("NVML crashed")
    return answers, Failure("it was killed, as for lack of memory", NOT_SUPPORTED)


def _collect(child: int, reader: int, seconds: int) -> tuple[bytes, int | None]:
    """All that the child writes, and its wait status, which is None if it fell silent."""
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
    return data, status if has_ended else None


def _answer(pynvml: Any, read: Reader, writer: int) -> NoReturn:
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
                pynvml.nvmlInit()
                for answer in read(pynvml):
                    pipe.write(msgspec.json.encode(answer) + b"\n")
                    pipe.flush()
                pipe.write(b"\0")
            except Exception as error:
                failure = Failure.of(error)
                # The CUDA toolkit has a library for linking against, which finds no driver.
                if b"/stubs/libnvidia-ml" in process_table.read(os.getpid(), "maps"):
                    failure = Failure(failure.reason, LIBRARY_NOT_FOUND)
                pipe.write(b"\0" + msgspec.json.encode(failure))
    finally:
        os._exit(0)
