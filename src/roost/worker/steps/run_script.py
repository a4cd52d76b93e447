"""`run:` steps, in each of GitHub's shells."""

import os
import shlex
from contextlib import suppress

from roost.errors import RoostError
from roost.worker.output.secret_forms import encode
from roost.worker.runtime.env_files import create_file
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.tasks import Task
from roost.worker.testing.collector import Collector
from roost.workflow.resolver import Resolver

_POWERSHELL = "-command \". '{0}'\""
SHELL_ARGUMENTS = {
    "bash": "--noprofile --norc -e -o pipefail {0}",
    "cmd": '/D /E:ON /V:OFF /S /C "CALL {0}"',
    "powershell": _POWERSHELL,
    "pwsh": _POWERSHELL,
    "python": "{0}",
    "sh": "-e {0}",
}
_EXTENSIONS = {"bash": ".sh", "sh": ".sh", "python": ".py", "pwsh": ".ps1", "powershell": ".ps1"}


def run_script(task: Task, process: StepProcess, resolver: Resolver, tests: Collector) -> None:
    job, step, defaults = process.job, task.step, task.scope.run_defaults
    shell = resolver.text(step.shell, "shell") or defaults.get("shell", "")
    if step.working_directory:  # Even an empty one sets the default aside.
        folder = resolver.text(step.working_directory, "working-directory")
    else:
        folder = defaults.get("working-directory", "")
    script = resolver.text(step.run, "run")
    argv = shell_command(shell) if shell else [job.executor.default_shell(), "-e", "{0}"]
    extension = _EXTENSIONS.get(argv[0], "")
    if extension == ".ps1":
        exit_as_last = r"if (Test-Path variable:\LASTEXITCODE) { exit $LASTEXITCODE }"
        script = f"$ErrorActionPreference = 'stop'\n{script}\n{exit_as_last}"
    seen_as = job.temporary_name(f"script{extension}")
    path = process.host_path(seen_as)
    cwd = os.path.normpath(os.path.join(job.workspace, folder))
    job.traces.mention(script, cwd, process.environment())
    create_file(path, encode(script))
    try:
        with tests.watching(process, task.key, script):
            process.run([argument.replace("{0}", seen_as) for argument in argv], cwd)
    finally:
        with suppress(OSError):
            os.unlink(path)  # Secrets may have been pasted into it.


def shell_command(shell: str) -> list[str]:
    """The arguments, with `{0}` where the script goes."""
    name, _, arguments = shell.strip().partition(" ")
    if not arguments and name.lower() in SHELL_ARGUMENTS:
        name = name.lower()
        arguments = SHELL_ARGUMENTS[name]
    if "{0}" not in arguments:
        hint = f'use one of {", ".join(SHELL_ARGUMENTS)}, or write "{shell} {{0}}"'
        raise RoostError(f'"{shell}" is not a shell that GitHub knows; {hint}')
    try:
        return [name, *shlex.split(arguments)]
    except ValueError:
        raise RoostError(f"the shell {shell} has a quote that is never closed") from None
