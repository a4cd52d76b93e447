"""Tells the failure that ended a job from those that it caused."""

import math
import re
import signal
from collections.abc import Sequence

from msgspec import Struct

from roost.training.supervisor.messages import Leaving

# A killed process is reported only once it is gone, and its peers may have complained by then.
_RANK_HEAD_START = 0.5
_LAUNCHER_HEAD_START = 1.0
_ABOUT_A_PEER = re.compile(
    r"Connection (closed|reset) by peer|Horovod has been shut down|HorovodInternalError"
    r"|remote process exited|ncclRemoteError|DistNetworkError|Broken pipe"
)
_MPI_ABORT = re.compile(r"called MPI_Abort.* - process (\d+)|MPI_ABORT was invoked on rank (\d+)")


class Fault(Struct, frozen=True):
    time: float
    what: str
    rank: int | None = None
    node: int | None = None
    traceback: str = ""
    is_secondary: bool = False  # It is what any failure elsewhere would cause.


def rank_fault(
    rank: int, time: float, leaving: Leaving | None, exited: bool = False, code: int | None = None
) -> Fault:
    if leaving and leaving.reason:
        what = f"raised {_exception_line(leaving.reason)}"
        is_secondary = bool(_ABOUT_A_PEER.search(leaving.reason))
        return Fault(time, what, rank, traceback=leaving.reason, is_secondary=is_secondary)
    if not exited or (leaving and leaving.failed and (code or 0) <= 0):
        return Fault(time, "called sys.exit() with an error", rank)
    # Communication libraries abort when a peer has gone.
    early = 0 if leaving or code == -signal.SIGABRT else _RANK_HEAD_START
    if code is None:
        return Fault(time - early, "was killed together with its shim", rank)
    hint = " (often by the kernel, when memory runs out)" if code == -signal.SIGKILL else ""
    return Fault(time - early, _exit(code) + hint, rank)


def launcher_fault(code: int, time: float) -> Fault:
    if code < 0:
        return Fault(time - _LAUNCHER_HEAD_START, _exit(code))
    return Fault(
        time, _exit(code) if code else "ended before every rank had run", is_secondary=True
    )


def lost_node(node: int, time: float) -> Fault:
    return Fault(time - _LAUNCHER_HEAD_START, "was lost: its agent has gone", node=node)


def mpi_aborts(said: str) -> list[Fault]:
    """The ranks that called MPI_Abort. The launcher ends at once, so only its message tells."""
    ranks = dict.fromkeys(int(mpich or open_mpi) for mpich, open_mpi in _MPI_ABORT.findall(said))
    return [Fault(math.inf, "called MPI_Abort", rank) for rank in ranks]


def in_order_of_blame(faults: Sequence[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: (fault.is_secondary, fault.time))


def _exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {known.value: known.name for known in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


def _exception_line(traceback: str) -> str:
    """The first line of the last exception's message."""
    lines = traceback.rpartition("Traceback (most recent call last):\n")[2].splitlines()
    return next((line for line in lines if line[:1].strip()), "an exception")[:200]
