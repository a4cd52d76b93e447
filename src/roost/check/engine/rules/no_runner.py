from collections.abc import Iterator

from roost.check.engine.analysis.legs import placements
from roost.check.engine.analysis.machines import HOSTED, choose
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.planning.runners import NoRunnerError, OtherSystemError


def check(subject: Subject) -> Iterator[Finding]:
    for job in subject.jobs:
        for placement in placements(subject)[job.id]:
            asks = any("=" in label for label in placement.labels)
            can_tell = placement.is_complete and (subject.surroundings.runners or asks)
            if not (job.runs_on and can_tell):
                continue
            try:
                choose(subject, placement.request)
            except OtherSystemError:
                continue
            except NoRunnerError as error:
                is_unmatched = str(error).startswith("no runner")
                if is_unmatched and not subject.surroundings.runners:
                    continue
                yield Finding(
                    job.runs_on.span,
                    f'job "{job.id}" cannot be placed: {error}',
                    "change the labels, or the runners in roost.toml",
                    "note" if HOSTED.issuperset(placement.labels) and is_unmatched else "warning",
                )


RULE = Rule(
    "no-runner",
    "No runner in `roost.toml` can meet a job's labels and resources.",
    """Each leg is matched to a runner just as `roost run` would match it, limits such as `max-gpus`
included. A job that GitHub's own runners would serve is a note. With no runners configured, only
malformed requests such as `mem=lots` are reported.""",
    check,
)
