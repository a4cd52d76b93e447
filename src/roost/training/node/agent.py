"""Carries out the supervisor's orders on one node, and tears down by itself if they stop coming."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from ... import process_table
from . import START, children, shield, survey, wire
from .ranks import Ranks
from .remote_shell import Calls

_NOTICES = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_CONNECT_TIMEOUT = 20
_LAST_HOOKS_TIMEOUT = 300


def main(argv: list[str]) -> int:
    """Takes the stem of the nodes' folders; then, under srun, the supervisor's host and port."""
    token = os.environ.pop("ROOST_TRAIN_TOKEN", "")
    if len(argv) == 1:
        node, name = 0, os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        orders, reports = os.dup(0), os.dup(1)
    else:
        node, name = int(os.environ["SLURM_PROCID"]), os.environ["SLURMD_NODENAME"]
        try:
            orders = socket.create_connection((argv[1], int(argv[2])), _CONNECT_TIMEOUT).detach()
        except OSError as error:
            sys.exit(f"{name} cannot reach roost train at {argv[1]}, port {argv[2]}: {error}")
        reports = os.dup(orders)
    folder = f"{argv[0]}-{node}"
    if os.path.isdir(folder):  # An earlier agent of this job was killed.
        children.kill_marked(folder)
        shutil.rmtree(folder)
    os.mkdir(folder, 0o700)
    try:
        agent = Agent(node, folder, reports)
        wire.send(reports, "Hello", node=node, name=name, token=token)
        agent.serve(orders)
    finally:
        process_table.kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)
    return 0


class Agent:
    def __init__(self, node: int, folder: str, reports: int) -> None:
        self._node, self._folder, self._reports = node, folder, reports
        self._loop = wire.Loop()
        self._ranks = Ranks(self._loop, folder, node, self._report)
        self._calls = Calls(self._loop, folder, self._report)
        self._children: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}
        self._beacon: socket.socket | None = None
        self._last_hooks: list[str] = []
        self._serving = True
        process_table.adopt_orphans()
        self._loop.on_signals([signal.SIGCHLD, signal.SIGINT, *_NOTICES], self._on_signal)

    def serve(self, orders: int) -> None:
        self._loop.follow(orders, wire.by_message(self._obey), self._stop_serving)
        while self._serving:
            self._loop.step()
        self._ranks.kill()
        env = {**os.environ, "ROOST_TRAIN_STATUS": "cancelled"}
        quiet = subprocess.DEVNULL
        for hook in self._last_hooks:
            with suppress(subprocess.TimeoutExpired):
                subprocess.call(
                    hook,
                    shell=True,
                    env=env,
                    stdin=quiet,
                    stdout=quiet,
                    stderr=quiet,
                    timeout=_LAST_HOOKS_TIMEOUT,
                )

    def _stop_serving(self) -> None:
        self._serving = False

    def _report(self, kind: str, **fields: object) -> None:
        wire.send(self._reports, kind, **fields)

    def _on_signal(self, number: int) -> None:
        if number in _NOTICES:
            if number == signal.SIGTERM:
                self._ranks.note_warning()
            self._report("Signalled", number=number)
        for pid, code in children.reap():
            if child := self._children.pop(pid, None):
                child[0].returncode = code
                child[1](code)

    def _obey(self, order: wire.Message) -> None:
        actions: dict[str, Callable[[], None]] = {
            "SetVariables": lambda: self._ranks.set_variables(order["env"]),
            "Inherit": lambda: os.environ.update(order["env"]),
            "UseCheckpoints": lambda: self._use_checkpoints(order["folder"]),
            "Survey": lambda: self._survey(order),
            "FindMpirun": lambda: self._report("Mpirun", **survey.find_mpirun(order["named"])),
            "Listen": self._listen,
            "Reach": lambda: self._reach(order["host"], order["port"]),
            "RunHook": lambda: self._run_hook(order["command"], order["env"]),
            "Expect": lambda: self._expect(order),
            "StartShims": lambda: self._start_shims(order["ranks"], order["arguments"]),
            "StartLauncher": lambda: self._start_launcher(order),
            "StartDaemon": lambda: self._start_daemon(order["host"], order["command"]),
            "AnswerCall": lambda: self._calls.answer(order["host"], order["code"]),
            "Warn": self._ranks.warn,
            "Terminate": self._ranks.terminate,
            "DumpStacks": self._ranks.dump_stacks,
            "ReportStacks": self._ranks.report_stacks,
            "Sweep": self._sweep,
            "Dismiss": self._dismiss,
        }
        actions[order["type"]]()

    def _survey(self, order: wire.Message) -> None:
        self._last_hooks = order["last_hooks"]
        self._report("Node", **survey.describe(order["file"]))

    def _use_checkpoints(self, folder: str) -> None:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            self._report("Done", fault=error.strerror)
        else:
            self._ranks.set_variables({"ROOST_CHECKPOINT_DIR": os.path.abspath(folder)})
            self._report("Done")

    def _listen(self) -> None:
        self._close_beacon()
        both = socket.has_dualstack_ipv6()
        self._beacon = socket.create_server(
            ("", 0),
            family=socket.AF_INET6 if both else socket.AF_INET,
            dualstack_ipv6=both,
            backlog=4096,
        )
        self._report("Listening", port=self._beacon.getsockname()[1])

    def _close_beacon(self) -> None:
        if self._beacon:
            self._beacon.close()

    def _reach(self, host: str, port: int) -> None:
        try:
            socket.create_connection((host, port), _CONNECT_TIMEOUT).close()
        except OSError as error:
            self._report("Done", fault=str(error))
        else:
            self._report("Done")

    def _expect(self, order: wire.Message) -> None:
        self._close_beacon()  # Rank 0 takes its port.
        self._ranks.expect(order)
        self._report("Done")

    def _run_hook(self, command: str, env: dict[str, str]) -> None:
        def on_exit(code: int) -> None:
            self._report("Done", fault=f"exit code {code}" if code else "")

        self._spawn(["/bin/sh", "-c", command], {**os.environ, **env}, "hook", on_exit)

    def _start_shims(self, ranks: list[int], arguments: list[str]) -> None:
        def on_exit(code: int) -> None:
            if code:
                self._report("LauncherExited", code=code)

        for rank in ranks:
            env = {**os.environ, "ROOST_TRAIN_RANK": str(rank), children.MARKER: self._folder}
            argv = [sys.executable, START, "node.shim", *arguments]
            self._spawn(argv, env, "launcher", on_exit)

    def _start_launcher(self, order: wire.Message) -> None:
        def on_exit(code: int) -> None:
            self._report("LauncherExited", code=code)

        env = {**os.environ, **order["env"], children.MARKER: self._folder}
        self._spawn(order["argv"], env, "launcher", on_exit)

    def _start_daemon(self, host: str, command: str) -> None:
        def on_exit(code: int) -> None:
            self._report("DaemonExited", host=host, code=code if code >= 0 else 128 - code)

        env = {**os.environ, children.MARKER: self._folder}
        # The shell too must outlast a preemption's notice.
        self._spawn(
            ["/bin/sh", "-c", f"trap '' TERM USR1 USR2; {command}"], env, "launcher", on_exit
        )

    def _spawn(
        self, argv: list[str], env: dict[str, str], source: str, on_exit: Callable[[int], None]
    ) -> None:
        def on_output(data: bytes) -> None:
            self._report("Said", source=source, data=wire.as_text(data))

        def finish(code: int) -> None:
            drain()
            on_exit(code)

        reading, writing = os.pipe()
        drain = self._loop.follow(reading, on_output)
        try:
            child = subprocess.Popen(
                argv,
                env=env,
                # MPICH's mpirun dies of SIGPIPE if its input ends after a quick job has.
                stdin=subprocess.PIPE if source == "launcher" else subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                start_new_session=True,
                preexec_fn=shield.block_notices if source == "launcher" else None,
            )
        except OSError as error:
            on_output(f"cannot start {argv[0]}: {error.strerror}\n".encode())
            on_exit(127)
        else:
            self._children[child.pid] = child, finish
        finally:
            os.close(writing)

    def _sweep(self) -> None:
        for pid in self._children:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        self._children.clear()
        self._ranks.kill()
        self._report("Swept")

    def _dismiss(self) -> None:
        self._last_hooks = []
        self._stop_serving()
