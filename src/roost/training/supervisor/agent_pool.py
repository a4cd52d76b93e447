"""Starts an agent on each node, and carries orders to them and their reports back."""

import hmac
import os
import secrets
import socket
import subprocess
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from roost.errors import RoostError
from roost.slurm import srun
from roost.training.container import VARIABLE, ContainedAgent
from roost.training.node import START, shield, wire
from roost.training.supervisor import console
from roost.training.supervisor import messages as m
from roost.training.supervisor.container_copy import ContainerCopy
from roost.training.supervisor.limits import Limits
from roost.training.supervisor.machines import Machines
from roost.training.supervisor.notices import listen_for_notices
from roost.training.supervisor.own_launcher import OwnLauncher

_Reply = TypeVar("_Reply", bound=m.Report)
_TICK = 0.25
_LONGEST_HELLO = 4096
_TIME_TO_START = 300
_TIME_TO_UNPACK = 1800  # an image of tens of gigabytes, on every node at once
_TIME_TO_KILL = 30
_TIME_TO_LEAVE = 10


class NodeError(RoostError):
    """A node could not do what the job needs of it."""

    def __init__(self, message: str, unfit: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.unfit = unfit  # what is wrong with each node that may be to blame, by its name


class CutShortError(Exception):
    """The job was cancelled, or ran out of time, while it waited for the nodes."""


class AgentPool:
    """The supervisor's connections to its agents, one for each node."""

    def __init__(self, machines: Machines, python: str, limits: Limits) -> None:
        self.names = list(machines.names)
        # In /tmp, since $TMPDIR may be shared between nodes, or too long for a socket's path.
        self.stem = f"/tmp/roost-train-{secrets.token_hex(8)}"
        self.heeds_cancellation = True  # until the teardown, which a cancellation asks for anyway
        self.machines, self._python, self.limits = machines, python, limits
        self._token = secrets.token_hex(16)
        self._loop = wire.Loop()
        self._reports: deque[tuple[int, m.Report]] = deque()
        self._agents: dict[int, socket.socket] = {}
        self._sockets: list[socket.socket] = []
        self._process: subprocess.Popen[bytes] | ContainedAgent | None = None
        self._hook_lines: defaultdict[int, console.Lines] = defaultdict(console.Lines)
        self._srun_output = b""
        self._launcher: OwnLauncher | None = None
        self._copy: ContainerCopy | None = None
        listen_for_notices(self._loop, limits, machines.is_within_slurm and not machines.job)

    @property
    def all_connected(self) -> bool:
        return len(self._agents) == len(self.names)

    @property
    def connected(self) -> list[int]:
        return sorted(self._agents)

    @property
    def srun_output(self) -> str:
        """What srun wrote, with whatever the agents wrote before they could connect."""
        return self._srun_output.decode(errors="replace").strip()

    def address_of(self, node: int) -> str:
        """Where the other nodes reach this one."""
        if not node:
            return self.machines.first_address
        try:
            return str(self._agents[node].getpeername()[0])
        except (KeyError, OSError):
            raise NodeError(f"{self.names[node]} was lost: its agent has gone") from None

    def start(self) -> None:
        """Start a new agent on every node, and wait until all have connected."""
        self.dismiss()
        process = self._process = self._spawn()
        unpacking = _TIME_TO_UNPACK if self.machines.container else 0
        deadline = time.monotonic() + unpacking + _TIME_TO_START
        seen: set[int] = set()  # Once one agent has failed, srun ends the others too.
        while not self.all_connected:
            ended = process.poll() is not None
            self.next_report()
            seen |= self._agents.keys()
            self._give_up_if_due(self.limits.end)
            if (ended or time.monotonic() > deadline) and not self.all_connected:
                started = seen if len(seen) < len(self.names) else self._agents.keys()
                absent = [name for node, name in enumerate(self.names) if node not in started]
                fault = f"{self._python} did not start on {', '.join(absent)}"
                unfit = dict.fromkeys(absent, f"{self._python} did not start")
                raise NodeError(f"{fault}\n{self.srun_output}", unfit)
        if container := self.machines.container:
            self.send(m.Inherit(container.for_agents()))
        if self._copy:
            replies = self.ask(self._copy.last_order, m.Done, until=self.limits.end)
            for name, done in zip(self.names, replies, strict=True):
                if done.fault:
                    fault = f"{name} lacks some of what earlier steps installed: {done.fault}"
                    console.command("warning", fault)

    def dismiss(self) -> None:
        self.send(m.Dismiss())
        self.disconnect()

    def disconnect(self) -> None:
        """Close all connections. An agent that was not dismissed then tears down, with `--post`."""
        self._kill_launcher()
        for connection in self._sockets:
            with suppress(KeyError, ValueError):
                self._loop.forget(connection.fileno())
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        if self._copy:
            self._copy.stop()
        if self._process:
            try:
                self._process.wait(_TIME_TO_LEAVE)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        for connection in self._sockets:
            connection.close()
        self._agents, self._sockets, self._process, self._srun_output = {}, [], None, b""
        self._reports.clear()

    def send(self, order: m.Order, nodes: Iterable[int] | None = None) -> None:
        data = m.encode(order)
        for node in self.connected if nodes is None else nodes:
            with suppress(KeyError, OSError):  # Its loss is reported by `next_report`.
                self._agents[node].sendall(data)

    def start_launcher(self, order: m.StartLauncher) -> None:
        if self.machines.container or not self.machines.job:
            self.send(order, [0])
            return
        try:
            self._launcher = OwnLauncher(order, self.stem)
        except OSError as error:
            raise NodeError(f"cannot start {order.argv[0]}: {error.strerror}") from None
        self._loop.when_readable(self._launcher.output.fileno(), lambda: None)

    def _kill_launcher(self) -> None:
        if self._launcher:
            self._loop.forget(self._launcher.output.fileno())
            self._launcher.kill()
            self._launcher = None

    def kill_ranks(self, on_output: Callable[[m.Output], None] = lambda _: None) -> None:
        """Kill the launcher and the ranks, on whichever nodes still answer."""
        self._kill_launcher()
        self.send(m.KillRanks())
        waiting, deadline = set(self._agents), time.monotonic() + _TIME_TO_KILL
        while waiting and time.monotonic() < deadline:
            match self.next_report():
                case _, m.Output() as output:
                    on_output(output)
                case node, m.RanksKilled() | m.Lost():
                    waiting.discard(node)

    def ask(
        self,
        order: m.Order,
        reply: type[_Reply],
        nodes: Iterable[int] | None = None,
        until: float | None = None,
    ) -> list[_Reply]:
        """Send an order, and return each node's reply, in order."""
        asked = list(range(len(self.names)) if nodes is None else nodes)
        self.send(order, asked)
        return self.collect(reply, asked, until)

    def collect(
        self, reply: type[_Reply], asked: Sequence[int], until: float | None = None
    ) -> list[_Reply]:
        """Wait for each of these nodes to reply to what it was sent."""
        replies: dict[int, _Reply] = {}
        while waiting := [node for node in asked if node not in replies]:
            if not self._reports and (lost := [n for n in waiting if n not in self._agents]):
                raise NodeError(f"{self.names[lost[0]]} was lost: its agent has gone")
            if (item := self.next_report()) and isinstance(item[1], reply):
                replies[item[0]] = item[1]
            self._give_up_if_due(self.limits.term_at if until is None else until)
        return [replies[node] for node in asked]

    def require(
        self,
        order: m.Order,
        headline: str,
        nodes: list[int] | None = None,
        until: float | None = None,
    ) -> None:
        """Have the nodes carry out an order. Raises NodeError, under `headline`, if any fails."""
        names = self.names if nodes is None else [self.names[node] for node in nodes]
        replies = zip(names, self.ask(order, m.Done, nodes, until), strict=True)
        if faults := [f"{name}: {done.fault}" for name, done in replies if done.fault]:
            raise NodeError("\n".join([headline, *faults]))

    def next_report(self) -> tuple[int, m.Report] | None:
        """A node and its report, or None after a moment without one."""
        if not self._reports:
            self._loop.step(_TICK)
            if self._launcher:
                self._reports.extend((0, report) for report in self._launcher.reports())
        if not self._reports:
            return None
        node, report = self._reports.popleft()
        if isinstance(report, m.Signalled):
            self.limits.on_signal(report.number, time.monotonic())
        elif isinstance(report, m.Said) and report.source == "hook":
            self._show_hook(node, self._hook_lines[node].feed(report.data.encode("latin-1")))
        elif isinstance(report, m.Done):
            self._show_hook(node, self._hook_lines[node].finish())
        return node, report

    def _show_hook(self, node: int, lines: list[str]) -> None:
        prefix = f"{self.names[node]}: "
        console.say(*(line if line.startswith("::") else prefix + line for line in lines))

    def _give_up_if_due(self, until: float) -> None:
        if (self.limits.cancelled and self.heeds_cancellation) or time.monotonic() > until:
            raise CutShortError

    def _spawn(self) -> "subprocess.Popen[bytes] | ContainedAgent":
        argv = [self._python, START, "node.agent", self.stem]
        env = {**os.environ, "ROOST_TRAIN_TOKEN": self._token}
        container = self.machines.container
        heard, output = socket.socketpair()
        self._watch(heard, lambda: self._read_srun_output(heard))
        if self.machines.job:
            link = output
            host, port = self._listen()
            enter = container.enter if container else ()
            argv = [*srun.agents_step(self.machines.names), *enter, *argv, host, str(port)]
            env = srun.without_task_shape(env)
            if container and container.changes:
                self._copy = ContainerCopy(container.changes, self._server(), self._token)
            if container:
                env[VARIABLE] = container.for_runtime(self._copy.address if self._copy else None)
        else:
            ours, link = socket.socketpair()
            self._admit(ours)
        with output, link:
            if container and not self.machines.job:
                return ContainedAgent(argv, link, output)
            try:
                process = subprocess.Popen(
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
            if self._copy:
                self._copy.start(self._python, len(self.names), output)
            return process

    def _server(self) -> socket.socket:
        host = self.machines.own_address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, 0), family=family, backlog=4096)

    def _listen(self) -> tuple[str, int]:
        listener = self._server()

        def accept() -> None:
            with suppress(OSError):
                self._admit(listener.accept()[0])

        self._watch(listener, accept)
        return self.machines.own_address, listener.getsockname()[1]

    def _watch(self, connection: socket.socket, on_readable: Callable[[], None]) -> None:
        self._sockets.append(connection)
        self._loop.when_readable(connection.fileno(), on_readable)

    def _read_srun_output(self, connection: socket.socket) -> None:
        if data := wire.read(connection.fileno()):
            self._srun_output = (self._srun_output + data)[-wire.BLOCK :]
        else:
            self._loop.forget(connection.fileno())

    def _admit(self, connection: socket.socket) -> None:
        """Read reports from a new connection. Until it has shown the token, none counts."""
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
                self._loop.forget(connection.fileno())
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
            if (is_ours or not self.machines.job) and 0 <= hello.node < len(self.names):
                self._agents[hello.node], self.names[hello.node] = connection, hello.name
                return hello.node
        return None
