"""Checks every node, and settles what will run where. Nothing is launched unless all is well."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.training.node import START
from roost.training.request.settings import Framework, Settings
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool, NodeError
from roost.training.supervisor.launchers import Launcher, Layout
from roost.training.supervisor.machines import Machines

_BUILT_ON_TORCH = {
    "torch",
    "lightning",
    "pytorch_lightning",
    "accelerate",
    "colossalai",
    "deepspeed",
}


class Plan(Struct, frozen=True):
    """What will run where. There is a layout for each size of `--scale`."""

    framework: Framework | None  # None for a program that uses none of them
    launcher: Launcher
    layouts: tuple[Layout, ...]
    nodes: tuple[m.Node, ...]
    first_address: str

    def hardware(self, layout: Layout) -> str:
        kinds = {
            node.gpus[0] if node.gpus else f"{node.cpu}, {count_of(node.cores, 'core')}"
            for node in self.nodes[: layout.nodes]
        }
        return " + ".join(sorted(kinds))


def check_nodes(agents: AgentPool, nodes: Sequence[m.Node], settings: Settings) -> Plan:
    framework = _framework(settings, nodes[0])
    gpus = settings.gpus or int(os.environ.get("ROOST_GPUS") or 0)
    problems = [
        f"{name}: {problem}"
        for name, node in zip(agents.names, nodes, strict=True)
        for problem in _problems(node, settings, framework, gpus)
    ]
    address = agents.machines.first_address
    if len(nodes) > 1:
        address = os.environ.get("MASTER_ADDR") or address
        port = agents.ask(m.Listen(), m.Listening, [0])[0].port
        problems += [
            f"{name}: cannot reach {agents.names[0]} at {address}: {done.fault}"
            for name, done in zip(
                agents.names, agents.ask(m.Reach(address, port), m.Done), strict=True
            )
            if done.fault
        ]
    if problems:
        raise NodeError("\n".join(["the nodes' check failed", *problems]))
    per_node = settings.per_node or _default_per_node(settings, agents.machines, nodes, gpus)
    layouts = [layout_for(ranks, len(nodes), per_node) for ranks in settings.scale]
    return Plan(
        framework=framework,
        launcher=_launcher(agents, settings, framework, nodes[0].python),
        layouts=tuple(layouts or [Layout(len(nodes), per_node)]),
        nodes=tuple(nodes),
        first_address=address,
    )


def layout_for(ranks: int, nodes: int, per_node: int) -> Layout:
    """Place the ranks on as few nodes as can share them equally."""
    for used in range(1, nodes + 1):
        if ranks % used == 0 and ranks // used <= per_node:
            return Layout(used, ranks // used)
    room = f"{count_of(nodes, 'node')} of up to {count_of(per_node, 'rank')}"
    raise RoostError(f"--scale: {ranks} ranks cannot be shared equally among {room}")


def describe(plan: Plan, settings: Settings, agents: AgentPool) -> list[tuple[str, str]]:
    first, largest = plan.nodes[0], plan.layouts[-1]
    versions = ", ".join(f"{name} {version}".strip() for name, version in first.packages.items())
    counts = ", ".join(str(layout.ranks) for layout in plan.layouts)
    rows = [
        ("program", shlex.join(settings.program.arguments).removeprefix(f"{START} benchmarks.")),
        ("python", f"{first.python} ({first.version})"),
        ("framework", (plan.framework or "none") + (f" ({versions})" if versions else "")),
    ]
    if plan.launcher.style == "environment":
        under = ", under srun" if agents.machines.job else ""
        rows.append(("launcher", f"torchrun's environment{under}"))
    else:
        rows.append(("launcher", shlex.join(plan.launcher.command(largest, agents.machines))))
        rows.append(("mpirun options", shlex.join(settings.mpirun_options) or "none"))
    nodes = count_of(largest.nodes, "node")
    rows.append(("ranks", f"{counts} ({largest.per_node} per node on {nodes})"))
    for name, node in zip(agents.names, plan.nodes, strict=True):
        gpus = [f"{number} x {kind}" for kind, number in Counter(node.gpus).items()]
        rows.append(("node", ", ".join([f"{name}: {count_of(node.cores, 'core')}", *gpus])))
    return rows


def _framework(settings: Settings, node: m.Node) -> Framework | None:
    if chosen := settings.framework or settings.program.framework:
        return chosen
    if settings.program.kind == "synthetic-benchmark":
        has_horovod = {"horovod", "tensorflow"} <= node.packages.keys()
        return "torch" if "torch" in node.packages and not has_horovod else "horovod"
    if "horovod" in node.imports:
        return "horovod"
    if "mpi4py" in node.imports:
        return "mpi"
    if node.imports & _BUILT_ON_TORCH:
        return "torch"
    if "horovod" in node.packages:
        return "horovod"
    if settings.launcher or settings.mpirun or settings.mpirun_options:
        return "mpi"
    return "torch" if "torch" in node.packages else None


def _problems(
    node: m.Node, settings: Settings, framework: Framework | None, gpus: int
) -> list[str]:
    needed: list[str] = [framework] if framework in ("horovod", "torch") else []
    if framework == "horovod" and settings.program.kind != "script":
        needed.append("tensorflow")
    problems = []
    if node.missing and not settings.pre:  # A hook may be what puts it there.
        problems.append(f"cannot read {settings.program.file}")
    if absent := [name for name in needed if name not in node.packages]:
        hint = "name another Python with --python, or another --framework"
        problems.append(f"{node.python} has no {' and no '.join(absent)}; {hint}")
    if len(node.gpus) < gpus:
        reason = f" ({node.gpu_fault})" if node.gpu_fault else ""
        problems.append(f"it needs {count_of(gpus, 'GPU')} and sees {len(node.gpus)}{reason}")
    return problems


def _default_per_node(
    settings: Settings, machines: Machines, nodes: Sequence[m.Node], gpus: int
) -> int:
    if machines.tasks_per_node > 1:
        return machines.tasks_per_node
    # On a plain machine, GPUs that are merely visible may be other people's.
    given = gpus or (min(len(node.gpus) for node in nodes) if machines.job else 0)
    return given or -(-max(settings.scale, default=1) // len(nodes))


def _launcher(
    agents: AgentPool, settings: Settings, framework: Framework | None, python: str
) -> Launcher:
    options, machines = settings.mpirun_options, agents.machines
    if framework in ("torch", None) and not (settings.launcher or settings.mpirun or options):
        return Launcher("environment")
    if settings.launcher != "srun":
        found = agents.ask(m.FindMpirun(settings.mpirun), m.Mpirun, [0])[0]
        if found.path:
            return Launcher.of_mpirun(found, options)
        if settings.mpirun:
            raise NodeError(f"{agents.names[0]}: cannot run {settings.mpirun}")
        if settings.launcher or options or not machines.can_srun_ranks:
            hint = "install the one of its MPI library, or name it with --mpirun"
            raise NodeError(f"there is no mpirun beside {python} or on PATH; {hint}")
    if machines.container:
        raise NodeError("--launcher srun cannot reach into a container job; use its image's mpirun")
    if not machines.job:
        raise NodeError("--launcher srun needs a Slurm allocation; add --backend slurm")
    return Launcher("srun", options=options)
