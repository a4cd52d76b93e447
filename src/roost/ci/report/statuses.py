"""A run as commit statuses: one for each job, and one for each workflow as a whole.

A status cannot be taken back, and neither forge has a state for "not run here". So a job gets its
status only once it is certain to be for this site, and other systems' jobs get none.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import PurePosixPath
from urllib.parse import quote

import msgspec

from roost.ci.state.outbox import Notice, Outbox, Report, Target
from roost.expressions.values import is_primitive, to_string
from roost.forges.base import State, Status
from roost.planning.environments import awaited_review
from roost.runs.followed_runs import continues_on_error
from roost.store.run_folder import new_run_id
from roost.store.view import JobView, RunView
from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import expressions_in, fields, scalars

PREFIX = "roost / "
NOT_RUN_HERE = "not run here"
INFRASTRUCTURE = "infrastructure failure"
_LONGEST_LABEL = 200
_MOST_WORKFLOWS = 50  # A fork can bring any number, and each status is a request.
_OTHER_SYSTEM = re.compile("windows|macos", re.IGNORECASE)
_STATES: dict[str, State] = {
    "success": "success",
    "failure": "failure",
    "cancelled": "error",
    "skipped": "skipped",
}
_WORDS = {"success": "passed", "failure": "failed"}


def workflow_context(path: str, event: str) -> str:
    return _context(_stem(path), event)


def announce(
    outbox: Outbox, target: Target, paths: Sequence[str], state: State, summary: str, markdown: str
) -> None:
    """Tell the forge why these workflows have no run."""
    contexts = (workflow_context(path, target.event) for path in paths[:_MOST_WORKFLOWS])
    statuses = tuple(Status(context, state, summary) for context in contexts)
    outbox.put(new_run_id(), Report(target, Notice(statuses, markdown)))


def job_url(public_url: str, run: RunView, job: JobView) -> str:
    return f"{public_url}/runs/{run.record.id}/jobs/{quote(job.key)}"


def jobs_by_workflow(run: RunView) -> dict[str, list[JobView]]:
    """The jobs by workflow path. A called workflow's jobs count as its caller's."""
    found: dict[str, list[JobView]] = {}
    for job in run.jobs:
        found.setdefault(run.lineage(job)[0].workflow, []).append(job)
    return found


def certain_jobs(workflows: Iterable[Workflow]) -> set[tuple[str, str]]:
    """Workflow and id of each job that will neither expand nor turn out to be another system's."""

    def is_for_linux(job: Job) -> bool:
        labels = scalars(fields(job.runs_on).get("labels", job.runs_on))
        is_known = not job.uses and not any(expressions_in(job.runs_on))
        return is_known and not any(_OTHER_SYSTEM.search(label.text) for label in labels)

    return {
        (workflow.path, job.id)
        for workflow in workflows
        for job in workflow.jobs.values()
        if not job.strategy and all(map(is_for_linux, [job, *workflow.ancestors(job)]))
    }


def outcome(run: RunView, job: JobView) -> str:
    """A job's result in a word or three: "passed", "running", "not run here"."""
    if job.failure_kind == "infrastructure":
        return INFRASTRUCTURE
    pending, seen = [job], {job.key}
    while job.status == "skipped" and pending:
        if (other := pending.pop()).reason.startswith(NOT_RUN_HERE):
            return NOT_RUN_HERE
        needs = (run.by_key[key] for key in other.listing.needs if key in run.by_key)
        leaves = [leaf for need in needs for leaf in need.leaves() if leaf.key not in seen]
        seen.update(leaf.key for leaf in leaves)
        pending += (leaf for leaf in leaves if leaf.status == "skipped")
    return _WORDS.get(job.status, job.status)


def overall(run: RunView, jobs: list[JobView]) -> tuple[State, str]:
    counts = Counter(outcome(run, job) if job.conclusion else "to go" for job in jobs)
    text = ", ".join(f"{count} {word}" for word, count in sorted(counts.items()))
    if counts["to go"]:
        return "pending", text
    if any(job.status == "failure" and not continues_on_error(job) for job in jobs):
        return "failure", text
    if counts["passed"] + counts["failed"] + counts[INFRASTRUCTURE] and not counts["cancelled"]:
        return "success", text
    return ("error" if counts["cancelled"] or counts[NOT_RUN_HERE] else "skipped"), text


def statuses_of(
    run: RunView, public_url: str, certain: set[tuple[str, str]], shown: Mapping[str, State]
) -> list[Status]:
    """The run's statuses, each workflow's after its jobs'. `shown` is what the commit has."""
    event = run.record.event.name
    found: list[Status] = []
    for path, jobs in jobs_by_workflow(run).items():
        own: dict[str, Status] = {}
        for job in jobs:
            label = f"{_stem(path)} / {_label(run, job)}"
            context = _context(label, event)
            context = _context(f"{label} [{job.key}]", event) if context in own else context
            word, url = outcome(run, job), job_url(public_url, run, job)
            if word == NOT_RUN_HERE:
                continue
            is_placed = job.attempt or job.cause not in ("", "group", "max-parallel")
            if job.conclusion or is_placed or (path, job.listing.id) in certain:
                state = _STATES.get(job.status, "pending")
                own[context] = Status(context, state, _describe(job, word), url)
        found += own.values()
        context = workflow_context(path, event)
        if own or shown.get(context) == "pending":
            state, text = overall(run, jobs)
            # GitHub allows 1,000 statuses for a context, and asks for a second between them.
            if state == "pending":
                waits = any(job.awaited_review for job in jobs)
                text = "Waiting for a review" if waits else "In progress"
            found.append(Status(context, state, text, f"{public_url}/runs/{run.record.id}"))
    return found


def _describe(job: JobView, word: str) -> str:
    if asked := job.awaited_review:
        return f"Waiting for {awaited_review(asked.environment, asked.reviewers)}"
    if not job.conclusion:
        return "Running" if job.status == "running" else "Waiting to start"
    if job.status == "success" and job.started:
        minutes, seconds = divmod(round(max(0.0, job.conclusion.time - job.started)), 60)
        return f"Passed in {minutes} min {seconds} s" if minutes else f"Passed in {seconds} s"
    reason = job.reason.partition("\n")[0]
    return f"{word.capitalize()}: {reason}" if reason else word.capitalize()


def _label(run: RunView, job: JobView) -> str:
    """Name a job by ids and matrix values. Its `name` may change as the run goes on."""
    label = ""
    for listing in run.lineage(job):
        if listing.matrix is None:
            label += f" / {listing.id.rpartition('/')[2]}"
        else:
            values = (
                to_string(value) if is_primitive(value) else msgspec.json.encode(value).decode()
                for value in listing.matrix.values()
            )
            label += f" ({', '.join(values)})"
    return label.removeprefix(" / ")


def _stem(path: str) -> str:
    """A workflow's file name, less `.yml`. `.yaml` stays, since both files can exist."""
    return PurePosixPath(path).name.removesuffix(".yml")


def _context(label: str, event: str) -> str:
    if len(label) > _LONGEST_LABEL:
        label = f"{label[:_LONGEST_LABEL]}~{sha256(label.encode()).hexdigest()[:8]}"
    return f"{PREFIX}{' '.join(label.split())} ({event})"
