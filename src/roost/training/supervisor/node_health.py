"""Has the job's worker check the nodes, and tells it which failed the supervisor's own."""

import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

from roost.store.home import Home
from roost.training.supervisor import console
from roost.training.supervisor.agent_pool import AgentPool, CutShortError

_TIME_TO_HEAR = 5  # The worker never does, if the step sends this program's output elsewhere.


def blame(names: list[str], unfit: Mapping[str, str]) -> None:
    """Report the unfit nodes, unless all are: then the fault is in the command or its files."""
    passed = [name for name in names if name not in unfit]
    # The first node may be alone in having what the job put on its disk, or in reaching itself.
    doubt = ",doubtful=true" if passed == names[:1] else ""
    for name, reason in unfit.items() if passed else ():
        console.command(f"roost-bad-node name={name}{doubt}", reason)


def has_bad_node(agents: AgentPool) -> bool:
    """Wait for the worker to check the nodes. It answers in a file, a word on each line."""
    run = Home.locate().run(os.environ["ROOST_RUN_ID"])
    request = run.path / f"check-{secrets.token_hex(8)}"
    try:
        request.touch()
    except OSError:
        return False
    try:
        console.command("roost-check-nodes", request.name)
        return _answer(request, agents) == "bad"
    finally:
        request.unlink(missing_ok=True)


def _answer(request: Path, agents: AgentPool) -> str:
    give_up = time.monotonic() + _TIME_TO_HEAR
    while len(lines := request.read_text().split("\n")[:-1]) < 2:
        if not lines and time.monotonic() > give_up:
            return ""
        if agents.limits.cancelled or time.monotonic() >= agents.limits.warn_at:
            raise CutShortError
        agents.next_report()
    return lines[1]
