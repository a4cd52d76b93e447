"""Tells the user why a launch did not end well."""

import os
from collections.abc import Sequence

from roost.training.request.settings import show_duration
from roost.training.supervisor import console
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.faults import Fault, in_order_of_blame, mpi_aborts
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.watch import Watch

_MOST_LISTED = 8


class PostMortem:
    def __init__(
        self,
        crew: AgentPool,
        layout: Layout,
        watch: Watch,
        logs: console.RankLogs,
        launcher_said: Sequence[str],
    ) -> None:
        self._crew, self._layout, self._watch = crew, layout, watch
        self._logs, self._launcher_said = logs, launcher_said

    def failure(self, is_last: bool) -> None:
        said = [*map(self._logs.tail, range(self._layout.ranks)), *self._launcher_said]
        first, *later = in_order_of_blame([*self._watch.faults, *mpi_aborts("\n".join(said))])
        headline = f"First failure: {self._tell_of(first)}"
        console.command("error" if is_last else "warning", headline)
        console.quote(evidence := self._evidence(first))
        console.say(*_some([f"  then {self._tell_of(fault)}" for fault in later]))
        console.summarise("### Training failed", console.fenced(f"{headline}\n\n{evidence}"))
        if first.rank is not None and is_last:
            console.set_outputs({"failed-rank": str(first.rank)})
            run = os.environ.get("ROOST_RUN_ID", "last")
            console.say(f"Its whole log: roost logs {run} --rank {first.rank}")

    def untidy_stop(self) -> None:
        """A handler that raises may have saved nothing, and the user must hear of that."""
        faults = in_order_of_blame(self._watch.faults)
        if fault := next((fault for fault in faults if fault.traceback), None):
            console.command("warning", f"After the warning, {self._tell_of(fault)}")
            console.quote(fault.traceback)

    def hang(self, silence: float) -> None:
        headline = f"No rank has written anything for {show_duration(silence)}"
        console.command("error", headline)
        alike: dict[str, list[int]] = {}
        for rank, stack in sorted(self._watch.stacks.items()):
            self._logs.note(rank, f"roost train: the Python stack at the hang\n{stack.rstrip()}")
            alike.setdefault(_without_thread_ids(stack), []).append(rank)
        parts = [headline]
        # The odd one out is the likely culprit, so it comes first.
        for stack, ranks in sorted(alike.items(), key=lambda item: len(item[1])):
            title = "Stack of " + ", ".join(_some([self._who(rank) for rank in ranks])) + ":"
            console.say(title)
            console.quote(stack := stack or "(it did not answer)")
            parts.append(f"{title}\n{stack}")
        console.summarise("### Training hung", console.fenced("\n\n".join(parts)))

    def _who(self, rank: int | None, node: int | None = None) -> str:
        if rank is None:
            return "the launcher" if node is None else self._crew.names[node]
        node = self._watch.nodes.get(rank, rank // self._layout.per_node)
        return f"rank {rank} on {self._crew.names[node]}"

    def _tell_of(self, fault: Fault) -> str:
        return f"{self._who(fault.rank, fault.node)} {fault.what}"

    def _evidence(self, fault: Fault) -> str:
        if fault.rank is not None:
            return fault.traceback or self._logs.tail(fault.rank)
        return "\n".join(self._launcher_said) if fault.node is None else self._crew.srun_said


def _some(items: Sequence[str]) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*items[:_MOST_LISTED], *([f"  and {more} more"] if more > 0 else [])]


def _without_thread_ids(stack: str) -> str:
    lines = stack.strip().splitlines()
    return "\n".join("Thread (most recent call first):" if "hread 0x" in x else x for x in lines)
