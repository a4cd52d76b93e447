"""`roost plan`: shows which jobs would run, and where."""

import argparse
import sys
from collections.abc import Sequence

from roost.ansi import printable
from roost.cli import arguments
from roost.cli.display.style import Pen
from roost.cli.display.summary import print_forewarnings
from roost.config import load_config
from roost.coordinator.loading import choose
from roost.expressions.values import Unknown, Value, is_known
from roost.planning.event import RunNumbers
from roost.planning.forewarnings import Forewarning
from roost.planning.preparation import Split
from roost.planning.preview import JobPreview
from roost.planning.runners import describe_runner
from roost.runs.selection import Selection, select_workflows
from roost.store.home import Home
from roost.store.secrets import obtain_secrets
from roost.worker.lacks import Lacks
from roost.workflow.problems import raise_errors

add_arguments = arguments.add_workflow_options
_STATUS_LIKE = {"run": "success", "maybe": "queued", "skip": "skipped", "fail": "failure"}
_WORDS = {"run": "runs", "maybe": "may run", "skip": "is skipped", "fail": "cannot run"}


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    home, config = Home.locate(), load_config()
    tree = arguments.working_tree(args, config)
    selection = select_workflows(home, config, tree, keep_going=True)
    options = tree.options
    secrets = {*obtain_secrets([], args.secret_file), *map(str.upper, options.secret_names)}
    previews, warnings = {}, selection.source_warnings()
    for path, workflow in selection.loaded.workflows.items():
        chosen = choose(workflow, selection.event, options, tree.inputs, RunNumbers(), True)
        previews[path] = selection.preview(chosen, config)
        for name in (name for name, value in chosen.inputs.items() if isinstance(value, Unknown)):
            line = workflow.triggers[selection.event.name].span.line
            warnings.append(Forewarning(path, line, f"a run needs --input {name}=VALUE"))
    jobs = [job for listed in previews.values() for job in listed]
    selection.check_skipped_steps(jobs)
    warnings += selection.forewarnings(jobs, secrets, config)
    has_containers = (options.containers or config.containers.runtime) != "host"
    warnings += Lacks(home, config, selection.repository.root, has_containers).warnings(jobs)
    nothing = all(job.verdict == "skip" for job in jobs)
    if args.json:
        arguments.print_json(_report(selection, jobs, warnings))
    else:
        pen = Pen(sys.stdout)
        _print_plan(pen, selection, previews)
        print_forewarnings(pen, warnings)
        if nothing and not selection.errors:
            pen.line(pen.paint("NOTHING WOULD RUN. The reasons are above.", "yellow"))
    sys.stdout.flush()
    raise_errors(selection.errors)
    return int(nothing and args.strict)


def _print_plan(pen: Pen, selection: Selection, previews: dict[str, list[JobPreview]]) -> None:
    event = selection.event
    pen.line(printable(f"Event: {event.name} on {event.ref} of {event.repository}\n"))
    for path, jobs in previews.items():
        pen.line(pen.paint(printable(path), "bold"))
        for job in jobs:
            facts = [_WORDS[job.verdict]]
            if job.runner:
                facts.append(f"on {describe_runner(job.runner)}")
            if image := _image(job):
                facts.append(f"in {image}")
            if job.job.needs and job.verdict != "skip":
                facts.append(f"after {', '.join(need.text for need in job.job.needs)}")
            told = pen.paint(printable(" ".join(facts)), "dim")
            pen.line(f"  {pen.symbol(_STATUS_LIKE[job.verdict])} {printable(job.name)} {told}")
            pen.indented(job.reason, 6)
            pen.indented(job.review, 6)
            pen.indented(str(job.split), 6)
        pen.line()
    for workflow in selection.left_out:
        pen.indented(f"{workflow.path} is not triggered: {workflow.not_triggered}", 0, "dim")


def _image(job: JobPreview) -> str:
    return (job.plan and job.plan.image) or (job.runner and job.runner.image) or ""


def _report(
    selection: Selection, jobs: Sequence[JobPreview], warnings: Sequence[Forewarning]
) -> object:
    left_out = {workflow.path: workflow.not_triggered for workflow in selection.left_out}
    return {
        "event": selection.event.name,
        "workflows": [
            {"path": path, "not_triggered": left_out.get(path)}
            for path in (*selection.loaded.workflows, *left_out)
        ],
        "jobs": list(map(_job_report, jobs)),
        "warnings": warnings,
    }


def _job_report(job: JobPreview) -> Value:
    runner, split = job.runner, job.split if isinstance(job.split, Split) else None
    return {
        "id": job.id,
        "name": job.name,
        "workflow": job.workflow.path,
        "line": job.job.span.line,
        "verdict": job.verdict,
        "reason": job.reason,
        "review": job.review or None,
        "needs": [need.text for need in job.job.needs],
        "matrix": job.matrix if is_known(job.matrix) else None,
        "image": _image(job) or None,
        "runner": runner.name if runner else None,
        "backend": runner.backend if runner else None,
        "gpus": runner.gpus if runner else None,
        "nodes": runner.nodes if runner else None,
        "prepare_on": split.runner.name if split else None,
        "prepare_until": split.last if split else None,
    }
