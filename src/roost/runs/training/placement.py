"""Decides where a training runs: its runner, with the options on top."""

from collections.abc import Sequence

from msgspec.structs import replace

from roost.config import Config
from roost.errors import RoostError, suggest
from roost.planning.runners import Placement, Runner
from roost.runs.training.submission import OF_SLURM, Submission
from roost.slurm.cluster import gpus_in
from roost.slurm.options import (
    CPUS,
    GPUS,
    MEMORY,
    TASKS,
    as_arguments,
    has_any,
    parse_arguments,
    roosts_own,
)
from roost.training.request.rank_counts import read_counts
from roost.training.request.settings import Settings


def place(submission: Submission, jobs: Sequence[Settings], config: Config) -> Placement:
    runner, settings = _runner(submission, config), jobs[0]
    placed = replace(
        runner.placement(),
        backend=submission.backend or runner.backend,
        nodes=settings.nodes or runner.nodes,
        gpus=runner.gpus if settings.gpus is None else settings.gpus,
        cpus=submission.cpus or runner.cpus,
        memory=submission.mem or runner.memory,
        **{
            name: getattr(submission, name) or getattr(runner, name)
            for name in ("partition", "account", "qos", "gpu_type", "constraint")
        },
    )
    if submission.gpu_type and not placed.gpus:
        raise RoostError("--gpu-type needs a number of GPUs; add --gpus N")
    if placed.backend == "slurm":
        return _on_slurm(placed, submission, jobs)
    for wish in submission.flags(OF_SLURM):
        raise RoostError(f"{wish} needs Slurm; add --backend slurm")
    if placed.nodes > 1:
        raise RoostError(f"training on {placed.nodes} nodes needs Slurm; add --backend slurm")
    return placed


def place_in_allocation(submission: Submission, config: Config) -> Placement:
    """The user's own allocation. Of a runner, only its check of the nodes applies there."""
    runner = next((r for r in config.runner if r.name == submission.runner), Runner(""))
    return Placement("allocation", health=runner.health, health_seconds=runner.health_seconds)


def _runner(submission: Submission, config: Config) -> Runner:
    if submission.runner:
        by_name = {runner.name: runner for runner in config.runner}
        if submission.runner not in by_name:
            hint = suggest(submission.runner, by_name) or "it defines none"
            raise RoostError(f'roost.toml has no runner "{submission.runner}"; {hint}')
        return by_name[submission.runner]
    if submission.backend == "slurm":
        return next((r for r in config.runner if r.backend == "slurm"), Runner("slurm"))
    return Runner("local")


def _on_slurm(placed: Placement, submission: Submission, jobs: Sequence[Settings]) -> Placement:
    """The placement in which the options and `--sbatch` win over the runner's own settings."""
    extra = _extra_options(submission, jobs[0])
    of_runner, others = parse_arguments(placed.sbatch)
    overruled = {name for name in OF_SLURM if getattr(submission, name)}
    for group in (CPUS, MEMORY):
        overruled.update(group if has_any(extra, group) else ())
    kept = {name: value for name, value in of_runner.items() if name not in overruled}
    runners = placed.sbatch if kept == of_runner else (*as_arguments(kept), *others)
    # The job's own name is how Roost finds it. A site that wants a comment of its own gets that.
    comment = [f"--comment={submission.name}"] if submission.name else []
    placed = replace(
        placed,
        sbatch=(*comment, *runners, *submission.sbatch),
        nodes=int(extra["nodes"]) if extra.get("nodes", "").isdecimal() else placed.nodes,
        gpus=0 if _names_gpus(extra) else placed.gpus,
        cpus=None if has_any(extra, CPUS) else placed.cpus,
        memory=None if has_any(extra, MEMORY) else placed.memory,
    )
    named = kept | extra
    if placed.cpus or has_any(named, CPUS + TASKS) or _names_gpus(named):
        return placed
    ranks = max(_ranks_per_node(job, placed) for job in jobs)
    # GPUs bring their share of the CPUs. Otherwise Slurm gives one, for all of a node's ranks.
    return placed if ranks <= placed.gpus else replace(placed, cpus=ranks)


def _ranks_per_node(settings: Settings, placed: Placement) -> int:
    counts, nodes = read_counts(settings), max(placed.nodes, 1)
    largest = -(-max(settings.scale, default=1) // nodes)
    ranks = settings.per_node or counts.per_node or placed.gpus or largest
    return max(ranks, -(-(counts.total or 0) // nodes))


def _extra_options(submission: Submission, settings: Settings) -> dict[str, str]:
    """Those of `--sbatch` that bear on Roost's own. Refuses any that it cannot pass on."""
    words = submission.sbatch
    for before, word in zip(("=", *words), words, strict=False):
        is_value = before.startswith("-") and "=" not in before
        if word in ("-", "--") or not (word.startswith("-") or is_value):
            hint = "write it like --sbatch='--exclusive --mail-type=END'"
            raise RoostError(f'--sbatch takes options of sbatch, and "{word}" is none; {hint}')
        if reason := roosts_own(word):
            raise RoostError(f"--sbatch cannot have {word.partition('=')[0]}: {reason}")
    extra = parse_arguments(words)[0]
    twice = {
        "--nodes": settings.nodes and "nodes" in extra,
        "--gpus": (settings.gpus is not None or submission.gpu_type) and _names_gpus(extra),
        "--cpus": submission.cpus and has_any(extra, CPUS),
        "--mem": submission.mem and has_any(extra, MEMORY),
        "--time": settings.time and "time" in extra,
        **{f"--{name}": getattr(submission, name) and name in extra for name in OF_SLURM},
    }
    for flag in (flag for flag, is_twice in twice.items() if is_twice):
        raise RoostError(f"--sbatch sets what {flag} does; give only one of them")
    return extra


def _names_gpus(options: dict[str, str]) -> bool:
    return any(
        gpus_in(value) if name == "gres" else "gpu" in name + value
        for name, value in options.items()
        if name in GPUS
    )
