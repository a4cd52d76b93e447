"""What `run` and `plan` both do before anything runs."""

import argparse
from collections.abc import Collection, Sequence

from roost.cli.arguments import payload_overrides
from roost.cli.display.style import Pen
from roost.config import Config
from roost.coordinator.loading import contexts_of
from roost.coordinator.specs import environment_secrets, placer_for
from roost.errors import RoostError, suggest
from roost.planning.forewarnings import Forewarning, forewarnings
from roost.planning.preview import JobPreview, Previewer
from roost.runs.selection import Selection, select_workflows
from roost.sources.payloads import EventRequest
from roost.store.home import Home
from roost.store.record import ChosenWorkflow, RunOptions
from roost.workflow.events import ACTIVITY_TYPES


def select(
    args: argparse.Namespace, home: Home, options: RunOptions, keep_going: bool = False
) -> Selection:
    if args.event and args.event not in ACTIVITY_TYPES and not args.force:
        raise RoostError(
            f'GitHub has no event "{args.event}"; {suggest(args.event, ACTIVITY_TYPES)}'
        )
    request = EventRequest(
        args.event, args.repository, args.base, args.ref, payload_overrides(args)
    )
    inputs = dict(args.input)
    return select_workflows(
        home, args.folder, args.workflows, request, inputs, options, args.force, keep_going
    )


def preview(
    selection: Selection, chosen: ChosenWorkflow, options: RunOptions, config: Config
) -> list[JobPreview]:
    workflow = selection.loaded.workflows[chosen.path]
    previewer = Previewer(selection.loaded.callees, placer_for(config, options), options.matrix)
    contexts = contexts_of(chosen, workflow, selection.event, options)
    return previewer.preview(workflow, contexts, options.jobs)


def find_forewarnings(
    selection: Selection, previews: Sequence[JobPreview], secrets: Collection[str], config: Config
) -> list[Forewarning]:
    used = {preview.plan.environment.lower() for preview in previews if preview.plan}
    by_environment = {
        name.lower(): environment_secrets(environment)
        for name, environment in config.environments.items()
        if name.lower() in used
    }
    broken = [
        Forewarning(p.source.path, p.span.line, f"GitHub would refuse this file: {p.message}")
        for p in selection.ignored_errors
    ]
    return [*broken, *forewarnings(previews, secrets, by_environment)]


def print_forewarnings(pen: Pen, warnings: Sequence[Forewarning]) -> None:
    for warning in warnings:
        pen.indented(f"{warning.path}:{warning.line}: warning: {warning.message}", 0, "yellow")
