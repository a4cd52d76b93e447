"""Starts an MPI launcher's daemon so that Slurm's preemption notice does not end it."""

from __future__ import annotations

import os
import signal

# The signals by which Slurm announces a preemption or a time limit.
NOTICES = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def block_notices() -> None:
    """Block the notices. That lasts across `exec`, whatever handler the program installs."""
    signal.pthread_sigmask(signal.SIG_BLOCK, NOTICES)


def main(argv: list[str]) -> int:
    block_notices()
    os.execvp(argv[0], argv)
