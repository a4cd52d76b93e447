"""Runs one command as a stored run of one job, in the user's own folder and environment."""

import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from roost.cli import watching
from roost.cli.display.lines import LineDisplay
from roost.config import load_config
from roost.coordinator.loading import LoadedWorkflows, parse
from roost.errors import INTERRUPTED
from roost.planning.runners import Placement
from roost.runs import lifecycle
from roost.sources.payloads import Comparison, EventRequest, simulate_event
from roost.sources.repository import find_root, read_repository
from roost.store.home import Home
from roost.store.record import ChosenWorkflow, DirectCommand, RunOptions
from roost.store.view import RunView
from roost.workflow.calls import Callees
from roost.workflow.problems import raise_errors
from roost.workflow.source import Source

_NO_LIMIT_MINUTES = 365 * 24 * 60


def run_command(
    argv: Sequence[str], name: str, runner: Placement, timeout_minutes: float | None = None
) -> int:
    """Shows its output as it comes, and returns Roost's exit code for it."""
    home, config = Home.locate(), load_config()
    home.prepare()
    # Split in two, a "${{" in an argument is the same to the shell and no expression to GitHub.
    script = "exec " + shlex.join(argv).replace("${{", "${''{")
    job = {
        "name": name,
        "runs-on": "self-hosted",
        "timeout-minutes": timeout_minutes or _NO_LIMIT_MINUTES,
        "steps": [{"id": "command", "name": name, "run": script}],
    }
    document = {"name": name, "on": "workflow_dispatch", "jobs": {"main": job}}
    file = parse(Source("command.yml", json.dumps(document, indent=2, ensure_ascii=False)))
    raise_errors(file.errors)
    assert file.workflow
    repository = read_repository(find_root(Path()))
    base = Comparison(repository.default_branch, None, None)
    event = simulate_event(repository, EventRequest("workflow_dispatch"), base, None)
    chosen = ChosenWorkflow(file.path, name, numbers=lifecycle.numbers_for(home, event, file.path))
    loaded = LoadedWorkflows({file.path: file.workflow}, Callees())
    options = RunOptions(direct=DirectCommand(runner))
    record = lifecycle.new_record(home, config, Path.cwd(), event, [chosen], loaded, options, None)
    owned = lifecycle.create_run(
        home, config, record, loaded, lifecycle.run_secrets({}, config, True)
    )
    run = RunView(owned.lease.run, record)
    interrupted = watching.coordinate(owned, run, LineDisplay(sys.stdout, bare=True))
    (result,) = run.jobs
    reason = f" ({result.reason})" if result.reason and not result.reason.startswith('"') else ""
    print(f"Run {record.id}: {result.status}{reason}", file=sys.stderr)
    return INTERRUPTED if interrupted else int(result.status != "success")
