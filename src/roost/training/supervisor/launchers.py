"""The ways to start one shim per rank. A launcher places ranks and wires up MPI, nothing more."""

import os
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from roost.slurm import srun
from roost.slurm.allocation import default_mpi_plugin
from roost.slurm.shape import compress_counts
from roost.training.node import START, remote_shell
from roost.training.request.rank_counts import RankCounts
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.machines import Machines
from roost.training.supervisor.messages import Mpirun, StartLauncher, StartShims

# The names under which the user may already have made a choice.
_HOSTS = "H|host|hosts|hostlist|hostfile|f|machines?|machinefile|machinelist|rankfile|rf"
_MAPPING = "map-by|npersocket|ppr|by(node|core|slot)|cpus-per-(proc|rank)|rankfile|rf"
_BINDING = "bind-to(-core|-socket)?|cpu-(set|list)|cpus-per-(proc|rank)|map-by|rankfile|rf"


class Layout(Struct, frozen=True):
    """How many ranks each of the job's nodes runs. They are numbered node by node."""

    counts: tuple[int, ...]

    @property
    def ranks(self) -> int:
        return sum(self.counts)

    @property
    def used(self) -> list[int]:
        """The nodes that have ranks."""
        return [node for node, count in enumerate(self.counts) if count]

    @property
    def nodes(self) -> int:
        return len(self.used)

    @property
    def per_node(self) -> int:
        """The most that any node has."""
        return max(self.counts)

    @property
    def is_even(self) -> bool:
        """Whether the first nodes have the same number each, and the others none."""
        return set(self.counts[: self.nodes]) == {self.per_node}

    def ranks_on(self, node: int) -> range:
        first = sum(self.counts[:node])
        return range(first, first + self.counts[node])

    def node_of(self, rank: int) -> int:
        return bisect_right(list(accumulate(self.counts)), rank)


class Launcher(Struct, frozen=True):
    """What starts the shims: an mpirun, srun, or the agents with torchrun's environment."""

    # Open MPI runs on ORTE up to version 4, and on PRRTE from version 5.
    style: Literal["environment", "hydra", "orte", "prrte", "srun"]
    path: str = ""
    options: RankCounts = RankCounts()

    @classmethod
    def of_mpirun(cls, found: Mpirun, options: RankCounts) -> "Launcher":
        """Tell an mpirun by its banner. MPICH, MVAPICH and Intel MPI all ship Hydra."""
        if re.search(r"\((Open MPI\) [1-4]\.|OpenRTE)|Spectrum MPI", found.banner):
            return cls("orte", found.path, options)
        return cls("prrte" if "Open MPI" in found.banner else "hydra", found.path, options)

    def command(self, layout: Layout, machines: Machines) -> list[str]:
        """The command line, up to the program. Roost's choices give way to the user's options."""
        counts = {machines.names[node]: layout.counts[node] for node in layout.used}
        others = self.options.others
        if self.style == "srun":
            has_plugin = self._has("mpi") or "SLURM_MPI_TYPE" in os.environ
            plugin = "" if has_plugin else default_mpi_plugin()
            return [*srun.mpi_step(counts, plugin), *others]
        own: list[str] = []
        if not (machines.can_srun_ranks and layout.is_even):
            hosts = ",".join(f"{name}:{count}" for name, count in counts.items())
            own += self._unless(_HOSTS, "-host", hosts)
        if self.style == "hydra":
            if per_turn := self.options.per_node or (layout.is_even and layout.per_node):
                own += ["-ppn", str(min(per_turn, layout.per_node))]
            if machines.container and machines.job:  # A container's own name may mean nothing.
                own += self._unless("localhost|iface", "-localhost", machines.first_address)
        else:
            if self.options.pattern:
                own += ["--map-by", self.options.pattern]
            else:
                policy = f"ppr:{layout.per_node}:node" if layout.is_even else "slot"
                own += self._unless(_MAPPING, "--map-by", f"{policy}:OVERSUBSCRIBE")
            # Its default binds a rank, with all of its threads, to one core.
            if "pe=" not in self.options.pattern.lower():
                own += self._unless(_BINDING, "--bind-to", "none")
            own += self._unless("allow-run-as-root", "--allow-run-as-root")  # as in containers
            if machines.container:  # A detached daemon would fail unseen, and be waited for.
                own += self._unless("leave-session-attached", "--leave-session-attached")
        return [self.path, "-n", str(layout.ranks), *own, *others]

    def start(self, agents: AgentPool, layout: Layout, python: str) -> None:
        arguments, machines = (agents.stem,), agents.machines
        if self.style == "environment":
            for node in layout.used:
                agents.send(StartShims(tuple(layout.ranks_on(node)), arguments), [node])
            return
        argv = (*self.command(layout, machines), python, START, "node.shim", *arguments)
        env = {}
        if machines.container:
            env = self._through_agents(f"{agents.stem}-0/{remote_shell.FILE_NAME}", python)
        elif machines.job:
            env = self._through_srun(os.environ, layout) | self._shielded(os.environ, python)
        agents.start_launcher(StartLauncher(argv, env))

    def _has(self, names: str) -> bool:
        return any(re.fullmatch(rf"--?({names})(=.*)?", word) for word in self.options.others)

    def _unless(self, names: str, *words: str) -> Sequence[str]:
        return () if self._has(names) else words

    def _through_agents(self, shell: str, python: str) -> dict[str, str]:
        """Have mpirun use `node/remote_shell.py`. In a container it sees Slurm, but has no srun."""
        if self.style == "hydra":
            return {"HYDRA_RMK": "user", "HYDRA_LAUNCHER": "rsh", "HYDRA_LAUNCHER_EXEC": shell}
        prefix, kind = ("OMPI_MCA", "rsh") if self.style == "orte" else ("PRTE_MCA", "ssh")
        return self._shielded({}, python) | {
            f"{prefix}_ras": "^slurm",
            f"{prefix}_plm": kind,
            # Only the first node has that file, and each daemon looks for the first word here.
            f"{prefix}_plm_{kind}_agent": f"/bin/sh {shell}",
            f"{prefix}_plm_{kind}_no_tree_spawn": "1",
            f"{prefix}_plm_{kind}_num_concurrent": "65536",
        }

    def _through_srun(self, given: Mapping[str, str], layout: Layout) -> dict[str, str]:
        slurm = {name: value for name, value in given.items() if name.startswith("SLURM_")}
        env = srun.without_task_shape(slurm)
        if self.style == "srun" and "SLURM_MPI_TYPE" in slurm:
            env["SLURM_MPI_TYPE"] = slurm["SLURM_MPI_TYPE"]
        nodes = int(slurm.get("SLURM_JOB_NUM_NODES", 0))
        counts = [*layout.counts, *[0] * (nodes - len(layout.counts))]
        return env | {
            # mpirun counts its slots by this, which matters with the user's `-map-by slot`.
            "SLURM_TASKS_PER_NODE": compress_counts([count or layout.per_node for count in counts]),
            "SLURM_OVERLAP": "1",
            "SLURM_WHOLE": "1",
            "SLURM_EXPORT_ENV": "ALL",
        }

    def _shielded(self, given: Mapping[str, str], python: str) -> dict[str, str]:
        """Put `node/shield.py` in front of mpirun's daemons."""
        shield = [python, START, "node.shield"]
        # These variables have no quoting.
        if self.style == "srun" or any(len(word.split()) > 1 for word in shield):
            return {}
        if self.style == "hydra":
            extra = given.get("HYDRA_LAUNCHER_EXTRA_ARGS", "").split()
            return {"HYDRA_LAUNCHER_EXTRA_ARGS": " ".join([*extra, *shield])}
        name, daemon = "OMPI_MCA_orte_launch_agent", "orted"
        if self.style == "prrte":
            name, daemon = "PRTE_MCA_prte_launch_agent", "prted"
        return {name: " ".join([*shield, given.get(name, daemon)])}
