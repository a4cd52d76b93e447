"""The agent's side of the shims on its node."""

from __future__ import annotations

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ... import process_table, rocm
from . import children, wire

# mpirun copies the first node's environment to every rank. These belong to each node.
_OWN = (*rocm.SECOND_PICKS, "ROCR_VISIBLE_DEVICES", "SLURMD_NODENAME", "SLURM_NODEID")
# Ignored by default, so it is harmless to a rank that never loaded `rank/startup`.
_DUMP_STACK = signal.SIGURG
_LONGEST_SEARCH = 2.0


def _may_have_new_file(folder: str, since: float) -> bool:
    """Whether a file was written there since then. Hidden drafts do not count."""
    give_up = time.monotonic() + _LONGEST_SEARCH
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".draft-")]
        for name in files:
            with suppress(OSError):
                if os.lstat(os.path.join(parent, name)).st_ctime >= since:
                    return True
            if time.monotonic() > give_up:
                return True
    return False


class Ranks:
    """Tells the shims what to start, signals their ranks, and reports what those do."""

    def __init__(
        self, loop: wire.Loop, folder: str, node: int, report: Callable[..., None]
    ) -> None:
        self._loop, self._folder, self._node, self._report = loop, Path(folder), node, report
        self._launch: wire.Message | None = None
        self._pids: dict[int, int] = {}
        self._drains: list[Callable[[], None]] = []
        self._warned = False
        self._began = time.time()
        self._own = {name: os.environ[name] for name in _OWN if name in os.environ}
        loop.listen(os.path.join(folder, "agent"), self._accept)

    def set_variables(self, env: dict[str, str]) -> None:
        """Set variables for the ranks and the hooks."""
        os.environ.update(env)
        self._own.update(env)

    def expect(self, launch: wire.Message) -> None:
        self._launch, self._warned = launch, False
        markers = [self._folder / "ending", self._folder / "finished"]
        for path in [*markers, *self._folder.glob("stack-*")]:
            path.unlink(missing_ok=True)

    def note_warning(self) -> None:
        """Leave a marker file, for `rank/startup` and for ranks that install a handler late."""
        (self._folder / "warned").touch()

    def warn(self) -> None:
        self.note_warning()
        self._warned = True
        for rank in self._pids:
            self._warn(rank)

    def terminate(self) -> None:
        (self._folder / "ending").touch()
        self._launch = None
        for pid in self._pids.values():
            process_table.send_signal(pid, signal.SIGTERM)

    def dump_stacks(self) -> None:
        for pid in self._pids.values():
            process_table.send_signal(pid, _DUMP_STACK)

    def report_stacks(self) -> None:
        for rank in self._pids:
            with suppress(OSError):
                text = (self._folder / f"stack-{rank}").read_text(errors="replace")
                self._report("Stack", rank=rank, text=text)

    def report_checkpoints(self) -> None:
        """Each node looks for itself, since it may not see the others' files for a minute."""
        folder = os.environ["ROOST_CHECKPOINT_DIR"]
        self._report("Checkpoints", are_new=_may_have_new_file(folder, self._began))

    def kill(self) -> None:
        self._launch = None
        for pid in self._pids.values():
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        children.kill_marked(str(self._folder))
        for drain in self._drains:
            drain()
        self._drains = []

    def _warn(self, rank: int) -> None:
        if self._launch:
            pid, number = self._pids[rank], self._launch["warn_signal"]
            handled = process_table.catches(pid, number)
            process_table.send_signal(pid, number)  # not its group: data loaders would die of it
            self._report("Warned", rank=rank, handled=handled)

    def _accept(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            hello, pipes, _, _ = socket.recv_fds(connection, 32, 2)
            if self._launch and len(pipes) == 2:
                self._attach(int(hello), connection.detach(), pipes, self._launch)
            else:
                for pipe in pipes:
                    os.close(pipe)

    def _attach(self, rank: int, shim: int, pipes: list[int], launch: wire.Message) -> None:
        ended = False

        def on_output(data: bytes) -> None:
            self._report("Output", rank=rank, data=wire.as_text(data))

        def on_notice(notice: wire.Message) -> None:
            drain_output()
            self._report(notice.pop("type"), rank=rank, **notice)

        def on_shim(message: wire.Message) -> None:
            if message["type"] == "Exited":
                end(message["code"])
                return
            self._pids[rank] = message["pid"]
            self._report("Started", rank=rank, node=self._node)
            if self._warned:
                self._warn(rank)

        def end(code: int | None = None) -> None:
            nonlocal ended
            if not ended:
                ended = True
                self._pids.pop(rank, None)
                drain_output()
                drain_notices()
                self._report("Exited", rank=rank, code=code)

        drain_output = self._loop.follow(pipes[0], on_output)
        drain_notices = self._loop.follow(pipes[1], wire.by_message(on_notice))
        self._drains += [drain_output, self._loop.follow(shim, wire.by_message(on_shim), end)]
        wire.send(
            shim,
            "Start",
            argv=[sys.executable, *launch["arguments"]],
            env={**self._own, **launch["env"]},
            defaults=launch["defaults"],
            folder=os.getcwd(),
            warn_signal=launch["warn_signal"],
        )
