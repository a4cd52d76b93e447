"""Lets the ranks of a training job agree on the step to stop at.

A warning signal reaches each rank at a slightly different moment. If each stopped when it heard,
one would wait for ever in an all-reduce that another has left.

    stop = roost_stop.Stop()
    for step in range(first_step, steps):
        if stop.agreed(step):
            save_checkpoint(step)
            break
        train(step)

`roost train` puts this module on the ranks' path. It needs only Python 3.9, so you may also copy
it into your project (MIT licence).
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

_SIZE = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


class Stop:
    """Hears the warning signal. Make one on every rank, in the main thread.

    `every`: ask the other ranks only at each such step, if a small all-reduce a step is too dear.
    `any_rank`: your own collective "or". By default it is that of torch.distributed, Horovod or
    mpi4py, whichever the program has initialised.
    """

    def __init__(self, every: int = 1, any_rank: Callable[[bool], bool] | None = None) -> None:
        if every < 1:
            raise ValueError("every must be at least 1")
        self._every, self._any_rank = every, any_rank or _any_rank
        self._agreed = self._warned = False
        # Roost reads this at exit: a program that was never told to stop has finished.
        self.roost_unheeded = True
        signal.signal(signal.Signals[os.environ.get("ROOST_WARN_SIGNAL", "SIGUSR2")], self._hear)
        # The warning may have come while the program was still importing.
        node = os.environ.get("ROOST_TRAIN_NODE")
        if node and os.path.exists(os.path.join(node, "warned")):
            self._warned = True

    def _hear(self, *_: object) -> None:
        self._warned = True

    @property
    def warned(self) -> bool:
        """Whether this rank has had the warning. The others may not have yet."""
        return self._tell(self._warned)

    def agreed(self, step: int) -> bool:
        """Whether to stop. Call it at the same steps on every rank: all get the same answer."""
        if not self._agreed and step % self._every == 0:
            self._agreed = bool(self._any_rank(self._warned))
        return self._tell(self._agreed)

    def _tell(self, to_stop: bool) -> bool:
        self.roost_unheeded &= not to_stop
        return to_stop


def finished() -> None:
    """Says that no training is left to do, so that a job which was warned is not requeued.

    Only a program with a signal handler of its own needs this. One rank's word is enough.
    """
    if node := os.environ.get("ROOST_TRAIN_NODE"):
        with open(os.path.join(node, "finished"), "w"):
            pass


def _device(torch: Any) -> str:
    """A device that the process group can reduce on. Backends read like "cpu:gloo,cuda:nccl"."""
    backends = getattr(torch.distributed, "get_backend_config", torch.distributed.get_backend)()
    if "nccl" not in backends or "cpu:" in backends:
        return "cpu"
    # A program may name its GPU everywhere, and never make it the current one.
    own = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
    return f"cuda:{torch.cuda.current_device() or own}"


def _any_rank(warned: bool) -> bool:
    loaded: dict[str, Any] = sys.modules
    distributed = loaded.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        device = _device(loaded["torch"])
        votes = loaded["torch"].tensor([int(warned)], device=device)
        distributed.all_reduce(votes)
        return bool(votes.item())
    for framework, make_tensor in (("torch", "tensor"), ("tensorflow", "constant")):
        horovod = loaded.get(f"horovod.{framework}")
        if horovod and horovod.is_initialized():
            vote = getattr(loaded[framework], make_tensor)([float(warned)])
            return bool(horovod.allreduce(vote, name="roost_stop", op=horovod.Sum)[0])
    mpi = loaded.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized():
        return bool(mpi.COMM_WORLD.allreduce(int(warned)))
    if any(int(os.environ.get(name, "1")) > 1 for name in _SIZE):
        raise RuntimeError("initialise torch.distributed, Horovod or MPI first, or give any_rank")
    return warned
