"""A fork's code runs on a self-hosted machine.

On a public repository anyone can open a pull request, and its code then runs with the
machine's files, network and GPUs. The job's condition, and those of the jobs that it needs, are
evaluated for a stranger's fork. A test of the head repository, the author or a label satisfies the
rule, and so does an `environment`.

On GitHub a fork can also edit the workflow, so require approval for outside contributors in the
repository's settings. Ignore the rule in a private repository.
"""

from roost.check.engine.analysis.checkouts import head_checkouts
from roost.check.engine.analysis.forks import fork_can_run
from roost.check.engine.analysis.legs import leg_requirements
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    for job in file.jobs:
        if not any("self-hosted" in leg.labels for leg in leg_requirements(file)[job.id]):
            continue
        directly = "pull_request" in file.triggers and fork_can_run(file, job, "pull_request")
        if directly or any(head_checkouts(file, job)):
            yield Finding(
                job.runs_on.span if job.runs_on else job.span,
                f'any fork can run its code on a self-hosted machine, in job "{job.id}"',
                "add: if: github.event.pull_request.head.repo.full_name == github.repository",
            )
