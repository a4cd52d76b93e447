"""Hears that the job is being cancelled or preempted, and tells its limits."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from roost.processes import ask_for_grace
from roost.slurm import srun
from roost.training.node import shield, wire
from roost.training.supervisor.limits import Limits

_ENDED_BY_SLURM = (128 + signal.SIGTERM, 128 + signal.SIGKILL)


def listen_for_notices(loop: wire.Loop, limits: Limits, needs_sentinel: bool) -> None:
    """Pass signals on to `limits`. A sentinel is an idle step, for those that only steps get."""
    sentinel: subprocess.Popen[bytes] | None = None

    def on_signal(number: int) -> None:
        if number != signal.SIGCHLD:
            limits.on_signal(number, time.monotonic())
        elif sentinel and sentinel.poll() in _ENDED_BY_SLURM:
            limits.on_signal(signal.SIGTERM, time.monotonic())

    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup
    loop.on_signals([signal.SIGINT, signal.SIGCHLD, *hangup, *shield.NOTICES], on_signal)
    ask_for_grace()
    if needs_sentinel:
        with suppress(OSError):
            sentinel = subprocess.Popen(
                srun.IDLE,
                env=srun.without_task_shape(os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                preexec_fn=shield.block_notices,
            )
