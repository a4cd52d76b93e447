"""Makes a workflow of one job out of a command, so that it can be stored and run like any other."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from roost.planning.event import Event
from roost.planning.legs import NO_LIMIT_MINUTES
from roost.runs.lifecycle import numbers_for
from roost.runs.request import Command, Frozen
from roost.sources.events.comparison import Comparison
from roost.sources.events.request import EventRequest
from roost.sources.events.simulation import simulate_event
from roost.sources.repository import find_root, read_repository
from roost.store.home import Home
from roost.store.record import CODE, ChosenWorkflow, DirectCommand, RunOptions
from roost.store.view import RunView
from roost.training.request.sweep import describe, variable

_PATH = "command.yml"


def as_workflow(home: Home, command: Command) -> Frozen:
    name = _literal(command.name)
    job: dict[str, object] = {
        "name": name,
        "runs-on": "self-hosted",
        "timeout-minutes": command.timeout_minutes or NO_LIMIT_MINUTES,
        "steps": [{"id": "command", "name": name, "run": _script(command)}],
    }
    if command.sweep:
        matrix = {key: list(map(_literal, values)) for key, values in command.sweep.items()}
        values = {key: f"${{{{ matrix['{key}'] }}}}" for key in matrix}
        job["name"] = describe(values)
        job["strategy"] = {"fail-fast": False, "matrix": matrix}
        job["env"] = {variable(key): value for key, value in values.items()}
    runner = replace(command.placement, env=dict.fromkeys(command.placement.env, ""))
    direct = DirectCommand(runner, command.requeues, command.image, command.folders)
    options = RunOptions(parallel=command.parallel, direct=direct)
    frozen = freeze_jobs(home, command.folder, command.name, {"main": job}, options)
    return replace(frozen, event=_with_edits(frozen.event, command.folder))


def event_of_rerun(earlier: RunView) -> Event:
    """The earlier run's event. A command that was not frozen runs on its folder as it is now."""
    from roost.sources.frozen_view import COPIES

    record = earlier.record
    if not record.options.direct or (earlier.folder.path / CODE / COPIES).exists():
        return record.event
    return _with_edits(record.event, record.directory)


def _with_edits(event: Event, folder: str) -> Event:
    """A command's event, saying whether the code in its folder now is other than its commit's."""
    from roost.sources.code_stamps import has_edits, project_of

    if not event.sha.strip("0"):
        return event
    edited = has_edits(project_of(Path(folder)), event.sha)
    return replace(event, head=event.sha, has_edits=edited)


def job_key(command: Command, index: int) -> str:
    """The key that a job of the command will have in its run."""
    return f"command/main.{index}" if command.sweep else "command/main"


def _script(command: Command) -> str:
    """The step's shell script. A sweep's values reach it as variables, so they are never code."""
    lines = []
    if command.is_frozen:
        from roost.sources.frozen_view import COPIES

        code = f"$ROOST_HOME/runs/$ROOST_RUN_ID/{CODE}"
        lines.append(f'export PYTHONPATH="{code}${{PYTHONPATH:+:$PYTHONPATH}}"')
        lines.append(f'export ROOST_FROZEN_DIR="{code}/{COPIES}"{shlex.quote(command.folder)}')
    values = [f'--combination={key}="${variable(key)}"' for key in command.sweep]
    words = [*map(shlex.quote, command.argv), *values, *map(shlex.quote, command.arguments)]
    # Split in two, a "${{" in an argument is the same to the shell and no expression to GitHub.
    return "\n".join([*lines, " ".join(["exec", *words])]).replace("${{", "${''{")


def _literal(text: str) -> str:
    """The text as a workflow must write it, for it to be no expression."""
    return "${{ '" + text.replace("'", "''") + "' }}" if "${{" in text else text


def freeze_jobs(
    home: Home, folder: str, name: str, jobs: Mapping[str, object], options: RunOptions
) -> Frozen:
    """A workflow of these jobs, which has no file and no source to check out."""
    written = name.replace("${{", "$ {{")  # It may hold no expression. The run's title is `name`.
    document = {"name": written, "on": "workflow_dispatch", "jobs": jobs}
    repository = read_repository(find_root(Path(folder)))
    base = Comparison(repository.default_branch)
    event = simulate_event(repository, EventRequest("workflow_dispatch"), base)
    return Frozen(
        directory=folder,
        event=event,
        workflows=(ChosenWorkflow(_PATH, name, numbers=numbers_for(home, event, _PATH)),),
        texts={_PATH: json.dumps(document, indent=2, ensure_ascii=False)},
        unreachable={},
        options=options,
        snapshot=None,
    )
