"""A PyTorch container has only Docker's 64 MB of shared memory.

DataLoader workers and NCCL pass tensors through `/dev/shm`. When it fills, they die with
"Bus error", usually only once the batches are large. Add `--shm-size=8g` or `--ipc=host` to the
container's `options`. It is a note for a job that has no GPU and runs no tests or training.
"""

import re

from roost.check.engine.analysis.events import enabled_jobs
from roost.check.engine.analysis.legs import leg_requirements
from roost.check.engine.analysis.runners import uses_gpu
from roost.check.engine.analysis.scripts import Command, Script, scripts_by_job
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.model import Job
from roost.workflow.nodes import fields, items, written

# The owner's name says too little: "pytorch/" also publishes images that only build and lint.
_TORCH_IMAGE = re.compile(r"(?i)(torch|deepspeed|vllm)[^/]*$|nvidia/nemo")
_RUNS_MODELS = re.compile(
    r"(?!.*\binstall\b)(.*\b(pytest|unittest|tox|nox)\b|make .*test"
    r"|((python[\d.]*|bash|sh) )?(\S*/)?(run_?)?(test|train|bench)\S*\.(py|sh)\b)"
)
_TORCH_COMMAND = re.compile(r"\b(torchrun|deepspeed |accelerate launch|torch\.distributed)")
_ENLARGED = re.compile(r"--shm-size|--ipc[= ]+[\"']?host|/dev/shm|\$")  # "$" may hide any of these
_MESSAGE = "this PyTorch container has Docker's default 64 MB of shared memory"
_HINT = "add the option --shm-size=8g, or --ipc=host"


def check(file: ParsedFile) -> Findings:
    for job in enabled_jobs(file):
        yield from _check_container(file, job)
        for script in scripts_by_job(file)[job.id]:
            for command in script.commands if "--gpus" in script.text else ():
                if _is_docker_run_with_default_shm(command):
                    yield Finding(script.span(command.parts[0]), _MESSAGE, _HINT)


def _check_container(file: ParsedFile, job: Job) -> Findings:
    keys = fields(job.container)
    if not job.container or any("/dev/shm" in written(v) for v in items(keys.get("volumes"))):
        return
    scripts = scripts_by_job(file)[job.id]
    trains = any(_TORCH_COMMAND.search(script.text) for script in scripts)
    for leg in leg_requirements(file)[job.id]:
        is_torch = (trains or _TORCH_IMAGE.search(leg.image)) and "builder" not in leg.image
        if leg.image and is_torch and not _ENLARGED.search(leg.request.container_options):
            has_work = uses_gpu(file, leg) or any(map(_runs_models, scripts))
            is_at_risk = trains or (has_work and "cpu" not in leg.image)
            span = (keys.get("image") or job.container).span
            yield Finding(span, _MESSAGE, _HINT, "warning" if is_at_risk else "note")


def _runs_models(script: Script) -> bool:
    return any(_RUNS_MODELS.match(command.text) for command in script.commands)


def _is_docker_run_with_default_shm(command: Command) -> bool:
    if "docker run" not in " ".join(command.words[:3]) or "--gpus" not in command.text:
        return False
    image = next((at for at, word in enumerate(command.words) if _TORCH_IMAGE.search(word)), None)
    may_hide_options = any(word.startswith("$") for word in command.words[:image])
    is_enlarged = _ENLARGED.search(command.text.replace("$", ""))
    return image is not None and not (may_hide_options or is_enlarged)
