"""One launch of the ranks, as a state machine with no I/O: reports and the time in, orders out."""

import math
import signal
from typing import Literal, TypeAlias

from roost.training.supervisor import messages as m
from roost.training.supervisor.faults import Fault, launcher_fault, lost_node, rank_fault
from roost.training.supervisor.limits import Limits

Ending: TypeAlias = Literal["success", "failure", "hung", "stopped", "cancelled"]

# After a failure, the others get this long to fail by themselves, and so show which was first.
_SETTLE = 1.0
_GRACE = 3.0
_STACK_DUMP = 1.0
# After `sys.exit(1)`, MPI's shutdown waits for ranks that are waiting for this one.
_TIME_TO_EXIT = 3.0
# Between the launcher's exit and the last rank's, whichever comes first.
_LAUNCHER_LAG = 10.0
# A signal that Slurm sends to every process can reach a rank this long before the supervisor.
_SIGNAL_LAG = 3.0


class Watch:
    """Decides when to warn and end the ranks, and how their launch turned out."""

    def __init__(
        self, ranks: int, has_launcher: bool, limits: Limits, hang_timeout: float | None, now: float
    ) -> None:
        self.faults: list[Fault] = []
        self.stacks: dict[int, str] = {}
        self.nodes: dict[int, int] = {}
        self._ranks, self._limits, self._max_silence = ranks, limits, hang_timeout or math.inf
        self._launcher_runs = has_launcher
        self._last_active = now
        self._leaving: dict[int, tuple[float, m.Leaving]] = {}
        self._exits_due: dict[int, float] = {}
        self._codes: dict[int, int | None] = {}
        self._ending: Ending | None = None
        self._handlers: set[int] = set()  # the ranks that had one when they were warned
        self._over: set[int] = set()  # the ranks whose program ended well, before any SIGTERM
        self._obeyed = False  # A thread that outlived the main one was told to stop.
        self._warned = self._terminated = False
        self._term_at = self._kill_at = self._stacks_at = math.inf

    def on_report(self, report: m.Report, now: float) -> None:
        match report:
            case m.Output():
                self._last_active = now
            case m.Started(rank, node):
                self.nodes[rank], self._last_active = node, now
            case m.Warned(rank, handled=True):
                self._handlers.add(rank)
            case m.Stack(rank, text):
                self.stacks[rank] = text
            case m.Leaving(rank, failed, reason) if not self._terminated:
                self._leaving[rank] = now, report
                if failed and reason:
                    self._fail(rank_fault(rank, now, report), now)
                elif failed:
                    self._exits_due[rank] = now + _TIME_TO_EXIT
            case m.ShuttingDown(rank, unheeded) if not self._terminated:
                self._over.add(rank)
                self._obeyed |= self._leaving[rank][1].unheeded and not unheeded
            case m.Exited(rank, code):
                self._on_exit(rank, code, now)
            case m.LauncherExited(code):
                self._launcher_runs = False
                self._kill_at = min(self._kill_at, math.inf if code else now + _LAUNCHER_LAG)
                if code and not self._terminated:
                    self._fail(launcher_fault(code, now), now)
            case m.Lost(node):
                self._fail(lost_node(node, now), now)
                self._codes |= {rank: None for rank, at in self.nodes.items() if at == node}

    def orders(self, now: float) -> list[m.Order]:
        orders: list[m.Order] = []
        if self._limits.cancelled and self._ending != "cancelled":
            self._ending = "cancelled"
            self._end_at(now)
        for rank in [rank for rank, due in self._exits_due.items() if now >= due]:
            del self._exits_due[rank]
            self._fail(rank_fault(rank, *self._leaving[rank]), now)
        if self._ending is None and not self._warned:
            if now >= self._limits.warn_at:
                self._warned = True
                orders.append(m.Warn())
            elif now - self._last_active >= self._max_silence:
                self._ending, self._stacks_at = "hung", now + _STACK_DUMP
                self._end_at(self._stacks_at)
                orders.append(m.DumpStacks())
        if now >= self._stacks_at:
            self._stacks_at = math.inf
            orders.append(m.ReportStacks())
        if not self._terminated and now >= min(self._term_at, self._limits.term_at):
            self._terminated = True
            orders.append(m.Terminate())
        return orders

    def is_over(self, now: float) -> bool:
        if now >= min(self._kill_at, self._limits.kill_at):
            return True
        if self._terminated and self.nodes.keys() <= self._codes.keys():
            return True
        # A failed rank's shim waits to be killed, and its launcher with it.
        succeeded = not any(self._codes.values()) and self._ending is None
        return len(self._codes) == self._ranks and not (succeeded and self._launcher_runs)

    def conclude(self, now: float) -> Ending:
        if self._limits.cancelled:
            return "cancelled"
        # The SIGTERM of a preemption can kill a data loader, and so a rank, before it is heard of.
        if self._ending == "failure" and self._limits.preempted:
            return "stopped" if self._limits.warn_at <= self._term_at else "failure"
        if self._ending:
            return self._ending
        if all(map(self._ended_well, range(self._ranks))) and not self._may_have_left_early():
            return "success"
        if self._terminated or now >= self._limits.warn_at:
            return "stopped"
        self.faults.append(launcher_fault(0, now))
        return "failure"

    @property
    def cut_short(self) -> list[int]:
        """The ranks whose process has not exited with 0."""
        return [rank for rank in range(self._ranks) if self._codes.get(rank) != 0]

    def _ended_well(self, rank: int) -> bool:
        """Whether its program ran to its end. Time may have run out while Python shut down."""
        code = self._codes.get(rank)
        was_ended = (self._terminated or self._limits.preempted) and code in (None, -signal.SIGKILL)
        return rank in self._over and (code == 0 or was_ended)

    def _may_have_left_early(self) -> bool:
        """Whether a rank may have obeyed the warning. It then exits with 0, as if finished."""
        if any(leaving.finished for _, leaving in self._leaving.values()):
            return False
        return self._obeyed or any(map(self._may_have_heard, range(self._ranks)))

    def _may_have_heard(self, rank: int) -> bool:
        if rank not in self._leaving:
            return rank in self._handlers
        when, leaving = self._leaving[rank]
        limits = self._limits
        was_about = when >= limits.warn_at - _SIGNAL_LAG
        if leaving.handles_sigterm and limits.preempted and was_about:
            return True
        could_hear = leaving.handles_warning or rank in self._handlers
        was_there = when >= limits.warn_at or (limits.signalled_by_user and was_about)
        return could_hear and was_there and not leaving.unheeded

    def _on_exit(self, rank: int, code: int | None, now: float) -> None:
        self._codes[rank] = code
        self._exits_due.pop(rank, None)
        if code == 0 and not self._terminated:
            self._over.add(rank)
        when, leaving = self._leaving.get(rank, (now, None))
        if code != 0 and (not self._terminated or (leaving and (code or 0) > 0)):
            self.faults = [fault for fault in self.faults if fault.rank != rank]
            self._fail(rank_fault(rank, when, leaving, exited=True, code=code), now)
        if len(self._codes) == self._ranks:
            self._kill_at = min(self._kill_at, now + _LAUNCHER_LAG)

    def _fail(self, fault: Fault, now: float) -> None:
        self.faults.append(fault)
        # Once warned, a rank may leave as it likes: another may still be writing the checkpoint.
        if self._ending is None and now < self._limits.warn_at:
            self._ending = "failure"
            self._end_at(now + _SETTLE)

    def _end_at(self, when: float) -> None:
        self._term_at = min(self._term_at, when)
        self._kill_at = min(self._kill_at, when + _GRACE)
