"""Makes the command that a training's run stands for, and stores that run."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from roost.config import Config
from roost.errors import RoostError
from roost.executors.host.shims import roost_command
from roost.runs.lifecycle import OwnedRun
from roost.runs.request import Command, Grant, RunRequest
from roost.runs.start import start
from roost.runs.training.checks import check_jobs
from roost.runs.training.image import folders_to_share, resolve_image
from roost.runs.training.placement import place, place_in_allocation
from roost.runs.training.submission import Submission
from roost.slurm.allocation import in_slurm
from roost.sources.code_stamps import project_of, write_stamps
from roost.store.files import remove_tree, temporary_sibling
from roost.store.home import Home
from roost.store.record import CODE, REQUEUE_REQUEST, RunOptions
from roost.training.request.settings import Settings
from roost.training.request.sweep import describe, names_in

# With this, a step that is preempted leaves the file REQUEUE_REQUEST in its run's folder.
ASKS_BY_FILE = f"--requeue-request={REQUEUE_REQUEST}"
_IN_AN_IMAGE = "/usr/local/bin/roost"
# The step keeps to --time by itself. The job's timeout is only there in case it does not.
_SPARE_MINUTES = 0.5


def plan(
    submission: Submission,
    jobs: Sequence[Settings],
    arguments: Sequence[str],
    home: Home,
    config: Config,
) -> Command:
    """The command for these settings, one for each job. `arguments` are those of its step.

    Raises RoostError for whatever is sure to fail.
    """
    settings, is_allocation = jobs[0], in_slurm(os.environ)
    for name in submission.sweep.keys() - names_in(arguments):
        hint = f"write {{{name}}} where its values belong"
        raise RoostError(f"--sweep {name} is used nowhere in the command; {hint}")
    if submission.parallel and not submission.sweep:
        raise RoostError("--parallel limits the jobs of a sweep; add --sweep NAME=A,B")
    if is_allocation and submission.sweep and settings.requeue:
        hint = "submit it from a login node, with --backend slurm"
        raise RoostError(f"a --sweep inside an allocation cannot have --requeue; {hint}")
    if submission.freeze and ":" in str(home.root):
        fault = f"{home.root} has a colon, so --freeze cannot put it on PYTHONPATH"
        raise RoostError(f"{fault}; set ROOST_HOME to another folder")
    if is_allocation:
        runner = place_in_allocation(submission, config)
    else:
        runner = place(submission, jobs, config)
    check_jobs(jobs, runner, submission.image, config)
    if is_allocation and settings.requeue and not settings.checkpoint_dir:
        arguments = [f"--checkpoint-dir={_lasting_checkpoints(home, arguments)}", *arguments]
    image = submission.image and resolve_image(submission.image, runner, config)
    if image:
        roost = [_IN_AN_IMAGE]
    elif runner.backend == "slurm" and config.slurm.python:
        roost = [config.slurm.python, "-m", "roost"]
    else:
        roost = roost_command("roost")
    return Command(
        folder=os.getcwd(),
        argv=(*roost, "train", *([ASKS_BY_FILE] if runner.backend == "local" else [])),
        arguments=tuple(arguments),
        name=submission.name or _title(submission, settings),
        placement=runner,
        timeout_minutes=settings.time / 60 + _SPARE_MINUTES if settings.time else None,
        requeues=settings.requeue,
        sweep=submission.sweep,
        # In an allocation, each job takes all of it.
        parallel=submission.parallel or (1 if is_allocation and submission.sweep else None),
        image=image,
        folders=folders_to_share(jobs) if image else (),
        is_frozen=submission.freeze,
    )


def files_to_freeze(jobs: Sequence[Settings], home: Home, config: Config) -> list[Path]:
    from roost.runs.private_paths import private_paths
    from roost.sources import code_copy

    folder = Path.cwd()
    private = private_paths(home, config, RunOptions(), project_of(folder))
    return code_copy.files_to_freeze(folder, _scripts(jobs), _outputs(jobs), private)


def submit(command: Command, jobs: Sequence[Settings], home: Home, config: Config) -> OwnedRun:
    """Store the run, with a note of the code as it is now, or a copy too if it is frozen."""
    folder = Path(command.folder)
    frozen = files_to_freeze(jobs, home, config) if command.is_frozen else []
    home.prepare()
    code = temporary_sibling(home.runs / CODE) / CODE
    try:
        code.mkdir(parents=True)
        arguments = [word for job in jobs for word in job.program.arguments]
        write_stamps(folder, _scripts(jobs), arguments, [*_outputs(jobs), home.root], code)
        if command.is_frozen:
            from roost.sources.code_copy import write_copies

            write_copies(frozen, folder, code)
        return start(home, config, RunRequest(replace(command, code=str(code))), lambda _: Grant())
    finally:
        remove_tree(code.parent)


def _title(submission: Submission, settings: Settings) -> str:
    if not submission.sweep:
        return f"train {settings.program.title}"[:80]
    values = {name: ",".join(values) for name, values in submission.sweep.items()}
    return f"sweep {settings.program.title.partition(' ')[0]} {describe(values)}"[:80]


def _scripts(jobs: Sequence[Settings]) -> list[Path]:
    files = (job.program.file for job in jobs if os.path.isfile(job.program.file))
    return sorted({Path(file).resolve() for file in files})


def _outputs(jobs: Sequence[Settings]) -> list[Path]:
    """The checkpoint folders, but for one that the code is in."""
    folders = {Path(job.checkpoint_dir).resolve() for job in jobs if job.checkpoint_dir}
    return [folder for folder in folders if not Path.cwd().is_relative_to(folder)]


def _lasting_checkpoints(home: Home, arguments: Sequence[str]) -> Path:
    """A job that Slurm requeues keeps its id, but is a new run to Roost."""
    command = [os.environ.get("SLURM_CLUSTER_NAME", ""), os.getcwd(), *arguments]
    name = f"slurm-{os.environ['SLURM_JOB_ID']}-{zlib.crc32(ascii(command).encode()):08x}"
    return home.checkpoints / name
