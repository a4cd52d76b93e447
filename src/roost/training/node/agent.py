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
from functools import partial
from pathlib import Path

from ... import process_table, rocm
from ...store.files import refresh_tree
from . import START, children, shield, survey, wire
from .ranks import Ranks
from .remote_shell import Calls

_CONNECT_TIMEOUT = 20
_LAST_HOOKS_TIMEOUT = 300


def main(argv: list[str]) -> int:
    """Serve one node. Takes the folders' stem and, under srun, the supervisor's host and port."""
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
        if rocm.has_driver():  # srun has set the GPUs' variables anew.
            os.environ.update(rocm.renumbered(os.environ))
    folder = f"{argv[0]}-{node}"
    if os.path.isdir(folder):  # An earlier agent of this job was killed.
        children.kill_marked(folder)
        shutil.rmtree(folder)
    os.mkdir(folder, 0o700)
    Path(folder, f"node-{name}").touch()  # for `shim.py`
    try:
        agent = Agent(node, folder, reports)
        wire.send(reports, "Hello", node=node, name=name, token=token)
        agent.serve(orders)
    finally:
        process_table.kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)
    return 0


def _mark_checkpoints(folder: str) -> None:
    """Link to the folder from RUNNER_TEMP, so that pruning spares a workspace that holds it.

    The link is relative, since a container has other paths than its host.
    """
    with suppress(KeyError, OSError):
        temp = os.path.realpath(os.environ["RUNNER_TEMP"])
        link = os.path.join(temp, f".roost-checkpoints-{os.urandom(4).hex()}")
        os.symlink(os.path.relpath(os.path.realpath(folder), temp), link)


class Agent:
    """Runs the hooks, the launcher and the ranks of one node."""

    def __init__(self, node: int, folder: str, reports: int) -> None:
        self._folder, self._report = folder, partial(wire.send, reports)
        self._loop = wire.Loop()
        self._ranks = Ranks(self._loop, folder, node, self._report)
        self._calls = Calls(self._loop, folder, self._report)
        self._children: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}
        self._listener: socket.socket | None = None
        self._last_hooks: list[str] = []
        self._serving = True
        process_table.adopt_orphans()
        self._loop.on_signals([signal.SIGCHLD, signal.SIGINT, *shield.NOTICES], self._on_signal)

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

    def _on_signal(self, number: int) -> None:
        if number in shield.NOTICES:
            if number == signal.SIGTERM:
                self._ranks.note_warning()
            self._report("Signalled", number=number)
        for pid, code in children.reap():
            if child := self._children.pop(pid, None):
                child[0].returncode = code
                child[1](code)

    def _obey(self, order: wire.Message) -> None:
        """Call the order's method, with its fields as arguments."""
        actions: dict[str, Callable[..., None]] = {
            "SetVariables": self._ranks.set_variables,
            "Inherit": lambda env: os.environ.update(env),
            "FinishCopy": self._finish_copy,
            "UseCheckpoints": self._use_checkpoints,
            "RefreshCheckpoints": lambda folder: refresh_tree(Path(folder)),
            "Survey": self._survey,
            "FindMpirun": lambda named: self._report("Mpirun", **survey.find_mpirun(named)),
            "Listen": self._listen,
            "Reach": self._reach,
            "RunHook": self._run_hook,
            "Expect": self._expect,
            "StartShims": self._start_shims,
            "StartLauncher": self._start_launcher,
            "StartDaemon": self._start_daemon,
            "AnswerCall": self._calls.answer,
            "Warn": self._ranks.warn,
            "Terminate": self._ranks.terminate,
            "DumpStacks": self._ranks.dump_stacks,
            "ReportStacks": self._ranks.report_stacks,
            "ReportCheckpoints": self._ranks.report_checkpoints,
            "KillRanks": self._kill_ranks,
            "Dismiss": self._dismiss,
        }
        actions[order.pop("type")](**order)

    def _finish_copy(self, listings: dict[str, list[str]], own: list[str]) -> None:
        from . import changes

        changes.remove_deleted(listings, own)
        fault = os.environ.pop("ROOST_TRAIN_COPY_FAULT", "")
        if not fault and (missing := changes.first_missing(listings)):
            fault = f"{missing} is missing; copy a folder of the image instead of renaming it"
        self._report("Done", fault=fault)

    def _survey(self, file: str, last_hooks: list[str]) -> None:
        self._last_hooks = last_hooks
        self._report("Node", **survey.describe(file))

    def _use_checkpoints(self, folder: str) -> None:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            self._report("Done", fault=error.strerror)
        else:
            _mark_checkpoints(folder)
            self._ranks.set_variables({"ROOST_CHECKPOINT_DIR": os.path.abspath(folder)})
            self._report("Done")

    def _listen(self) -> None:
        self._release_port()
        both = socket.has_dualstack_ipv6()
        self._listener = socket.create_server(
            ("", 0),
            family=socket.AF_INET6 if both else socket.AF_INET,
            dualstack_ipv6=both,
            backlog=4096,
        )
        self._report("Listening", port=self._listener.getsockname()[1])

    def _release_port(self) -> None:
        if self._listener:
            self._listener.close()

    def _reach(self, host: str, port: int) -> None:
        try:
            socket.create_connection((host, port), _CONNECT_TIMEOUT).close()
        except OSError as error:
            self._report("Done", fault=str(error))
        else:
            self._report("Done")

    def _expect(self, **launch: object) -> None:
        self._release_port()  # Rank 0 takes its port.
        self._ranks.expect(launch)
        self._report("Done")

    def _run_hook(self, command: str, env: dict[str, str]) -> None:
        def on_exit(code: int) -> None:
            self._report("Done", fault=f"exit code {code}" if code else "")

        self._spawn(["/bin/sh", "-c", command], env, "hook", on_exit)

    def _start_shims(self, ranks: list[int], arguments: list[str]) -> None:
        def on_exit(code: int) -> None:
            if code:
                self._report("LauncherExited", code=code)

        for local_rank, rank in enumerate(ranks):
            argv = [sys.executable, START, "node.shim", *arguments]
            env = {"ROOST_TRAIN_RANK": str(rank), "ROOST_TRAIN_LOCAL_RANK": str(local_rank)}
            self._spawn(argv, env, "launcher", on_exit)

    def _start_launcher(self, argv: list[str], env: dict[str, str]) -> None:
        self._spawn(argv, env, "launcher", lambda code: self._report("LauncherExited", code=code))

    def _start_daemon(self, host: str, command: str) -> None:
        def on_exit(code: int) -> None:
            self._report("DaemonExited", host=host, code=code if code >= 0 else 128 - code)

        # The shell too must outlast a preemption's notice.
        self._spawn(
            ["/bin/sh", "-c", f"trap '' TERM USR1 USR2; {command}"], {}, "launcher", on_exit
        )

    def _spawn(
        self, argv: list[str], env: dict[str, str], source: str, on_exit: Callable[[int], None]
    ) -> None:
        def on_output(data: bytes) -> None:
            self._report("Said", source=source, data=wire.as_text(data))

        def finish(code: int) -> None:
            drain()
            on_exit(code)

        marker = {children.MARKER: self._folder} if source == "launcher" else {}
        reading, writing = os.pipe()
        drain = self._loop.follow(reading, on_output)
        try:
            child = subprocess.Popen(
                argv,
                env={**os.environ, **env, **marker},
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

    def _kill_ranks(self) -> None:
        for pid in self._children:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        self._children.clear()
        self._ranks.kill()
        self._report("RanksKilled")

    def _dismiss(self) -> None:
        self._last_hooks = []
        self._stop_serving()
