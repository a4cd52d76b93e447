"""No runner in `roost.toml` can meet a job's labels and resources.

Each leg is matched to a runner just as `roost run` would match it, limits such as `max-gpus`
included. A job that GitHub's own runners would serve is a note. With no runners configured, only
malformed requests such as `mem=lots` are reported.
"""

from roost.check.engine.analysis.legs import leg_requirements
from roost.check.engine.analysis.runners import HOSTED, choose
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.planning.runners import NoRunnerError, OtherSystemError


def check(file: ParsedFile) -> Findings:
    for job in file.jobs:
        for leg in leg_requirements(file)[job.id]:
            asks = any("=" in label for label in leg.labels)
            can_tell = leg.is_complete and (file.config.runners or asks)
            if not (job.runs_on and can_tell):
                continue
            try:
                choose(file, leg.request)
            except OtherSystemError:
                continue
            except NoRunnerError as error:
                is_unmatched = str(error).startswith("no runner")
                if is_unmatched and not file.config.runners:
                    continue
                yield Finding(
                    job.runs_on.span,
                    f'job "{job.id}" cannot be placed: {error}',
                    "change the labels, or the runners in roost.toml",
                    "note" if HOSTED.issuperset(leg.labels) and is_unmatched else "warning",
                )
