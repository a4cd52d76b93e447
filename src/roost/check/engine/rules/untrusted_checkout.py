"""A privileged trigger checks out the head of a pull request.

`pull_request_target`, `workflow_run` and `issue_comment` run with the repository's secrets
even for a fork. Once the fork's code is checked out, any build or install step hands them over.
Build under `pull_request`, and pass results to the privileged workflow as artifacts. A condition
that keeps strangers out, a step that looks up the author's access, or an `environment` satisfies
the rule.
"""

from roost.check.engine.analysis.checkouts import head_checkouts
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    for job in file.jobs:
        for span, event in head_checkouts(file, job):
            yield Finding(
                span,
                f"this checks out a fork's code under {event}, which has access to secrets",
                "use the pull_request event, or run nothing from the checkout",
            )
