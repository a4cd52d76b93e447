from collections.abc import Iterator

from roost.check.engine.analysis.checkouts import head_checkouts
from roost.check.engine.analysis.forks import fork_can_run
from roost.check.engine.analysis.legs import placements
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    for job in subject.jobs:
        if not any("self-hosted" in p.labels for p in placements(subject)[job.id]):
            continue
        directly = "pull_request" in subject.triggers and fork_can_run(subject, job, "pull_request")
        if directly or any(head_checkouts(subject, job)):
            yield Finding(
                job.runs_on.span if job.runs_on else job.span,
                f'any fork can run its code on a self-hosted machine, in job "{job.id}"',
                "add: if: github.event.pull_request.head.repo.full_name == github.repository",
            )


RULE = Rule(
    "untrusted-runner",
    "A fork's code runs on a self-hosted machine.",
    """On a public repository anyone can open a pull request, and its code then runs with the
machine's files, network and GPUs. The job's condition, and those of the jobs that it needs, are
evaluated for a stranger's fork. A test of the head repository, the author or a label satisfies the
rule, and so does an `environment`.

On GitHub a fork can also edit the workflow, so require approval for outside contributors in the
repository's settings. Ignore the rule in a private repository.""",
    check,
)
