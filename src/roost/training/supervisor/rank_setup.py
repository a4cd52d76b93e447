"""Gives the ranks their variables, and has the launcher start them."""

import os
import re

from roost.training.request.settings import Settings
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.preflight import Plan


def start_ranks(
    agents: AgentPool, plan: Plan, layout: Layout, settings: Settings, restarts: int
) -> None:
    port = agents.ask(m.Listen(), m.Listening, [0])[0].port
    agents.ask(_setup(agents.stem, plan, layout, settings, port, restarts), m.Done)
    plan.launcher.start(agents, layout, plan.nodes[0].python)


def _setup(
    stem: str, plan: Plan, layout: Layout, settings: Settings, port: int, restarts: int
) -> m.Expect:
    """What all ranks share: under every launcher, the core of torchrun's variables."""
    defaults = {"PYTHONUNBUFFERED": "1"}
    env = {
        "WORLD_SIZE": str(layout.ranks),
        "ROLE_WORLD_SIZE": str(layout.ranks),
        "LOCAL_WORLD_SIZE": str(layout.per_node),
        "GROUP_WORLD_SIZE": str(layout.nodes),
        "ROLE_NAME": "default",
        "MASTER_ADDR": plan.first_address,
        "MASTER_PORT": str(port),
        "ROOST_RESTART_COUNT": str(restarts),
        "ROOST_WARN_SIGNAL": settings.warn_signal.name,
        "ROOST_TRAIN_FRAMEWORK": plan.framework or "",
    }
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
