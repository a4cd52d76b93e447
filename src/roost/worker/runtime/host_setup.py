"""The environment that a job starts from: its allotment, and its runner's `setup` and `env`."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.executors.environment import DEFAULTS, for_steps, package_cache, select
from roost.executors.host.executor import HostExecutor, isolating_variables
from roost.executors.host.shims import shim_folder
from roost.executors.path_limits import fault_for_programs
from roost.processes import MARKER
from roost.worker.output.recorder import StepLog
from roost.worker.runtime import amd_gpus
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import StepStoppedError, Watch

_FROM_SLURM = ("SLURM*", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES")
_SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL", "HOME")
# `module` and `conda activate` are shell functions, which only a login shell is sure to have.
_SETUP = """
env -0 >&"$ROOST_FD"; printf '\\0' >&"$ROOST_FD"
set -e
{script}
env -0 >&"$ROOST_FD"
"""


def runner_environment(
    spec: JobSpec, secrets: JobSecrets, log: StepLog | None, watch: Watch = lambda: None
) -> dict[str, str]:
    runner_env = {MARKER: spec.marker}
    if spec.gpus is not None:
        # Leases count GPUs as NVML does, and CUDA must agree.
        runner_env |= {
            "CUDA_VISIBLE_DEVICES": ",".join(spec.gpus),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }
    elif spec.runner.backend == "slurm":
        runner_env |= select(os.environ, _FROM_SLURM)
        runner_env |= amd_gpus.corrected_variables(runner_env, spec.runner.gpus > 0)
    runner_env |= secrets.runner_env
    if spec.runner.setup:
        runner_env |= _run_setup(spec, secrets.environ | runner_env, log, watch)
    return runner_env


def _run_setup(
    spec: JobSpec, env: dict[str, str], log: StepLog | None, watch: Watch
) -> dict[str, str]:
    """The variables that the script changed."""
    import tempfile

    with tempfile.TemporaryFile() as dump, tempfile.TemporaryFile() as output:
        path = f"export PATH=$ROOST_PATH:$PATH\n{spec.runner.setup}"
        process = subprocess.Popen(
            ["bash", "--login", "-c", _SETUP.format(script=path)],
            env=env | {"ROOST_FD": str(dump.fileno()), "ROOST_PATH": env.get("PATH", os.defpath)},
            pass_fds=[dump.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        code = _wait(process, watch)
        output.seek(0)
        dump.seek(0)
        if log and (printed := output.read()):
            log.write(printed.removesuffix(b"\n") + b"\n")
        before, _, after = os.fsdecode(dump.read()).partition("\0\0")
    if code or not after:
        raise RoostError(f'the setup of the runner "{spec.runner.name}" exited with {code}')
    changed = (entry.partition("=") for entry in set(after.split("\0")) - set(before.split("\0")))
    return {name: value for name, _, value in changed if name and name not in _SHELL_STATE}


def _wait(process: "subprocess.Popen[bytes]", watch: Watch) -> int:
    while not (interruption := watch()):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
    process.kill()
    raise StepStoppedError(interruption)


def job_shims(spec: JobSpec, user: Mapping[str, str]) -> Path:
    return shim_folder(spec.home.cache, spec.host, user, spec.directory)


def _usable_shims(spec: JobSpec, user: Mapping[str, str]) -> Path:
    """The job's shims, in its own folder if ROOST_HOME cannot be on PATH. Raises if neither can."""
    root, is_home_unfit = spec.folders.root, fault_for_programs(spec.home.root)
    if (spec.host.virtualenv or is_home_unfit) and (fault := fault_for_programs(root)):
        either = "ROOST_HOME or " if root.is_relative_to(spec.home.work) else ""
        hint = f"set {either}scratch under [storage] to another folder"
        raise RoostError(f"{fault}, and this job would use and change your own Python; {hint}")
    if is_home_unfit:
        return shim_folder(root, spec.host, user, spec.directory)
    return job_shims(spec, user)


def open_host(
    spec: JobSpec, secrets: JobSecrets, runner_env: Mapping[str, str], keep_fds: Sequence[int]
) -> HostExecutor:
    user, folders = {**secrets.environ, **runner_env}, spec.folders
    if spec.mode.inherits_environment:
        return HostExecutor(folders, user, user, keep_fds)
    shims, caches = _usable_shims(spec, user), package_cache(spec.home.cache, spec.trusted)
    isolating = isolating_variables(folders, spec.host, user, shims, caches)
    # The runner's own variables win, except PATH, which the isolating one has built upon.
    env = DEFAULTS | for_steps(secrets.environ, spec.host.pass_env) | isolating | dict(runner_env)
    return HostExecutor(folders, env | {"PATH": isolating["PATH"]}, user, keep_fds)
