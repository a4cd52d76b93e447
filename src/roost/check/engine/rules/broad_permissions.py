from collections.abc import Iterator

from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.workflow.nodes import entries, written

_OPEN_TO_STRANGERS = {"pull_request_target", "workflow_run", "issue_comment", "issues"}


def check(subject: Subject) -> Iterator[Finding]:
    if not (workflow := subject.workflow):
        return
    for node in (workflow.permissions, *(job.permissions for job in subject.jobs)):
        if node and written(node) == "write-all":
            message = "write-all lets the token change everything"
            yield Finding(node.span, message, "list the scopes that are needed")
    heirs = [job for job in subject.jobs if job.permissions is None]
    exposed = sorted(_OPEN_TO_STRANGERS & subject.triggers.keys())
    for scope, level in entries(workflow.permissions) if len(heirs) > 1 else ():
        if written(level) == "write":
            message = f'all {len(heirs)} jobs get "{scope.text}: write"'
            yield Finding(scope.span, message, "grant it to the jobs that need it", "note")
    if exposed and heirs and workflow.permissions is None:
        message = f"strangers can cause {exposed[0]}, and the token has default permissions"
        yield Finding(subject.triggers[exposed[0]].span, message, 'add "permissions"', "note")


RULE = Rule(
    "broad-permissions",
    "The token can do more than the job needs.",
    """Every step and action of a job can use its token. `write-all` is a warning. A write scope
that several jobs inherit, and no `permissions` under an event that strangers can cause, are
notes.""",
    check,
)
