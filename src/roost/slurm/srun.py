"""srun's command lines. One that carries a job's own work, or a shell, has no time limit."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from roost.planning.runners import Placement
from roost.slurm.cluster import Cluster
from roost.slurm.commands import clean_environment, output_of, run
from roost.slurm.options import as_arguments
from roost.slurm.request import make_request
from roost.slurm.shape import shares_out_gpus

# With these, srun would give a step one task's share of a node, or refuse to start it.
_TASK_SHAPE = re.compile(
    r"(SLURM|SRUN)_(NTASKS.*|NPROCS|TASKS_PER_NODE|.*_PER_TASK|(CPU|GPU|MEM|TRES)_BIND.*"
    r"|GPUS|CPUS_PER_GPU|DISTRIBUTION|EXACT|EXCLUSIVE|HINT|LABELIO|MPI_TYPE|EXPORT_ENV|KILL_BAD_EXIT)"
)
# Of a runner's extra arguments, those that srun lacks, or that would take a shell's output away.
_FOR_SBATCH_ONLY = re.compile(
    r"-[oeiD]|--(output|error|input|chdir|open-mode|export|get-user-env|signal|batch|parsable"
    r"|(no-)?requeue|ignore-pbs|kill-on-invalid-dep|wait-all-nodes)"
)
# Before this release, PMI-2 tells MPI that each task of an arbitrary layout is alone on its node.
# Horovod would then put all of a node's ranks on its first GPU.
_PLACES_ANYWHERE = (24, 5)
_SHELL_MINUTES = 60  # where the site has no default
# A probe may wait two minutes for a node and run for two. The fifth is for Slurm itself.
_PROBE_OPTIONS, _PROBE_SECONDS = ("--immediate=120", "--time=2"), 5 * 60
# A step that does nothing until its input is closed.
IDLE = ("srun", "--nodes=1", "--ntasks=1", "--overlap", "--mpi=none", "--job-name=roost", "cat")


def without_task_shape(env: Mapping[str, str]) -> dict[str, str]:
    """The variables with which an srun, also one of mpirun's, gets all of the job's on a node."""
    kept = {name: value for name, value in env.items() if not _TASK_SHAPE.fullmatch(name)}
    # A step that names no GPUs inherits the job's request: one task's GPUs, or a total that Slurm
    # shares out anew. It cannot count by the socket, so for that it gives all on each node.
    return kept | {"SLURM_GPUS_PER_SOCKET": "1"} if shares_out_gpus(env) else kept


def agents_step(names: Sequence[str]) -> list[str]:
    """A step with one task on each node. The others outlive one that is killed, to clean up."""
    options = ["--mpi=none", "--job-name=roost-train", "--kill-on-bad-exit=0", "--wait=20"]
    return [*_step(names), *options]


def checks_step(names: Sequence[str]) -> list[str]:
    """A step with one task on each node. All get the same input, and none ends another."""
    options = ["--mpi=none", "--job-name=roost-health", "--kill-on-bad-exit=0", "--wait=0"]
    return [*_step(names), *options, "--input=all", "--chdir=/"]


def mpi_step(tasks: Mapping[str, int], plugin: str) -> list[str]:
    """A step with so many MPI ranks on each node. An empty `plugin` leaves that to the user."""
    mpi = [f"--mpi={plugin}"] if plugin else []
    return [*_step(list(tasks), list(tasks.values())), "--overcommit", "--kill-on-bad-exit=1", *mpi]


def brief_step(name: str) -> list[str]:
    """A step for one short command on one node."""
    return [*_step([name]), "--mpi=none", "--job-name=roost"]


def _step(names: Sequence[str], counts: Sequence[int] = (1,)) -> list[str]:
    """A step that shares all that the job has on these nodes with its other steps."""
    nodes = [f"--nodes={len(names)}", f"--nodelist={','.join(names)}"]
    if len(set(counts)) == 1:
        tasks = [f"--ntasks={len(names) * counts[0]}", f"--ntasks-per-node={counts[0]}"]
    elif _version() < _PLACES_ANYWHERE:  # Slurm shares the tasks out by CPUs, and shims check that.
        tasks = [f"--ntasks={sum(counts)}", "--distribution=block"]
    else:
        places = [name for name, count in zip(names, counts, strict=True) for _ in range(count)]
        nodes = [f"--nodelist={','.join(places)}"]
        tasks = [f"--ntasks={len(places)}", "--distribution=arbitrary"]
    sharing = ["--overlap", "--whole", "--cpu-bind=none"]
    return ["srun", *nodes, *tasks, *sharing, "--export=ALL", "--input=none"]


@cache
def _version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", output_of(["srun", "--version"]))[:2]))


def run_interactive(runner: Placement, command: Sequence[str], avoided: Sequence[str] = ()) -> int:
    """Run a command at this terminal, on one of the runner's nodes. Returns its exit code."""
    return _call_at_terminal(_one_task_job(runner, avoided), command)


def run_in_job(job_id: str, node: str, command: Sequence[str]) -> int:
    """Run a command at this terminal, on a node of a running job. Returns its exit code."""
    step = [word for word in brief_step(node) if word != "--input=none"]
    return _call_at_terminal([*step, f"--jobid={job_id}", "--chdir=/"], command)


def _call_at_terminal(srun: Sequence[str], command: Sequence[str]) -> int:
    terminal = ["--pty"] if os.isatty(0) else []
    env = clean_environment() | {"TERM": os.environ.get("TERM", "dumb")}
    return subprocess.call([*srun, *terminal, *command], env=env)


def probe(runner: Placement, script: str) -> subprocess.CompletedProcess[str]:
    """Run a short script in a login shell on one of the runner's nodes, with at most one GPU."""
    job = _one_task_job(replace(runner, gpus=min(1, runner.gpus)))
    command = [*job, *_PROBE_OPTIONS, "--chdir=/", "--job-name=roost-doctor", "bash", "-ls"]
    return run(command, script, seconds=_PROBE_SECONDS)


def _one_task_job(runner: Placement, avoided: Sequence[str] = ()) -> list[str]:
    """An srun for what the runner's jobs get on one node, in the first form that the site takes.

    Without a time, Slurm gives its default within the limits, but a submit plugin may insist on
    one. And the GPUs' share may be over a limit that the site hides.
    """
    cluster, commands = Cluster(), list[list[str]]()
    for with_share in (True, False):
        request = make_request(runner, _SHELL_MINUTES, cluster, avoided, with_share)
        timed = request.options | {"nodes": "1", "ntasks": "1"}
        timed.pop("ntasks-per-node", None)
        untimed = {name: value for name, value in timed.items() if name != "time"}
        for options in (untimed, timed) if request.minutes else (timed,):
            commands.append(["srun", *as_arguments(options), *_for_srun(request.others)])
    taken = (c for c in commands if not run([*c, "--test-only", "true"]).returncode)
    return next(taken, commands[0])  # If there is none, srun says why, or waits.


def _for_srun(arguments: Sequence[str]) -> list[str]:
    kept, is_kept = [], True
    for word in arguments:
        if word.startswith("-"):  # Any other word is the value of the option before it.
            is_kept = not _FOR_SBATCH_ONLY.match(word)
        if is_kept:
            kept.append(word)
    return kept
