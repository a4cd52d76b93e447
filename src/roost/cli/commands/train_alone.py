"""`roost train` outside a job: it becomes a stored run whose step is the same command."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from roost.ansi import printable
from roost.cli import streams, watching
from roost.cli.display.lines import LineDisplay
from roost.cli.display.style import Pen
from roost.cli.display.summary import print_summary
from roost.config import load_config
from roost.errors import INTERRUPTED, RoostError
from roost.planning.runners import count_of, describe_runner
from roost.runs.lifecycle import OwnedRun
from roost.runs.own_allocation import requeue_if_due
from roost.runs.request import Command
from roost.runs.training.plan import ASKS_BY_FILE, files_to_freeze, plan, submit
from roost.runs.training.submission import Submission
from roost.slurm import allocation
from roost.storage.pruning import prune_to_budget
from roost.store.home import Home
from roost.store.record import REQUEUE_REQUEST
from roost.store.view import RunView
from roost.training.request import sweep
from roost.training.request.settings import Settings

_NOTICES = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_FOR_AN_ALLOCATION = ("runner", "name", "sweep", "parallel", "dry_run")


def run_alone(submission: Submission, jobs: Sequence[Settings], arguments: Sequence[str]) -> int:
    """`jobs` has each job's settings, and `arguments` are those that the step gets."""
    streams.outlive_readers()
    home, config, requeues = Home.locate(), load_config(), jobs[0].requeue
    if in_allocation := allocation.in_slurm(os.environ):
        _note(submission.check_inside("an allocation", _FOR_AN_ALLOCATION))
    command = plan(submission, jobs, arguments, home, config)
    if submission.dry_run:
        frozen = files_to_freeze(jobs, home, config) if submission.freeze else []
        _print_submission(command, jobs, len(frozen), home)
        return 0
    if command.placement.backend == "slurm" and (
        submission.asks_slurm or jobs[0].nodes or jobs[0].gpus
    ):
        from roost.runs.training.on_slurm import lasting_objection

        if objection := lasting_objection(command):
            raise RoostError(objection)
    if in_allocation and requeues and not allocation.can_requeue():
        hint = "--backend slurm on a login node needs none"
        _note(f"this node has no scontrol to requeue with; {hint}")
    hears_notices = command.placement.backend == "local" and not submission.detach
    if hears_notices:
        signal.pthread_sigmask(signal.SIG_BLOCK, _NOTICES)
    owned = submit(command, jobs, home, config)
    if submission.detach or submission.sweep:
        pen = Pen(sys.stdout)
        pen.line(pen.paint(printable(f"Run {owned.record.id}: {command.name}"), "bold"))
    if submission.detach:
        return 0 if watching.detach(owned, Pen(sys.stdout)) else 1
    if hears_notices:
        threading.Thread(target=_pass_notices_on, args=[owned], daemon=True).start()
    run = RunView(owned.lease.run, owned.record)
    code = _watch(owned, run, bool(submission.sweep))
    if not in_allocation:  # There, the last seconds are for the requeue.
        prune_to_budget(home, config.storage, partial(print, file=sys.stderr))
    elif told := requeue_if_due(run, requeues, (run.folder.path / REQUEUE_REQUEST).exists()):
        print(f"roost train: {told}", flush=True)
    return code


def _note(text: str) -> None:
    if text:
        print(f"roost train: {text}", file=sys.stderr)


def _watch(owned: OwnedRun, run: RunView, is_sweep: bool) -> int:
    """Show the output as it comes, and return Roost's exit code."""
    display = partial(LineDisplay, sys.stdout, bare=not is_sweep, is_command=True)
    interrupted = watching.coordinate(owned, run, display)
    if is_sweep:
        Pen(sys.stdout).line()
        print_summary(Pen(sys.stdout), run)
    else:
        (job,) = run.jobs
        reason = f" ({job.reason})" if job.reason and not job.reason.startswith('"') else ""
        print(f"Run {run.record.id}: {job.status}{reason}", file=sys.stderr)
    return INTERRUPTED if interrupted else int(any(job.status != "success" for job in run.jobs))


def _print_submission(command: Command, jobs: Sequence[Settings], frozen: int, home: Home) -> None:
    """Print what `--dry-run` shows: for each job, its `sbatch` and the command that it runs."""
    submissions, objection = [], ""
    if command.placement.backend == "slurm":
        from roost.runs.training.on_slurm import lasting_objection, sbatch_commands

        objection, submissions = lasting_objection(command), sbatch_commands(command, home)
    at_once = f", {command.parallel} at a time" if command.parallel else ""
    is_allocation = allocation.in_slurm(os.environ)
    rows = {
        "run": command.name,
        "jobs": f"{len(jobs)}{at_once}",
        "on": "this allocation" if is_allocation else describe_runner(command.placement),
        "folder": command.folder,
        "image": command.image,
        "frozen": count_of(frozen, "file") if command.is_frozen else "",
    }
    lines = [f"{label:<13}{text}" for label, text in rows.items() if text]
    for index, combination in enumerate(sweep.combinations(command.sweep)):
        words = [sweep.fill(word, combination) for word in command.arguments]
        lines += ["", f"# {sweep.describe(combination)}"] if combination else [""]
        lines += submissions[index : index + 1]
        lines += [shlex.join(["roost", "train", *words])]
        if combination and jobs[index].checkpoint_dir:
            lines += [f"# checkpoints in {jobs[index].checkpoint_dir}"]
    print(*map(printable, lines), sep="\n", flush=True)
    _note(objection and f"warning: it could not be submitted from here: {objection}")
    _note("this was a dry run, so nothing was submitted")


def _pass_notices_on(owned: OwnedRun) -> None:
    """To a run, SIGTERM means cancel. To training it announces preemption, so each step gets it."""
    while number := signal.sigwait(_NOTICES):
        import psutil

        steps = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if ASKS_BY_FILE in process.cmdline() and process.parent() not in steps:
                    process.send_signal(number)
                    steps.append(process)
        if not steps:  # Nothing has started yet, so there is nothing to save.
            os.kill(os.getpid(), signal.SIGINT)
        elif number == signal.SIGTERM:
            for job in (job for job in RunView.read(owned.lease.run).jobs if not job.attempts):
                owned.lease.run.ask_to_cancel("the training got SIGTERM", key=job.key)
