"""Takes the settings from the variables of a Magpie submission script."""

import re
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from roost.errors import RoostError
from roost.slurm.allocation import Allocation
from roost.training.request.kinds import KINDS, program_for
from roost.training.request.rank_counts import read_counts
from roost.training.request.settings import Program, Settings

_DEFAULT_SHUTDOWN_MINUTES = "30"


def settings_from(env: Mapping[str, str]) -> Settings:
    if (setup := env.get("TENSORFLOW_HOROVOD_SETUP")) != "yes":
        found = "is not exported" if setup is None else f'is "{setup}"'
        raise RoostError(f'TENSORFLOW_HOROVOD_SETUP {found}; it must be "yes"')
    shutdown = env.get("MAGPIE_SHUTDOWN_TIME") or _DEFAULT_SHUTDOWN_MINUTES
    if not shutdown.isdecimal():
        raise RoostError(f'MAGPIE_SHUTDOWN_TIME is "{shutdown}"; it must be a number of minutes')
    tasks = env.get("SLURM_NTASKS_PER_NODE", "")
    settings = Settings(
        program=_program(env),
        framework="horovod",
        python=env.get("MAGPIE_PYTHON", ""),
        mpirun_options=tuple(_words(env, "MPIRUN_OPTIONS")),
        pre=_hooks(env, "MAGPIE_PRE_JOB_RUN", "MAGPIE_PRE_EXECUTE_RUN"),
        post=_hooks(env, "MAGPIE_POST_EXECUTE_RUN", "MAGPIE_POST_JOB_RUN"),
        warn_before=60 * int(shutdown),
    )
    counts = read_counts(settings)
    if tasks.isdecimal() and not (counts.total or counts.per_node):
        return replace(settings, per_node=int(tasks))
    return settings


def node_variables(env: Mapping[str, str], allocation: Allocation, node: int) -> dict[str, str]:
    """What Magpie tells its scripts about the job."""
    limit = allocation.time_limit
    return {
        "MAGPIE_CLUSTER_NODERANK": str(node),
        "MAGPIE_NODE_COUNT": str(len(allocation.names)),
        "MAGPIE_NODELIST": env.get("SLURM_JOB_NODELIST", ""),
        "MAGPIE_JOB_NAME": re.sub(r"[\s$]", "_", env.get("SLURM_JOB_NAME", "")),  # used in paths
        "MAGPIE_TIMELIMIT_MINUTES": f"{limit // 60:.0f}" if limit else "",
        "MAGPIE_JOB_ID": env.get("SLURM_JOB_ID", ""),
    }


def _program(env: Mapping[str, str]) -> Program:
    job_type = env.get("MAGPIE_JOB_TYPE") or "tensorflow-horovod"
    if job_type not in ("tensorflow-horovod", "testall"):
        raise RoostError(f'MAGPIE_JOB_TYPE is "{job_type}"; Roost runs tensorflow-horovod, testall')
    job = "synthetic-benchmark" if job_type == "testall" else env.get("TENSORFLOW_HOROVOD_JOB", "")
    if job not in KINDS:
        raise RoostError(f'TENSORFLOW_HOROVOD_JOB is "{job}": the kinds are {", ".join(KINDS)}')
    if job == "synthetic-benchmark":
        return program_for(job, _words(env, "MAGPIE_TF_SYNTHETIC_BENCHMARK_PARAMETERS"))
    name = (
        "TENSORFLOW_HOROVOD_SCRIPT_PATH" if job == "script" else "MAGPIE_TF_CNN_BENCHMARK_PY_FILE"
    )
    if not (arguments := _words(env, name)):
        raise RoostError(f"{name} must be exported when TENSORFLOW_HOROVOD_JOB is {job}")
    if job == "cnn-benchmark":
        arguments += _words(env, "MAGPIE_TF_CNN_BENCHMARK_PARAMETERS")
    return program_for(job, arguments)


def _words(env: Mapping[str, str], name: str) -> list[str]:
    try:
        return shlex.split(env.get(name, ""))
    except ValueError as error:
        raise RoostError(f"cannot split {name} into words: {str(error).lower()}") from None


def _hooks(env: Mapping[str, str], *names: str) -> tuple[str, ...]:
    scripts = (script.strip() for name in names for script in env.get(name, "").split(","))
    return tuple(filter(None, scripts))
