"""Makes a workflow of one job out of a command, so that it can be stored and run like any other."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from roost.planning.legs import NO_LIMIT_MINUTES
from roost.runs.lifecycle import numbers_for
from roost.runs.request import Command, Frozen
from roost.sources.payloads import Comparison, EventRequest, simulate_event
from roost.sources.repository import find_root, read_repository
from roost.store.home import Home
from roost.store.record import ChosenWorkflow, DirectCommand, RunOptions

_PATH = "command.yml"


def as_workflow(home: Home, command: Command) -> Frozen:
    # Split in two, a "${{" in an argument is the same to the shell and no expression to GitHub.
    script = "exec " + shlex.join(command.argv).replace("${{", "${''{")
    job = {
        "name": command.name,
        "runs-on": "self-hosted",
        "timeout-minutes": command.timeout_minutes or NO_LIMIT_MINUTES,
        "steps": [{"id": "command", "name": command.name, "run": script}],
    }
    runner = replace(command.placement, env=dict.fromkeys(command.placement.env, ""))
    options = RunOptions(direct=DirectCommand(runner, command.requeues))
    return freeze_jobs(home, command.folder, command.name, {"main": job}, options)


def freeze_jobs(
    home: Home, folder: str, name: str, jobs: Mapping[str, object], options: RunOptions
) -> Frozen:
    """A workflow of these jobs, which has no file and no source to check out."""
    document = {"name": name, "on": "workflow_dispatch", "jobs": jobs}
    repository = read_repository(find_root(Path(folder)))
    base = Comparison(repository.default_branch, None, None)
    event = simulate_event(repository, EventRequest("workflow_dispatch"), base, None)
    return Frozen(
        directory=folder,
        event=event,
        workflows=(ChosenWorkflow(_PATH, name, numbers=numbers_for(home, event, _PATH)),),
        texts={_PATH: json.dumps(document, indent=2, ensure_ascii=False)},
        unreachable={},
        options=options,
        snapshot=None,
    )
