"""A step activates a virtualenv, conda environment or module for later steps.

Each step is a new shell, so later steps get the system's Python and packages. An activation
is reported when its own step does nothing after it, or when it only installs or lists packages
and a later step runs Python without activating.

Activate in each step, or add the environment's `bin` folder to `$GITHUB_PATH`.
"""

import re
from itertools import pairwise

from roost.check.engine.analysis.scripts import Command, Script, run_setting, scripts_by_job
from roost.check.engine.parsed_file import ParsedFile, cached_per_job
from roost.check.engine.rule import Finding, Findings
from roost.workflow.model import Job
from roost.workflow.nodes import written

_NEEDS_PYTHON = re.compile(r"python[\d.]*|pip3?|pytest|torchrun|deepspeed|accelerate|horovodrun")
_INSTALLS = re.compile(r"\b(install|sync)\b")
_ONLY_LOOKS = re.compile(r"(echo|which) .*|\S+ (-V|--version|info|list|freeze)|nvidia-smi")
_KEEPS_IT = re.compile(r"GITHUB_(PATH|ENV)|bashrc|profile|add-path|set-env")


def check(file: ParsedFile) -> Findings:
    for scripts in scripts_by_job(file).values():
        if not any(map(_may_activate, scripts)):
            continue
        for script, following in pairwise(scripts):
            if _KEEPS_IT.search(script.text):
                break
            for command in filter(_activates, script.commands) if _may_activate(script) else ():
                user = _relying_step(file, script, command, following)
                if user and script.in_main_shell(command.syntax):
                    yield Finding(
                        script.span(command.syntax),
                        "this environment ends with its step, "
                        f"so the step on line {user.step.span.line} runs without it",
                        'activate it there too, or write: echo "PATH=$PATH" >> "$GITHUB_ENV"',
                    )


def _may_activate(script: Script) -> bool:
    return "activate" in script.text or ("module" in script.text and "load" in script.text)


def _activates(command: Command) -> bool:
    name, first = command.name, "".join(command.words[1:2])
    if name in (".", "source"):
        return first.rpartition("/")[2] == "activate"
    return (name, first) == ("module", "load") or (
        name in ("conda", "mamba", "micromamba") and first == "activate"
    )


def _relying_step(
    file: ParsedFile, script: Script, command: Command, following: Script
) -> Script | None:
    if not script.runs_something_after(command.syntax) and "activate" not in following.text:
        return following
    # Otherwise the step must only have prepared the environment, and a later one expect it.
    rest = [other.text for other in script.commands_after(command.syntax)]
    if not (any(map(_INSTALLS.search, rest)) or all(map(_ONLY_LOOKS.fullmatch, rest))):
        return None
    return _next_users(file, script.job)[script]


@cached_per_job
def _next_users(file: ParsedFile, job: Job) -> dict[Script, Script | None]:
    """For each script, the next that runs Python with no environment of its own."""
    found: dict[Script, Script | None] = {}
    user = None
    for script in reversed(scripts_by_job(file)[job.id]):
        found[script] = user
        shell = written(run_setting(file, job, script.step.shell, "shell"))
        env = file.env_of(job, script.step)
        if "{0}" in shell or "PATH" in env or "BASH_ENV" in env or _KEEPS_IT.search(script.text):
            user = None
        elif _expects_python(script):
            user = script
    return found


def _expects_python(script: Script) -> bool:
    sources = any(c.name in (".", "source") or _activates(c) for c in script.commands)
    installs = re.search(r"\binstall\b", script.text) and "pytest" not in script.text
    needs_python = any(_NEEDS_PYTHON.fullmatch(c.name) for c in script.commands)
    return needs_python and not (sources or installs or "PATH=" in script.text)
