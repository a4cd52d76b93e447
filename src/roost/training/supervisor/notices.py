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

_HEARD = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD)
_ENDED_BY_SLURM = (128 + signal.SIGTERM, 128 + signal.SIGKILL)


class Notices:
    def __init__(self, limits: Limits, needs_sentinel: bool) -> None:
        """Slurm may announce a preemption only to a job's steps. A sentinel is an idle one."""
        self._limits = limits
        self.fd, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in _HEARD:
            signal.signal(number, lambda *_: None)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signal.signal(signal.SIGHUP, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        ask_for_grace()
        self._sentinel: subprocess.Popen[bytes] | None = None
        if needs_sentinel:
            with suppress(OSError):
                self._sentinel = subprocess.Popen(
                    srun.IDLE,
                    env=srun.without_task_shape(os.environ),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    preexec_fn=shield.block_notices,
                )

    def read(self) -> None:
        """Call when `fd` is readable."""
        for number in os.read(self.fd, wire.BLOCK):
            if number != signal.SIGCHLD:
                self._limits.on_signal(number, time.monotonic())
            elif self._sentinel and self._sentinel.poll() in _ENDED_BY_SLURM:
                self._limits.on_signal(signal.SIGTERM, time.monotonic())
