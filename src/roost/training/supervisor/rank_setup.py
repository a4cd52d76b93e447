"""Gives the ranks their variables, and has the launcher start them."""

import os
import re

from msgspec.structs import replace

from roost.slurm.shape import compress_counts
from roost.training.request.settings import Settings
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.preflight import Plan


def start_ranks(
    agents: AgentPool, plan: Plan, layout: Layout, settings: Settings, restarts: int
) -> None:
    first, nodes = layout.used[0], range(len(layout.counts))
    port = agents.ask(m.Listen(), m.Listening, [first])[0].port
    shared = _setup(agents.stem, plan, layout, settings, port, restarts)
    address = {"MASTER_ADDR": agents.address_of(first) if first else plan.first_address}
    groups = {node: group for group, node in enumerate(layout.used)}
    for node in nodes:  # The launcher's options may put ranks on any.
        own = _of_node(plan, layout, node, groups.get(node, node))
        agents.send(replace(shared, env=shared.env | address | own), [node])
    agents.collect(m.Done, nodes)
    plan.launcher.start(agents, layout, plan.nodes[0].python)


def _of_node(plan: Plan, layout: Layout, node: int, group: int) -> dict[str, str]:
    env = {"LOCAL_WORLD_SIZE": str(layout.counts[node])}
    env["GROUP_RANK"] = env["NODE_RANK"] = str(group)
    if plan.given.shape.tasks_per_gpu > 1 and layout.counts[node] > plan.given.gpus[node] > 0:
        env["ROOST_TRAIN_RANKS_PER_GPU"] = str(-(-layout.counts[node] // plan.given.gpus[node]))
    if "SLURM_JOB_ID" in os.environ:  # mpirun and containers pass on those of the first node.
        env["SLURM_TASKS_PER_NODE"] = compress_counts([layout.counts[n] for n in layout.used])
        if gpus := len(plan.nodes[node].gpus):
            env["SLURM_GPUS_ON_NODE"] = str(gpus)
    return env


def _setup(
    stem: str, plan: Plan, layout: Layout, settings: Settings, port: int, restarts: int
) -> m.Expect:
    """What all ranks share: under every launcher, the core of torchrun's variables."""
    defaults = {"PYTHONUNBUFFERED": "1"}
    env = {
        "WORLD_SIZE": str(layout.ranks),
        "ROLE_WORLD_SIZE": str(layout.ranks),
        "GROUP_WORLD_SIZE": str(layout.nodes),
        "ROLE_NAME": "default",
        "MASTER_PORT": str(port),
        "ROOST_RESTART_COUNT": str(restarts),
        "ROOST_WARN_SIGNAL": settings.warn_signal.name,
        "ROOST_TRAIN_FRAMEWORK": plan.framework or "",
    }
    if gpus := os.environ.get("SLURM_GPUS"):  # It had to be kept from srun.
        defaults["SLURM_GPUS"] = gpus
    if plan.launcher.style == "environment":
        env["TORCHELASTIC_RUN_ID"] = os.path.basename(stem)
        env["TORCHELASTIC_RESTART_COUNT"] = str(restarts)
        env["TORCHELASTIC_MAX_RESTARTS"] = str(settings.max_restarts)
        env["TORCHELASTIC_USE_AGENT_STORE"] = "False"
        # PyTorch 2.2 renamed this variable, and warns of the old name.
        is_older = re.match(r"1\.|2\.[01]\.", plan.nodes[0].packages.get("torch", ""))
        defaults[f"{'' if is_older else 'TORCH_'}NCCL_ASYNC_ERROR_HANDLING"] = "1"
        if layout.per_node > 1:
            defaults["OMP_NUM_THREADS"] = "1"
    return m.Expect(settings.program.arguments, env, defaults, settings.warn_signal.value)
