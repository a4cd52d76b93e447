"""What the supervisor does so that a later attempt finds a checkpoint."""

import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress

from roost.training.request.settings import Settings
from roost.training.supervisor import console
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool, CutShortError, NodeError

_TIME_TO_LOOK = 3.0


def variables(settings: Settings, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that `rank/startup` and `roost_resume` read."""
    return {
        "ROOST_TRAIN_REQUEUES": str(settings.requeue or ""),
        "ROOST_TRAIN_NAME": "" if settings.checkpoint_dir else _name(settings, environ),
    }


def _name(settings: Settings, environ: Mapping[str, str]) -> str:
    """Tells apart the trainings of one job, which share its folder. A rerun has the same."""
    command = "\0".join([environ.get("GITHUB_ACTION", ""), *settings.program.arguments])
    work = os.path.dirname(environ.get("RUNNER_TEMP", ""))
    for passing in (os.path.dirname(work), environ.get("ROOST_RUN_ID", "")):
        command = command.replace(passing, "")
    return f"{zlib.crc32(os.fsencode(command)):08x}"


def warn_if_nothing_saved(agents: AgentPool, settings: Settings) -> None:
    """Ask every node whether this attempt wrote a checkpoint. One that does not answer may have."""
    if not (settings.requeue and agents.all_connected):
        return
    with suppress(CutShortError, NodeError):
        until = time.monotonic() + _TIME_TO_LOOK
        nodes = agents.ask(m.ReportCheckpoints(), m.Checkpoints, until=until)
        if not any(node.are_new for node in nodes):
            folder = settings.checkpoint_dir or "ROOST_CHECKPOINT_DIR"
            console.command(
                "warning",
                f"This attempt left nothing new in {folder}, so the next may repeat its work. "
                f"Save there on {settings.warn_signal.name}, name the folder that you use with "
                "--checkpoint-dir, or give saving more time with --warn-before",
            )
