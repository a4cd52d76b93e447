"""srun's command lines. One that carries a job's own work, or a shell, has no time limit."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from roost.planning.runners import Placement
from roost.slurm.commands import clean_environment, resource_options, run

# With these, srun would give a step one task's share of a node, or refuse to start it.
_TASK_SHAPE = re.compile(
    r"(SLURM|SRUN)_(NTASKS.*|NPROCS|TASKS_PER_NODE|.*_PER_TASK|(CPU|GPU|MEM|TRES)_BIND.*"
    r"|DISTRIBUTION|EXACT|EXCLUSIVE|HINT|LABELIO|MPI_TYPE|EXPORT_ENV|KILL_BAD_EXIT)"
)
# A probe may wait two minutes for a node and run for two. The fifth is for Slurm itself.
_PROBE_OPTIONS, _PROBE_SECONDS = ("--immediate=120", "--time=2"), 5 * 60
# A step that does nothing until its input is closed.
IDLE = ("srun", "--nodes=1", "--ntasks=1", "--overlap", "--mpi=none", "--job-name=roost", "cat")


def without_task_shape(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _TASK_SHAPE.fullmatch(name)}


def agents_step(names: Sequence[str]) -> list[str]:
    """A step with one task on each node. The others outlive one that is killed, to clean up."""
    options = ["--mpi=none", "--job-name=roost-train", "--kill-on-bad-exit=0", "--wait=20"]
    return [*_step(names, 1), *options]


def checks_step(names: Sequence[str]) -> list[str]:
    """A step with one task on each node. All get the same input, and none ends another."""
    options = ["--mpi=none", "--job-name=roost-health", "--kill-on-bad-exit=0", "--wait=0"]
    return [*_step(names, 1), *options, "--input=all", "--chdir=/"]


def mpi_step(names: Sequence[str], per_node: int, plugin: str) -> list[str]:
    """A step whose tasks are MPI ranks. An empty `plugin` leaves that choice to the user."""
    mpi = [f"--mpi={plugin}"] if plugin else []
    return [*_step(names, per_node), "--overcommit", "--kill-on-bad-exit=1", *mpi]


def _step(names: Sequence[str], per_node: int) -> list[str]:
    """A step that shares all that the job has on these nodes with its other steps."""
    nodes = [f"--nodes={len(names)}", f"--nodelist={','.join(names)}"]
    tasks = [f"--ntasks={len(names) * per_node}", f"--ntasks-per-node={per_node}"]
    sharing = ["--overlap", "--whole", "--cpu-bind=none"]
    return ["srun", *nodes, *tasks, *sharing, "--export=ALL", "--input=none"]


def run_interactive(runner: Placement, command: Sequence[str]) -> int:
    """Run a command at this terminal, on one of the runner's nodes. Returns its exit code."""
    terminal = ["--pty"] if os.isatty(0) else []
    env = clean_environment() | {"TERM": os.environ.get("TERM", "dumb")}
    return subprocess.call([*_one_task_job(runner), *terminal, *command], env=env)


def probe(runner: Placement, script: str) -> subprocess.CompletedProcess[str]:
    """Run a short script in a login shell on one of the runner's nodes, with at most one GPU."""
    job = _one_task_job(replace(runner, gpus=min(1, runner.gpus)))
    command = [*job, *_PROBE_OPTIONS, "--chdir=/", "--job-name=roost-doctor", "bash", "-ls"]
    return run(command, script, seconds=_PROBE_SECONDS)


def _one_task_job(runner: Placement) -> list[str]:
    return ["srun", *resource_options(replace(runner, nodes=1)), "--ntasks=1"]
