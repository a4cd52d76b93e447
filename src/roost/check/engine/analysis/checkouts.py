"""Steps that check out this commit, and steps that check out a fork's."""

import posixpath
import re
from collections.abc import Iterator

from roost.check.engine.analysis.forks import fork_can_run, results_for_a_fork
from roost.check.engine.analysis.mentions import Mentions
from roost.check.engine.analysis.scripts import scripts_by_job
from roost.check.engine.parsed_file import ParsedFile, action_name, cached_per_job
from roost.workflow.model import Job, Step, flatten
from roost.workflow.nodes import Expression, Node, Span, fields, written

_OWN_REF = re.compile(r"(\$\{\{ *github\.(sha|ref|head_ref|event\.pull_request\.head\.\w+) *\}\})?")
_PULL_REF = r"\bpull/.+/(head|merge)\b|gh pr checkout"
# The events that have secrets even for a fork, and how a ref names the fork's code under each.
_HEADS = {
    "pull_request_target": rf"request\.(head\.(sha|ref)|merge_commit_sha)|head_ref|{_PULL_REF}",
    "workflow_run": rf"workflow_run\.(head_sha|head_branch|head_commit\.id)|{_PULL_REF}",
    "issue_comment": rf"outputs\.\w*head[._-]?(sha|ref)|{_PULL_REF}",
}
_SWITCHES_COMMIT = re.compile(r"(git checkout|git switch|gh pr checkout)( |$)")
_RUNS_ITS_ARGUMENT = r"cd|pushd|install|build|make|bash|sh|source|node|pytest|python[\d.]*"


def checkout_folder(step: Step) -> str | None:
    """Where the step puts the files of this commit, if that is what it does."""
    if action_name(step) != "actions/checkout":
        return None
    given = {key.lower(): written(value) for key, value in fields(step.inputs).items()}
    is_this_commit = "repository" not in given and _OWN_REF.fullmatch(given.get("ref", ""))
    path = given.get("path", ".")
    return posixpath.normpath(path) if is_this_commit and "$" not in path else None


def head_checkouts(file: ParsedFile, job: Job) -> Iterator[tuple[Span, str]]:
    """Where the job checks out a stranger's code, and under which privileged event."""
    events = [event for event in _HEADS if event in file.triggers]
    if not events:
        return
    for step, span, ref in _checkouts(file, job):
        for event in events:
            is_head = re.search(_HEADS[event], _for_a_fork(ref, event))
            if is_head and fork_can_run(file, job, event, step.condition):
                yield span, event
                break


def _for_a_fork(ref: Node | str, event: str) -> str:
    """Its text, without the alternatives that only the repository's own branches get."""
    if isinstance(ref, Expression):
        results = results_for_a_fork(ref.tree, event)
        return " ".join(ref.text[result.start : result.end] for result in results)
    return ref if isinstance(ref, str) else written(ref)


def _checkouts(file: ParsedFile, job: Job) -> Iterator[tuple[Step, Span, Node | str]]:
    """The checkout steps, each with the input or commands that say what is checked out."""
    for step in flatten(job.steps):
        ref = fields(step.inputs).get("ref")
        if action_name(step) == "actions/checkout" and ref and _may_be_run(file, job, step):
            yield step, ref.span, ref
    for script in scripts_by_job(file)[job.id]:
        fetches = [c.text for c in script.commands if c.words[:2] == ("git", "fetch")]
        for command in script.commands:
            if _SWITCHES_COMMIT.match(command.text):
                yield script.step, script.span(command.syntax), " ".join((command.text, *fetches))


def _may_be_run(file: ParsedFile, job: Job, checkout: Step) -> bool:
    """Whether the checkout may be run. One in a side folder that no step uses is only data."""
    folder = written(fields(checkout.inputs).get("path")).removeprefix("./").rstrip("/")
    if folder in ("", ".") or "$" in folder or job.run_defaults:
        return True
    name = rf"(\S*/)?{re.escape(folder)}(?![\w-])"
    runs = re.compile(rf"(?m)(^|[;&|] *|\b({_RUNS_ITS_ARGUMENT}) +(-\S+ +)*)[\"']?{name}")
    return any(map(runs.search, _uses_of_files(file, job).candidates(folder)))


@cached_per_job
def _uses_of_files(file: ParsedFile, job: Job) -> Mentions:
    others = (step for step in flatten(job.steps) if action_name(step) != "actions/checkout")
    return Mentions(
        written(node)
        for step in others
        for node in (step.run, step.uses, step.working_directory, *fields(step.inputs).values())
    )
