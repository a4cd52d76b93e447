"""The processes that a training job started on this node."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from ... import process_table

# Marks the ranks, their launcher and whatever they start. Its value is the node's folder.
MARKER = "ROOST_TRAIN_NODE"


def reap() -> Iterator[tuple[int, int]]:
    """The PID and exit code of each child that has ended. A signal gives a negative code."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def kill_marked(folder: str) -> None:
    """Kill the marked processes and all below them.

    Any node's mark counts, since a launcher's daemons carry that of the first.
    """
    mark = os.fsencode(f"{MARKER}={folder.rpartition('-')[0]}-")

    def is_marked(pid: int) -> bool:
        return any(entry.startswith(mark) for entry in process_table.environment(pid))

    process_table.kill_matching(is_marked, with_descendants=True)
