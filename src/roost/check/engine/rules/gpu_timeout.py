from collections.abc import Iterator

from roost.check.engine.analysis.events import enabled_jobs
from roost.check.engine.analysis.legs import placements
from roost.check.engine.analysis.machines import configured_runner, uses_gpu
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.workflow.model import flatten


def check(subject: Subject) -> Iterator[Finding]:
    for job in enabled_jobs(subject):
        limits_a_script = any(step.run and step.timeout_minutes for step in flatten(job.steps))
        if job.timeout_minutes or limits_a_script:
            continue
        for placement in placements(subject)[job.id]:
            runner = configured_runner(subject, placement)
            if uses_gpu(subject, placement) and not (runner and runner.max_minutes):
                message = f'job "{job.id}" has no time limit, so a hang holds its GPUs for 6 hours'
                yield Finding(job.span, message, 'add "timeout-minutes"')


RULE = Rule(
    "gpu-timeout",
    "A GPU job has no time limit.",
    """When one rank dies, the others often wait in a collective for ever, and the default limit is
360 minutes. On Slurm a shorter limit also starts sooner. A job counts as a GPU job by its labels,
its container's `--gpus`, or its runner in `roost.toml`. A limit on one of its scripts, or the
runner's `max-minutes`, satisfies the rule.""",
    check,
)
