"""Runs the ranks once, until the last is gone, and reports how that ended."""

import os
import time
from collections import deque

from roost.slurm.allocation import seconds_until_killed
from roost.training.measure.throughput import Meter
from roost.training.request.settings import Settings
from roost.training.supervisor import console, resuming
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.post_mortem import PostMortem
from roost.training.supervisor.preflight import Plan
from roost.training.supervisor.rank_setup import start_ranks
from roost.training.supervisor.readiness import Readiness
from roost.training.supervisor.watch import Ending, Watch

_LAUNCHER_TAIL = 50


class Launch:
    """One start of the ranks. It does the I/O, and its `Watch` decides."""

    def __init__(self, agents: AgentPool, plan: Plan, layout: Layout, settings: Settings) -> None:
        self.meter = Meter(settings.program.kind, layout.ranks)
        self._agents, self._plan, self._layout = agents, plan, layout
        self._settings, self._limits = settings, agents.limits
        self._logs = console.RankLogs()
        self._launcher_lines = console.Lines()
        self._launcher_output: deque[str] = deque(maxlen=_LAUNCHER_TAIL)
        self._unwarned = set(range(layout.ranks))
        has_launcher = plan.launcher.style != "environment"
        now = time.monotonic()
        self._readiness = Readiness(settings, layout.ranks, now, agents.limits.warn_at)
        self._watch = Watch(layout.ranks, has_launcher, agents.limits, settings.hang_timeout, now)

    def run(self, restarts: int) -> Ending:
        agents, watch = self._agents, self._watch
        agents.send(m.SetVariables(resuming.variables(self._settings, os.environ)))
        start_ranks(agents, self._plan, self._layout, self._settings, restarts)
        may_ask_slurm = agents.machines.is_within_slurm
        while not watch.is_over(time.monotonic()):
            if item := agents.next_report():
                self._log(item[1])
                self._relay(item[1])
                self._count_warning(item[1])
                watch.on_report(item[1], time.monotonic())
                self._readiness.on_report(item[1], time.monotonic())
            self._readiness.tell(time.monotonic())
            for order in watch.orders(time.monotonic()):
                agents.send(order)
            if self._limits.preempted and may_ask_slurm:  # after the warning, since this is slow
                may_ask_slurm = False
                if left := seconds_until_killed(os.environ["SLURM_JOB_ID"]):
                    self._limits.shorten(left, time.monotonic())
        ending = watch.conclude(time.monotonic())
        agents.kill_ranks(self._log)
        for rank in range(self._layout.ranks):
            self.meter.read(rank, self._logs.finish(rank))
        report = PostMortem(agents, self._layout, watch, self._logs, self._launcher_output)
        if ending == "hung":
            report.hang(self._settings.hang_timeout or 0)
        elif ending == "failure":
            report.failure(is_last=restarts >= self._settings.max_restarts)
        elif ending == "stopped":
            report.untidy_stop()
            resuming.warn_if_nothing_saved(agents, self._settings)
        elif ending == "success":
            report.slow_shutdown()
        return ending

    def _count_warning(self, report: m.Report) -> None:
        """Announce the warning once the last rank that still runs has had it."""
        if isinstance(report, m.Warned | m.Exited) and report.rank in self._unwarned:
            self._unwarned.remove(report.rank)
            if not self._unwarned and isinstance(report, m.Warned):
                name = self._settings.warn_signal.name
                console.say(f"roost train: sent {name} to every rank, for {self._limits.cause}")

    def _relay(self, report: m.Report) -> None:
        """Carry the calls of `node/remote_shell.py`, and their answers."""
        agents = self._agents
        if isinstance(report, m.DaemonExited):
            agents.send(m.AnswerCall(report.host, report.code), [0])
        elif isinstance(report, m.RemoteCall) and report.host in agents.names:
            node = agents.names.index(report.host)
            agents.send(m.StartDaemon(report.host, report.command), [node])
        elif isinstance(report, m.RemoteCall):
            console.say(f"roost train: mpirun asked for {report.host}, which is not a node of ours")
            agents.send(m.AnswerCall(report.host, 1), [0])

    def _log(self, report: m.Report) -> None:
        if isinstance(report, m.Output):
            lines = self._logs.feed(report.rank, report.data.encode("latin-1"))
            self.meter.read(report.rank, lines)
        elif isinstance(report, m.Said) and report.source == "launcher":
            lines = self._launcher_lines.feed(report.data.encode("latin-1"))
            self._launcher_output.extend(lines)
            console.say(*(f"launcher: {line}" for line in lines))
