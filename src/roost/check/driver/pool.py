"""Shares work among forked processes, one for each core that this process may use.

A process has a pipe of its own and shares no lock, so its death harms no other. The standard
library's pools share both, and can hang when a process is killed or cannot be started.
"""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NoReturn, TypeVar

from roost.process_table import load_prctl, signal_when_parent_dies

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

ITEMS_WORTH_A_PROCESS = 32
_MOST_PROCESSES = 16
_SMALLEST_BATCH = 4


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def map_on_cores(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """The function's result for each item, in order. The caller must have only one thread.

    What no forked process delivers is done here, so an exception is raised as in a plain loop.
    """

    def work(batch: range) -> list[_Result]:
        return [function(items[index]) for index in batch]

    count = min(usable_cores(), _MOST_PROCESSES, len(items) // ITEMS_WORTH_A_PROCESS)
    if count < 2:
        return [function(item) for item in items]
    batches = list(_batches(len(items), count))
    done = _share(work, batches, count)
    return [result for batch in batches for result in done.get(batch) or work(batch)]


def _batches(total: int, processes: int) -> Iterator[range]:
    """Large at first, since neighbours have much in common, and then small, to end together."""
    start = 0
    while start < total:
        size = max(_SMALLEST_BATCH, (total - start) // (4 * processes))
        yield range(start, min(start + size, total))
        start += size


def _share(
    work: Callable[[range], _Result], tasks: list[range], count: int
) -> dict[range, _Result]:
    """By task, the results that up to `count` processes deliver."""
    from multiprocessing.connection import wait

    done: dict[range, _Result] = {}
    waiting = list(reversed(tasks))
    busy: dict[Connection, range] = {}
    with ExitStack() as cleanup:
        idle = _start(work, count, cleanup)
        while True:
            while idle and waiting:
                pipe, task = idle.pop(), waiting.pop()
                with suppress(OSError):
                    pipe.send(task)
                    busy[pipe] = task
            if not busy:
                return done
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                task = busy.pop(pipe)
                with suppress(EOFError, OSError):
                    done[task] = pipe.recv()
                    idle.append(pipe)


def _start(work: Callable[[range], object], count: int, cleanup: ExitStack) -> "list[Connection]":
    """Forks as many of `count` processes as the machine allows, and returns a pipe to each."""
    from multiprocessing.connection import Pipe

    load_prctl()
    pipes: list[Connection] = []
    # The children keep Ctrl-C blocked: this process takes it, and kills them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with suppress(OSError):
            for _ in range(count):
                ours, theirs = Pipe()
                cleanup.enter_context(ours)
                with theirs:
                    if not (pid := os.fork()):
                        _serve(work, theirs, [*pipes, ours])
                cleanup.callback(_end, pid)
                pipes.append(ours)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pipes


def _serve(
    work: Callable[[range], object], pipe: "Connection", inherited: "list[Connection]"
) -> NoReturn:
    """A child's life: does the tasks that come down the pipe, until that closes or one fails."""
    try:
        signal_when_parent_dies(signal.SIGKILL)
        for other in inherited:
            other.close()
        while True:
            pipe.send(work(pipe.recv()))
    finally:
        os._exit(0)


def _end(pid: int) -> None:
    with suppress(OSError):  # With SIGCHLD ignored, the kernel has reaped it.
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
