"""What a `workflow_run` event tells of the run that it follows."""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from roost.errors import RoostError
from roost.expressions.values import Object, lookup
from roost.planning.conditions import Conclusion
from roost.planning.triggers import follows
from roost.sources.events.comparison import named_ref
from roost.sources.events.request import EventRequest
from roost.sources.repository import Repository
from roost.store.home import Home
from roost.store.record import ChosenWorkflow
from roost.store.view import JobView, RunView
from roost.store.workflow_runs import find_workflow_run, triggered_workflows
from roost.times import timestamp
from roost.worker.spec import JobSpec
from roost.workflow.model import Workflow

_MOST_SEARCHED = 200  # of the newest runs, for one to follow


def jobs_of(run: RunView, workflow: ChosenWorkflow) -> list[JobView]:
    """A workflow's jobs, with those of the workflows that it calls."""
    key = next(key for key, w in triggered_workflows(run.record).items() if w == workflow)
    return [job for job in run.jobs if job.key.startswith(f"{key}/")]


def continues_on_error(job: JobView) -> bool:
    with suppress(OSError, msgspec.DecodeError):
        if job.attempt:
            spec = msgspec.json.decode(job.attempt.folder.spec.read_bytes(), type=JobSpec)
            return spec.plan.continue_on_error
    return False


def conclusion_of(jobs: Sequence[JobView]) -> Conclusion | None:
    """How a workflow with these jobs has ended, or None if it has not."""
    if not (jobs and all(job.conclusion for job in jobs)):
        return None
    if any(job.status == "failure" and not continues_on_error(job) for job in jobs):
        return "failure"
    statuses = {job.status for job in jobs}
    if "cancelled" in statuses:
        return "cancelled"
    return "skipped" if statuses == {"skipped"} else "success"


def describe(run: RunView, workflow: ChosenWorkflow, action: str) -> Object:
    """The fields of a payload's `workflow_run` that only the stored run can tell."""
    record, event, jobs = run.record, run.record.event, jobs_of(run, workflow)
    pull = event.payload.get("pull_request")
    is_completed = action == "completed"
    times = [job.ended if is_completed else job.started for job in jobs if action != "requested"]
    facts: Object = {
        "id": workflow.numbers.id,
        "run_number": workflow.numbers.number,
        "run_attempt": workflow.numbers.attempt,
        "name": workflow.name,
        "path": workflow.path,
        "event": event.name,
        "head_branch": event.branch,
        "head_sha": event.read("pull_request", "head", "sha") or event.sha,
        "conclusion": conclusion_of(jobs) if is_completed else None,
        "actor": event.payload.get("sender") or {"login": event.actor},
        "created_at": timestamp(record.created),
        "run_started_at": timestamp(record.created),
        "updated_at": timestamp(max(filter(None, times), default=record.created)),
    }
    if title := workflow.title or event.read("pull_request", "title"):
        facts["display_title"] = title
    if isinstance(pull, dict):
        facts["head_repository"] = lookup(pull, "head", "repo")
        # As on GitHub, a fork's pull request is not listed.
        is_own = lookup(pull, "head", "repo", "id") == lookup(pull, "base", "repo", "id")
        facts["pull_requests"] = [brief_pull(pull)] if is_own else []
    return facts


def brief_pull(pull: Object) -> Object:
    """A pull request as `workflow_run.pull_requests` lists it."""

    def side(name: str) -> Object:
        repo: Object = {key: lookup(pull, name, "repo", key) for key in ("id", "name", "url")}
        return {"ref": lookup(pull, name, "ref"), "sha": lookup(pull, name, "sha"), "repo": repo}

    sides: Object = {name: side(name) for name in ("head", "base")}
    return {key: pull.get(key) for key in ("id", "number", "url")} | sides


def run_to_follow(
    home: Home,
    repository: Repository,
    request: EventRequest,
    followers: Sequence[Workflow],
    workflows: Sequence[Workflow],
) -> Object:
    """The `workflow_run` of a simulated event, before the user's payload overrides it.

    It is the stored run with the given id, or else the current branch's newest of a followed
    workflow. Failing that, it is made up for the first such workflow.
    """
    action, number = request.read("action") or "completed", request.read("workflow_run", "id")
    if re.fullmatch(r"[0-9]{1,20}", number) and (found := find_workflow_run(home, int(number))):
        return describe(RunView.read(found.folder), found.workflow, action)
    if name := request.read("workflow_run", "name") or request.read("workflow", "name"):
        names, followed = [name], [w for w in workflows if w.name == name]
    else:
        triggers = [(w, t) for w in followers if (t := w.triggers.get("workflow_run"))]
        names = [name for _, trigger in triggers for name in trigger.patterns("workflows")]
        followed = [
            workflow
            for follower, trigger in triggers
            for workflow in workflows
            if workflow.path != follower.path and follows(trigger, workflow.name)
        ]
    here = str(repository.root), named_ref(repository, request).split("/", 2)[-1]
    if not number and (newest := _newest_run(home, here, {w.path for w in followed})):
        return describe(*newest, action)
    if followed:
        first = followed[0]
        event = "push" if "push" in first.triggers else next(iter(first.triggers), "push")
        return {"name": first.name, "path": first.path, "event": event}
    return {"name": names[0]} if names else {}


def _newest_run(
    home: Home, here: tuple[str, str], paths: set[str]
) -> tuple[RunView, ChosenWorkflow] | None:
    """The newest ended run of one of those workflows, from that folder and branch."""
    for run_id in home.run_ids()[:_MOST_SEARCHED] if paths else ():
        with suppress(RoostError):  # damaged, or just pruned
            record = home.run(run_id).read_record()
            if (record.directory, record.event.branch) != here:
                continue
            for workflow in (w for w in triggered_workflows(record).values() if w.path in paths):
                run = RunView.read(home.run(run_id))
                if conclusion_of(jobs_of(run, workflow)):
                    return run, workflow
    return None
