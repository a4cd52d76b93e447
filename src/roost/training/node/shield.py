"""Starts an MPI launcher's daemon so that Slurm's preemption notice does not end it."""

from __future__ import annotations

import os
import signal


def block_notices() -> None:
    """A blocked signal stays blocked across `exec`, whatever handler the program installs."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2])


def main(argv: list[str]) -> int:
    block_notices()
    os.execvp(argv[0], argv)
