"""Tells the user why a launch did not end well."""

import os
from collections.abc import Sequence

from msgspec import Struct

from roost.training.request.settings import show_duration
from roost.training.supervisor import console
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.faults import Fault, in_order_of_blame, mpi_aborts
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.watch import Watch

_MOST_LISTED = 8


class PostMortem(Struct, frozen=True):
    """What is known of a launch that has ended."""

    agents: AgentPool
    layout: Layout
    watch: Watch
    logs: console.RankLogs
    launcher_output: Sequence[str]

    def failure(self, is_last: bool) -> None:
        said = [*map(self.logs.tail, range(self.layout.ranks)), *self.launcher_output]
        first, *later = in_order_of_blame([*self.watch.faults, *mpi_aborts("\n".join(said))])
        headline = f"First failure: {self._describe(first)}"
        console.command("error" if is_last else "warning", headline)
        console.quote(evidence := self._evidence(first))
        console.say(*_first_few([f"  then {self._describe(fault)}" for fault in later]))
        console.summarise(f"{headline}\n\n{evidence}", "Training failed")
        if first.rank is not None and is_last:
            console.set_outputs({"failed-rank": str(first.rank)})
            run = os.environ.get("ROOST_RUN_ID", "last")
            console.say(f"Its whole log: roost logs {run} --rank {first.rank}")

    def untidy_stop(self) -> None:
        """Report an exception that followed the warning, since that rank may have saved nothing."""
        faults = in_order_of_blame(self.watch.faults)
        if fault := next((fault for fault in faults if fault.traceback), None):
            console.command("warning", f"After the warning, {self._describe(fault)}")
            console.quote(fault.traceback)

    def slow_shutdown(self) -> None:
        if late := [self._who(rank) for rank in self.watch.cut_short]:
            who = ", ".join(_first_few(late))
            console.command(
                "warning", f"The program had ended, but time ran out as Python shut down in {who}"
            )

    def hang(self, silence: float) -> None:
        headline = f"No rank has written anything for {show_duration(silence)}"
        console.command("error", headline)
        alike: dict[str, list[int]] = {}
        for rank, stack in sorted(self.watch.stacks.items()):
            self.logs.note(rank, f"roost train: the Python stack at the hang\n{stack.rstrip()}")
            alike.setdefault(_without_thread_ids(stack), []).append(rank)
        parts = [headline]
        # The odd one out is the likely culprit, so it comes first.
        for stack, ranks in sorted(alike.items(), key=lambda item: len(item[1])):
            title = "Stack of " + ", ".join(_first_few([self._who(rank) for rank in ranks])) + ":"
            console.say(title)
            console.quote(stack := stack or "(it did not answer)")
            parts.append(f"{title}\n{stack}")
        console.summarise("\n\n".join(parts), "Training hung")

    def _who(self, rank: int | None, node: int | None = None) -> str:
        if rank is None:
            return "the launcher" if node is None else self.agents.names[node]
        node = self.watch.nodes.get(rank, self.layout.node_of(rank))
        return f"rank {rank} on {self.agents.names[node]}"

    def _describe(self, fault: Fault) -> str:
        return f"{self._who(fault.rank, fault.node)} {fault.what}"

    def _evidence(self, fault: Fault) -> str:
        if fault.rank is not None:
            return fault.traceback or self.logs.tail(fault.rank)
        return "\n".join(self.launcher_output) if fault.node is None else self.agents.srun_output


def _first_few(items: Sequence[str]) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], *([f"  and {more} more"] if more > 0 else [])]


def _without_thread_ids(stack: str) -> str:
    lines = stack.strip().splitlines()
    return "\n".join("Thread (most recent call first):" if "hread 0x" in x else x for x in lines)
