"""Starts an agent on each node, and carries orders to them and their reports back."""

import hmac
import os
import secrets
import selectors
import socket
import subprocess
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from roost.errors import RoostError
from roost.slurm import srun
from roost.training.container import VARIABLE, ContainedAgent
from roost.training.node import shield, wire
from roost.training.request.kinds import START
from roost.training.supervisor import console
from roost.training.supervisor import messages as m
from roost.training.supervisor.limits import Limits
from roost.training.supervisor.machines import Machines
from roost.training.supervisor.notices import Notices
from roost.training.supervisor.own_launcher import OwnLauncher

_Reply = TypeVar("_Reply", bound=m.Report)
_TICK = 0.25
_LONGEST_HELLO = 4096
_TIME_TO_START = 300
_TIME_TO_SWEEP = 30
_TIME_TO_LEAVE = 10


class NodeError(RoostError):
    """A node could not do what the job needs of it."""


class CutShortError(Exception):
    """The job was cancelled, or ran out of time, while it waited for the nodes."""


class AgentPool:
    def __init__(self, machines: Machines, python: str, limits: Limits) -> None:
        self.names = list(machines.names)
        # In /tmp, since $TMPDIR may be shared between nodes, or too long for a socket's path.
        self.stem = f"/tmp/roost-train-{secrets.token_hex(8)}"
        self.heeds_cancellation = True  # until the teardown, which a cancellation asks for anyway
        self._machines, self._python, self._limits = machines, python, limits
        self._token = secrets.token_hex(16)
        self._selector = selectors.DefaultSelector()
        self._reports: deque[tuple[int, m.Report]] = deque()
        self._agents: dict[int, socket.socket] = {}
        self._sockets: list[socket.socket] = []
        self._process: subprocess.Popen[bytes] | ContainedAgent | None = None
        self._hook_lines: defaultdict[int, console.Lines] = defaultdict(console.Lines)
        self._own_output = b""
        self._launcher: OwnLauncher | None = None
        notices = Notices(limits, machines.is_within_slurm and not machines.job)
        self._selector.register(notices.fd, selectors.EVENT_READ, notices.read)

    @property
    def is_whole(self) -> bool:
        return len(self._agents) == len(self.names)

    @property
    def present(self) -> list[int]:
        return sorted(self._agents)

    @property
    def srun_said(self) -> str:
        """With whatever the agents wrote before they could connect."""
        return self._own_output.decode(errors="replace").strip()

    def assemble(self) -> None:
        self.dismiss()
        process = self._process = self._start_agents()
        patience = time.monotonic() + _TIME_TO_START
        while not self.is_whole:
            ended = process.poll() is not None
            self.next_report()
            self._give_up_if_due(self._limits.end)
            if (ended or time.monotonic() > patience) and not self.is_whole:
                absent = [name for node, name in enumerate(self.names) if node not in self._agents]
                fault = f"{self._python} did not start on {', '.join(absent)}"
                raise NodeError(f"{fault}\n{self.srun_said}")
        if container := self._machines.container:
            self.tell(m.Inherit(container.for_agents()))

    def dismiss(self) -> None:
        self.tell(m.Dismiss())
        self.hang_up()

    def hang_up(self) -> None:
        """Agents that were not dismissed tear down by themselves, `--post` included."""
        self.kill_launcher()
        for connection in self._sockets:
            with suppress(KeyError, ValueError):
                self._selector.unregister(connection)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        if self._process:
            try:
                self._process.wait(_TIME_TO_LEAVE)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        for connection in self._sockets:
            connection.close()
        self._agents, self._sockets, self._process, self._own_output = {}, [], None, b""
        self._reports.clear()

    def tell(self, order: m.Order, nodes: Iterable[int] | None = None) -> None:
        data = m.encode(order)
        for node in self.present if nodes is None else nodes:
            with suppress(KeyError, OSError):  # Its loss is reported by `next_report`.
                self._agents[node].sendall(data)

    def start_launcher(self, order: m.StartLauncher) -> None:
        if self._machines.container or not self._machines.job:
            self.tell(order, [0])
            return
        try:
            self._launcher = OwnLauncher(order, self.stem)
        except OSError as error:
            raise NodeError(f"cannot start {order.argv[0]}: {error.strerror}") from None
        self._selector.register(self._launcher.output, selectors.EVENT_READ, lambda: None)

    def kill_launcher(self) -> None:
        if self._launcher:
            self._selector.unregister(self._launcher.output)
            self._launcher.kill()
            self._launcher = None

    def sweep(self, on_other: Callable[[m.Report], None]) -> None:
        """Kills the launcher and the ranks, on whichever nodes still answer."""
        self.kill_launcher()
        self.tell(m.Sweep())
        waiting, patience = set(self._agents), time.monotonic() + _TIME_TO_SWEEP
        while waiting and time.monotonic() < patience:
            if item := self.next_report():
                on_other(item[1])
                if isinstance(item[1], m.Swept | m.Lost):
                    waiting.discard(item[0])

    def ask(
        self,
        order: m.Order,
        reply: type[_Reply],
        nodes: Iterable[int] | None = None,
        until: float | None = None,
    ) -> list[_Reply]:
        """Each node's reply, in order."""
        asked = list(range(len(self.names)) if nodes is None else nodes)
        self.tell(order, asked)
        replies: dict[int, _Reply] = {}
        while waiting := [node for node in asked if node not in replies]:
            if not self._reports and (lost := [n for n in waiting if n not in self._agents]):
                raise NodeError(f"{self.names[lost[0]]} was lost: its agent has gone")
            if (item := self.next_report()) and isinstance(item[1], reply):
                replies[item[0]] = item[1]
            self._give_up_if_due(self._limits.term_at if until is None else until)
        return [replies[node] for node in asked]

    def next_report(self) -> tuple[int, m.Report] | None:
        """A node and its report, or None after a moment without one."""
        if not self._reports:
            for key, _ in self._selector.select(_TICK):
                key.data()
            if self._launcher:
                self._reports.extend((0, report) for report in self._launcher.reports())
        if not self._reports:
            return None
        node, report = self._reports.popleft()
        if isinstance(report, m.Signalled):
            self._limits.on_signal(report.number, time.monotonic())
        elif isinstance(report, m.Said) and report.source == "hook":
            self._show_hook(node, self._hook_lines[node].feed(report.data.encode("latin-1")))
        elif isinstance(report, m.Done):
            self._show_hook(node, self._hook_lines[node].finish())
        return node, report

    def _show_hook(self, node: int, lines: list[str]) -> None:
        prefix = f"{self.names[node]}: "
        console.say(*(line if line.startswith("::") else prefix + line for line in lines))

    def _give_up_if_due(self, until: float) -> None:
        if (self._limits.cancelled and self.heeds_cancellation) or time.monotonic() > until:
            raise CutShortError

    def _start_agents(self) -> "subprocess.Popen[bytes] | ContainedAgent":
        argv = [self._python, START, "node.agent", self.stem]
        env = {**os.environ, "ROOST_TRAIN_TOKEN": self._token}
        container = self._machines.container
        heard, output = socket.socketpair()
        self._watch(heard, lambda: self._read_own_output(heard))
        if self._machines.job:
            link = output
            host, port = self._listen()
            enter = container.enter if container else ()
            argv = [*srun.agents_step(self._machines.names), *enter, *argv, host, str(port)]
            env = srun.without_task_shape(env)
            if container:
                env[VARIABLE] = container.for_runtime()
        else:
            ours, link = socket.socketpair()
            self._admit(ours)
        with output, link:
            if container and not self._machines.job:
                return ContainedAgent(argv, link, output)
            try:
                return subprocess.Popen(
                    argv,
                    env=env,
                    stdin=link.fileno(),
                    stdout=link.fileno(),
                    stderr=output.fileno(),
                    start_new_session=True,
                    preexec_fn=shield.block_notices,
                )
            except OSError as error:
                raise NodeError(f"cannot start {argv[0]}: {error.strerror}") from None

    def _listen(self) -> tuple[str, int]:
        host = self._machines.own_address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family, backlog=4096)

        def accept() -> None:
            with suppress(OSError):
                self._admit(listener.accept()[0])

        self._watch(listener, accept)
        return host, listener.getsockname()[1]

    def _watch(self, connection: socket.socket, on_readable: Callable[[], None]) -> None:
        self._sockets.append(connection)
        self._selector.register(connection, selectors.EVENT_READ, on_readable)

    def _read_own_output(self, connection: socket.socket) -> None:
        if data := wire.read(connection.fileno()):
            self._own_output = (self._own_output + data)[-wire.BLOCK :]
        else:
            self._selector.unregister(connection)

    def _admit(self, connection: socket.socket) -> None:
        """Until a connection has shown the token, nothing that it sends counts."""
        node: int | None = None
        pending = b""

        def on_readable() -> None:
            nonlocal node, pending
            data = wire.read(connection.fileno()) or b""
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if node is None:
                    node = self._greet(line, connection)
                else:
                    self._reports.append((node, m.decode(line)))
            if not data or (node is None and len(pending) > _LONGEST_HELLO):
                self._selector.unregister(connection)
                connection.close()
                if node is not None:
                    del self._agents[node]
                    self._reports.append((node, m.Lost(node)))

        self._watch(connection, on_readable)

    def _greet(self, line: bytes, connection: socket.socket) -> int | None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            hello = msgspec.json.decode(line, type=m.Hello)
            # Without Slurm, the connection is a pair of sockets that only the agent has.
            is_ours = hmac.compare_digest(hello.token.encode(), self._token.encode())
            if (is_ours or not self._machines.job) and 0 <= hello.node < len(self.names):
                self._agents[hello.node], self.names[hello.node] = connection, hello.name
                return hello.node
        return None
