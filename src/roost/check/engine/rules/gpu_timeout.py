"""A GPU job has no time limit.

When one rank dies, the others often wait in a collective for ever, and the default limit is
360 minutes. On Slurm a shorter limit also starts sooner. A job counts as a GPU job by its labels,
its container's `--gpus`, or its runner in `roost.toml`. A limit on one of its scripts, or the
runner's `max-minutes`, satisfies the rule.
"""

from roost.check.engine.analysis.events import enabled_jobs
from roost.check.engine.analysis.legs import leg_requirements
from roost.check.engine.analysis.runners import configured_runner, uses_gpu
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.model import flatten


def check(file: ParsedFile) -> Findings:
    for job in enabled_jobs(file):
        limits_a_script = any(step.run and step.timeout_minutes for step in flatten(job.steps))
        if job.timeout_minutes or limits_a_script:
            continue
        for leg in leg_requirements(file)[job.id]:
            runner = configured_runner(file, leg)
            if uses_gpu(file, leg) and not (runner and runner.max_minutes):
                message = f'job "{job.id}" has no time limit, so a hang holds its GPUs for 6 hours'
                yield Finding(job.span, message, 'add "timeout-minutes"')
