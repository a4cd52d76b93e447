"""Checks every node, and settles what will run where. Nothing is launched unless all is well."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from roost.planning.runners import count_of
from roost.training.node import START
from roost.training.request.rank_counts import RankCounts, read_counts
from roost.training.request.settings import Framework, Settings
from roost.training.supervisor import console
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool, NodeError
from roost.training.supervisor.launchers import Launcher, Layout
from roost.training.supervisor.machines import Machines
from roost.training.supervisor.placement import Given, place_ranks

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
    given: Given

    def hardware(self, layout: Layout) -> str:
        kinds = {
            node.gpus[0] if node.gpus else f"{node.cpu}, {count_of(node.cores, 'core')}"
            for node in (self.nodes[number] for number in layout.used)
        }
        return " + ".join(sorted(kinds))


def check_nodes(agents: AgentPool, nodes: Sequence[m.Node], settings: Settings) -> Plan:
    framework, machines = _framework(settings, nodes[0]), agents.machines
    reserved = int(os.environ.get("ROOST_GPUS") or 0)
    gpus, has_gpus = settings.gpus or reserved, any(node.gpus for node in nodes)
    problems, unfit = list[str](), dict[str, str]()

    def note(name: str, problem: str, is_its_fault: bool = True) -> None:
        problems.append(f"{name}: {problem}")
        if is_its_fault:
            unfit.setdefault(name, problem)

    for name, node in zip(agents.names, nodes, strict=True):
        for problem in _problems(node, settings, framework):
            note(name, problem)
        # A node without GPUs is left without ranks, but not one whose driver has failed.
        if len(node.gpus) < (needed := gpus or int(has_gpus and bool(node.gpu_fault))):
            reason = f" ({node.gpu_fault})" if node.gpu_fault else ""
            problem = f"it needs {count_of(needed, 'GPU')} and sees {len(node.gpus)}{reason}"
            note(name, problem, bool(node.gpu_fault) or len(node.gpus) < reserved)
    seen = [len(node.gpus) for node in nodes]
    if machines.job and not (problems or settings.gpus) and sum(seen) < machines.shape.gpus:
        each = ", ".join(f"{n} on {name}" for name, n in zip(agents.names, seen, strict=True))
        problems.append(f"the job has {count_of(machines.shape.gpus, 'GPU')} and sees {each}")
    address = machines.first_address
    if len(nodes) > 1:
        address = os.environ.get("MASTER_ADDR") or address
        port = agents.ask(m.Listen(), m.Listening, [0])[0].port
        replies = agents.ask(m.Reach(address, port), m.Done)
        for name, done in zip(agents.names, replies, strict=True):
            if done.fault:
                note(name, f"cannot reach {agents.names[0]} at {address}: {done.fault}")
    if problems:
        raise NodeError("\n".join(["the nodes' check failed", *problems]), unfit)
    counts, given = read_counts(settings), _given(settings, machines, seen, reserved)
    plan = Plan(
        framework=framework,
        layouts=place_ranks(settings, counts, given),
        launcher=_launcher(agents, settings, counts, framework, nodes[0].python),
        nodes=tuple(nodes),
        first_address=address,
        given=given,
    )
    _warn_of_shared_gpus(plan, agents.names)
    return plan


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
    shares = f"{largest.per_node} per node"
    if not largest.is_even:
        shares = " + ".join(str(largest.counts[node]) for node in largest.used)
    rows.append(("ranks", f"{counts} ({shares} on {count_of(largest.nodes, 'node')})"))
    for name, node, ranks in zip(agents.names, plan.nodes, largest.counts, strict=True):
        facts = [f"{name}: {count_of(node.cores, 'core')}"]
        facts += [f"{number} x {kind}" for kind, number in Counter(node.gpus).items()]
        facts += [] if largest.is_even and ranks else [count_of(ranks, "rank")]
        rows.append(("node", ", ".join(facts)))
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


def _problems(node: m.Node, settings: Settings, framework: Framework | None) -> list[str]:
    needed: list[str] = [framework] if framework in ("horovod", "torch") else []
    if framework == "horovod" and settings.program.kind != "script":
        needed.append("tensorflow")
    problems = []
    if node.missing and not settings.pre:  # A hook may be what puts it there.
        problems.append(f"cannot read {settings.program.file}")
    if absent := [name for name in needed if name not in node.packages]:
        hint = "name another Python with --python, or another --framework"
        problems.append(f"{node.python} has no {' and no '.join(absent)}; {hint}")
    return problems


def _given(settings: Settings, machines: Machines, seen: Sequence[int], reserved: int) -> Given:
    shape = machines.shape
    if settings.gpus:
        return Given((settings.gpus,) * len(seen), replace(shape, gpus=0))
    # On a plain machine, GPUs that are merely visible may be other people's.
    if machines.is_within_slurm and (shape.gpus or shape.gpus_per_task or not reserved):
        return Given(tuple(seen), shape)
    return Given((reserved,) * len(seen), shape)


def _warn_of_shared_gpus(plan: Plan, names: Sequence[str]) -> None:
    most = map(max, zip(*(layout.counts for layout in plan.layouts), strict=True))
    crowded = [
        f"{name} has {count_of(ranks, 'rank')} for {count_of(gpus, 'GPU')}"
        for name, ranks, gpus in zip(names, most, plan.given.gpus, strict=True)
        if any(plan.given.gpus) and ranks > gpus * plan.given.shape.tasks_per_gpu
    ]
    if crowded:
        console.command("warning", f"Not every rank has a GPU of its own: {', '.join(crowded)}")


def _launcher(
    agents: AgentPool,
    settings: Settings,
    counts: RankCounts,
    framework: Framework | None,
    python: str,
) -> Launcher:
    options, machines = settings.mpirun_options, agents.machines
    if framework in ("torch", None) and not (settings.launcher or settings.mpirun or options):
        return Launcher("environment")
    if settings.launcher != "srun":
        found = agents.ask(m.FindMpirun(settings.mpirun), m.Mpirun, [0])[0]
        if found.path:
            return Launcher.of_mpirun(found, counts)
        if settings.mpirun:
            raise NodeError(f"{agents.names[0]}: cannot run {settings.mpirun}")
        if settings.launcher or counts.others or not machines.can_srun_ranks:
            hint = "install the one of its MPI library, or name it with --mpirun"
            raise NodeError(f"there is no mpirun beside {python} or on PATH; {hint}")
    if machines.container:
        raise NodeError("--launcher srun cannot reach into a container job; use its image's mpirun")
    if not machines.job:
        raise NodeError("--launcher srun needs a Slurm allocation; add --backend slurm")
    return Launcher("srun", options=counts)
