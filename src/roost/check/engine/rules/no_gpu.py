"""`--gpus` is used on a runner that has no GPU.

Docker fails to start the container. GitHub's standard runners have no GPUs, and a runner in
`roost.toml` has those that its `gpus` gives it.
"""

import re

from roost.check.engine.analysis.legs import LegRequirements, leg_requirements
from roost.check.engine.analysis.runners import HOSTED, configured_runner
from roost.check.engine.analysis.scripts import scripts_by_job
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.model import Job
from roost.workflow.nodes import as_text, fields

_HINT = "run the job on a GPU runner, or drop --gpus"


def check(file: ParsedFile) -> Findings:
    for job in file.jobs:
        yield from _check_container(file, job)
        yield from _check_scripts(file, job)


def _check_container(file: ParsedFile, job: Job) -> Findings:
    if not (options := as_text(fields(job.container).get("options"))):
        return
    for leg in leg_requirements(file)[job.id]:
        is_conditional = "&&" in leg.request.container_options
        asks = leg.request.container_gpus is not None and not is_conditional
        if asks and (name := _gpuless(file, leg)):
            found = re.search(r"--gpus\S*", options.text)
            span = file.source.locate(options, *found.span()) if found else options.span
            yield Finding(span, f"the container asks for GPUs, but {name} has none", _HINT)


def _check_scripts(file: ParsedFile, job: Job) -> Findings:
    """Finds `docker --gpus` where no leg has a GPU, since a script can choose by leg."""
    names = [_gpuless(file, leg) for leg in leg_requirements(file)[job.id]]
    if not (names and all(names)):
        return
    message = f"this asks for GPUs, but {names[0]} has none"
    for script in scripts_by_job(file)[job.id]:
        for command in script.commands if "--gpus" in script.text else ():
            for word, part in zip(command.words, command.parts, strict=True):
                if "docker" in command.words[:2] and word.partition("=")[0] == "--gpus":
                    yield Finding(script.span(part), message, _HINT)


def _gpuless(file: ParsedFile, leg: LegRequirements) -> str | None:
    """The runner's name, if it is known to have no GPU."""
    if runner := configured_runner(file, leg):
        return None if runner.gpus else f'the runner "{runner.name}"'
    is_hosted = leg.is_complete and leg.labels and HOSTED.issuperset(leg.labels)
    return leg.labels[0] if is_hosted else None
