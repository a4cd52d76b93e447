"""Keeps a DataLoader's workers alive through the SIGTERM that announces a preemption.

Slurm sends it to every process. PyTorch fails a rank whose worker dies, before it could save.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from typing import Any

from . import imports


def outlast_preemption() -> None:
    if sys.platform == "linux":
        imports.when_imported("torch.utils.data._utils.signal_handling", _wrap_handlers)


def _wrap_handlers(module: Any) -> None:
    """Wrap the function that each worker calls first, to install PyTorch's own handlers."""
    install = module._set_worker_signal_handlers

    def install_and_filter() -> None:
        install()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_exit_when_the_rank_says, daemon=True).start()

    module._set_worker_signal_handlers = install_and_filter


def _exit_when_the_rank_says() -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(0)  # as PyTorch's handler does
