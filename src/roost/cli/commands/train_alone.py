"""`roost train` outside a job: it becomes a stored run whose one step is the same command."""

import argparse
import os
import signal
import sys
import threading
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from roost.ansi import printable
from roost.cli import streams, watching
from roost.cli.display.lines import LineDisplay
from roost.cli.display.style import Pen
from roost.config import Config, load_config
from roost.errors import INTERRUPTED, RoostError, suggest
from roost.executors.host.shims import roost_command
from roost.planning.runners import Placement, Runner
from roost.runs.lifecycle import OwnedRun
from roost.runs.request import Command, Grant, RunRequest
from roost.runs.start import start
from roost.slurm import allocation
from roost.storage.pruning import prune_to_budget
from roost.store.home import Home
from roost.store.view import RunView
from roost.training.request.settings import Settings
from roost.utf8 import is_utf8

_NOTICES = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# The step keeps to --time by itself. The job's timeout is only there in case it does not.
_SPARE_MINUTES = 0.5
_REQUEUE_REQUEST = "requeue"  # a file in the run's folder


def run_alone(settings: Settings, args: argparse.Namespace) -> int:
    streams.outlive_readers()
    config, arguments = load_config(), sys.argv[2:]
    for word in arguments:
        if not is_utf8(word):
            raise RoostError(f"the argument {word!a} is not UTF-8, so the run cannot be stored")
    name = f"train {settings.program.title}"[:80]
    minutes = settings.time / 60 + _SPARE_MINUTES if settings.time else None
    in_allocation = allocation.in_slurm(os.environ)
    runner = Placement("allocation") if in_allocation else _runner(settings, args, config)
    if args.detach and in_allocation:
        raise RoostError("--detach cannot be used inside an allocation, which would end without it")
    options = len(arguments) - len(args.command)
    kept = [word for word in arguments[:options] if word not in ("-d", "--detach")]
    arguments = [*kept, *args.command]
    if in_allocation and settings.requeue and not allocation.can_requeue():
        hint = "--backend slurm on a login node needs none"
        print(f"roost train: this node has no scontrol to requeue with; {hint}", file=sys.stderr)
    if in_allocation and settings.requeue and not settings.checkpoint_dir:
        arguments = [f"--checkpoint-dir={_lasting_checkpoints(arguments)}", *arguments]
    if runner.backend == "slurm":
        python = config.slurm.python
        argv = (*([python, "-m", "roost"] if python else roost_command("roost")), "train")
    else:
        option = f"--requeue-request={_REQUEUE_REQUEST}"
        argv = (*roost_command("roost"), "train", option)
        if not args.detach:
            _pass_notices_on(option)
    command = Command(os.getcwd(), (*argv, *arguments), name, runner, minutes, settings.requeue)
    owned = start(Home.locate(), config, RunRequest(command), lambda _: Grant())
    if args.detach:
        pen = Pen(sys.stdout)
        pen.line(pen.paint(printable(f"Run {owned.record.id}: {name}"), "bold"))
        watching.detach(owned, pen)
        return 0
    code = _watch(owned, config)
    if in_allocation and (owned.lease.run.path / _REQUEUE_REQUEST).exists():
        print(f"roost train: {allocation.requeue(os.environ, settings.requeue)}", flush=True)
    return code


def _watch(owned: OwnedRun, config: Config) -> int:
    """Show the command's output as it comes, and return Roost's exit code for it."""
    run = RunView(owned.lease.run, owned.record)
    interrupted = watching.coordinate(owned, run, partial(LineDisplay, sys.stdout, bare=True))
    (job,) = run.jobs
    reason = f" ({job.reason})" if job.reason and not job.reason.startswith('"') else ""
    print(f"Run {run.record.id}: {job.status}{reason}", file=sys.stderr)
    if not allocation.in_slurm(os.environ):  # There, the last seconds are for the requeue.
        prune_to_budget(owned.home, config.storage, partial(print, file=sys.stderr))
    return INTERRUPTED if interrupted else int(job.status != "success")


def _runner(settings: Settings, args: argparse.Namespace, config: Config) -> Placement:
    if args.runner:
        by_name = {runner.name: runner for runner in config.runner}
        if args.runner not in by_name:
            hint = suggest(args.runner, by_name) or "it defines none"
            raise RoostError(f'roost.toml has no runner "{args.runner}"; {hint}')
        runner = by_name[args.runner]
    elif args.backend == "slurm":
        runner = next((r for r in config.runner if r.backend == "slurm"), Runner("slurm"))
    else:
        runner = Runner("local")
    placed = replace(
        runner.placement(),
        backend=args.backend or runner.backend,
        nodes=settings.nodes or runner.nodes,
        gpus=runner.gpus if settings.gpus is None else settings.gpus,
        cpus=args.cpus or runner.cpus,
        memory=args.mem or runner.memory,
        partition=args.partition or runner.partition,
    )
    if placed.backend == "slurm":
        largest = -(-max(settings.scale, default=1) // placed.nodes)
        ranks = settings.per_node or placed.gpus or largest
        # GPUs bring their share of the CPUs. Otherwise Slurm gives one, for all of a node's ranks.
        return placed if placed.cpus or ranks <= placed.gpus else replace(placed, cpus=ranks)
    if placed.nodes > 1 or args.partition:
        wish = "--partition" if args.partition else f"training on {placed.nodes} nodes"
        raise RoostError(f"{wish} needs Slurm; add --backend slurm")
    return placed


def _lasting_checkpoints(arguments: list[str]) -> Path:
    """A job that Slurm requeues keeps its id, but is a new run to Roost."""
    command = [os.environ.get("SLURM_CLUSTER_NAME", ""), os.getcwd(), *arguments]
    name = f"slurm-{os.environ['SLURM_JOB_ID']}-{zlib.crc32(ascii(command).encode()):08x}"
    return Home.locate().checkpoints / name


def _pass_notices_on(option: str) -> None:
    """To a run, SIGTERM means cancel. To training it announces preemption, so the step gets it."""

    def relay() -> None:
        while number := signal.sigwait(_NOTICES):
            import psutil

            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if option in process.cmdline():
                        process.send_signal(number)
                        break
            else:  # Nothing has started yet, so there is nothing to save.
                os.kill(os.getpid(), signal.SIGINT)

    signal.pthread_sigmask(signal.SIG_BLOCK, _NOTICES)
    threading.Thread(target=relay, daemon=True).start()
