"""Refuses a training that could not run, as far as this machine can know that."""

import os
import shutil
from collections.abc import Sequence

from roost.config import Config
from roost.coordinator.local_resources import check_fits
from roost.errors import RoostError
from roost.planning.runners import Placement, count_of
from roost.slurm.allocation import in_slurm
from roost.slurm.options import parse_arguments
from roost.training.request.rank_counts import read_counts, require_room
from roost.training.request.settings import Settings


def check_jobs(jobs: Sequence[Settings], runner: Placement, image: str, config: Config) -> None:
    """`jobs` has the settings of each combination of a sweep, or else the only ones."""
    first, is_allocation = jobs[0], in_slurm(os.environ)
    if first.launcher == "srun":
        if first.mpirun:
            raise RoostError("--mpirun has no use with --launcher srun; give only one of them")
        if image:
            raise RoostError("--launcher srun cannot reach into --image; use the image's mpirun")
        if runner.backend == "local" and not is_allocation:
            raise RoostError("--launcher srun needs a Slurm allocation; add --backend slurm")
    nodes = parse_arguments(runner.sbatch)[0].get("nodes", str(runner.nodes))
    knows_nodes = not is_allocation and nodes == str(runner.nodes)
    if knows_nodes and first.per_node and first.scale:
        room = f"{count_of(runner.nodes, 'node')} of {count_of(first.per_node, 'rank')}"
        if first.scale[-1] > runner.nodes * first.per_node:
            raise RoostError(f"--scale: {first.scale[-1]} ranks do not fit on {room}")
    folders = [os.path.normpath(job.checkpoint_dir) for job in jobs if job.checkpoint_dir]
    for folder in folders:
        if folders.count(folder) > 1:
            hint = "put each {NAME} in --checkpoint-dir, with a / between them"
            raise RoostError(f"two combinations would keep their checkpoints in {folder}; {hint}")
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise RoostError(f"--checkpoint-dir: {folder} is not a folder")
    for job in jobs:
        _check_files(job, runner, image)
        if knows_nodes:
            require_room(read_counts(job), job, runner.nodes)
    if runner.backend == "local":
        try:
            check_fits(runner, config.gpus)
        except RoostError as error:
            raise RoostError(str(error).partition("; --no-gpu")[0]) from None


def _check_files(settings: Settings, runner: Placement, image: str) -> None:
    file = settings.program.file
    if file and not settings.pre and is_missing(file, runner, image):  # A hook may make it.
        raise RoostError(f"there is no file {file} to train with")
    has_this_path = runner.backend == "local" and not (runner.setup or runner.env or image)
    for flag, program in (("--python", settings.python), ("--mpirun", settings.mpirun)):
        if "/" in program:
            is_unfit = os.path.exists(program) and not (image or shutil.which(program))
            is_unfit = is_unfit or is_missing(program, runner, image)
        else:
            is_unfit = bool(program) and has_this_path and not shutil.which(program)
        if is_unfit:
            raise RoostError(f"{flag}: cannot run {program}; there is no such program")


def is_missing(path: str, runner: Placement, image: str) -> bool:
    """Whether the job is sure to lack it. An image or a compute node has folders of its own."""
    if os.path.lexists(path) or runner.setup:
        return False
    if not os.path.isabs(path):
        return True
    return not image and (runner.backend == "local" or os.path.isdir(os.path.dirname(path)))
