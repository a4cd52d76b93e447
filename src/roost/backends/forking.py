"""Forks the coordinator, which is warm and has one thread. A new interpreter costs 100 ms."""

import gc
import os
import signal
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError


def close_other_fds(keep_fds: Sequence[int]) -> None:
    """Close all but these and the standard streams. A child must not hold its parent's leases."""
    low = 3
    for fd in (*sorted(keep_fds), os.sysconf("SC_OPEN_MAX")):
        os.closerange(low, fd)
        low = fd + 1


def fork_detached(
    work: Callable[[], None],
    output: Path,
    keep_fds: Sequence[int] = (),
    blocked: Collection[int] = (),
) -> int:
    """Runs `work` in its own session, with only `keep_fds` open and `blocked` held back."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    if pid := os.fork():
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
        return pid
    code = 1
    try:
        gc.freeze()  # A collection would copy every page that the parent shares.
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(null, fd)
        close_other_fds(keep_fds)
        work()
        code = 0
    except Exception as error:
        import traceback

        with suppress(OSError), open(output, "a") as file:
            expected = isinstance(error, OSError | RoostError)
            file.write(f"{error}\n" if expected else f"a bug in Roost:\n{traceback.format_exc()}")
    finally:
        os._exit(code)
