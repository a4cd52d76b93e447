"""Runs the MPI launcher beside the supervisor, as a batch script would.

Under an agent it would be inside a Slurm step. The SIGTERM that announces a preemption could then
reach the srun that it uses, which answers by killing every rank.
"""

import os
import signal
import socket
import subprocess
from contextlib import suppress

from roost import process_table
from roost.training.node import children, shield, wire
from roost.training.supervisor import messages as m


class OwnLauncher:
    """The launcher as a child of the supervisor, which reports as an agent would."""

    def __init__(self, order: m.StartLauncher, stem: str) -> None:
        self.output, theirs = socket.socketpair()
        self.output.setblocking(False)
        self._theirs = theirs  # While this is open, `output` is readable only when it has data.
        env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
        self._process = subprocess.Popen(
            order.argv,
            env={**env, **order.env, children.MARKER: f"{stem}-launcher"},
            stdin=subprocess.PIPE,
            stdout=theirs.fileno(),
            stderr=theirs.fileno(),
            start_new_session=True,
            preexec_fn=_prepare,
        )

    def reports(self) -> list[m.Report]:
        """What has happened since the last call."""
        was_running = self._process.returncode is None
        code = self._process.poll()
        reports: list[m.Report] = []
        while data := wire.read(self.output.fileno()):
            reports.append(m.Said("launcher", wire.as_text(data)))
        if was_running and code is not None:
            reports.append(m.LauncherExited(code))
        return reports

    def kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self.output.close()
        self._theirs.close()


def _prepare() -> None:
    shield.block_notices()
    process_table.signal_when_parent_dies(signal.SIGKILL)
