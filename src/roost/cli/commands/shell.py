"""`roost shell`: opens a shell where a job failed."""

import argparse
import os
import sys
from functools import partial

from roost.cli import arguments
from roost.config import load_config
from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.runs.debug_shell import bring_in_edits, open_debug_shell
from roost.runs.failures import kept_attempt, read_spec, runs_of_checkout
from roost.sources.repository import find_root
from roost.store.home import Home
from roost.store.run_folder import AttemptFolder
from roost.store.secrets import obtain_secrets
from roost.store.shells import shell_marked
from roost.store.view import JobView, RunView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="default: the first that failed")
    parser.add_argument("-c", dest="command", metavar="COMMAND", help="run this instead of a shell")
    parser.add_argument("--sync", action="store_true", help="bring the working tree's edits in")
    arguments.add_folder(parser)
    arguments.add_secrets(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    say, config = partial(print, file=sys.stderr), load_config()
    run, job, attempt = _find_failure(Home.locate(), args)
    spec, options = read_spec(attempt), run.record.options
    at_hand = [name for name in options.secret_names if name in os.environ]
    files = [*filter(os.path.exists, options.secret_files), *args.secret_file]
    secrets = obtain_secrets([*at_hand, *args.secret], files)
    with shell_marked(spec.run):
        if args.sync:
            edits = count_of(bring_in_edits(run, spec, config), "edited file")
            say(f"The workspace has {edits}.")
        return open_debug_shell(spec, job.name, secrets, config, args.command, say)


def _find_failure(home: Home, args: argparse.Namespace) -> tuple[RunView, JobView, AttemptFolder]:
    """Where `last` has nothing to open, this repository's newest run that has stands in for it."""
    run = arguments.open_run(args)
    if found := _failure_in(home, run, args.job):
        return found
    for other in runs_of_checkout(home, find_root(args.folder)) if args.run == "last" else ():
        if (found := _failure_in(home, other, args.job)) and not found[2].taken_by.exists():
            print(
                f"Opening run {other.record.id}, this repository's newest failure.", file=sys.stderr
            )
            return found
    if args.job:
        arguments.find_jobs(run, args.job)
    whose = f'"{args.job}"' if args.job else f"run {run.record.id}"
    raise RoostError(f"no step of {whose} failed, and only a failed job's workspace is kept")


def _failure_in(
    home: Home, run: RunView, name: str | None
) -> tuple[RunView, JobView, AttemptFolder] | None:
    """The first of the jobs whose step failed, and by preference one that is not resumed."""
    jobs = [job for job in (run.find_jobs(name) if name else run.jobs) if job.status != "success"]
    kept = [(job, kept_attempt(home, run, job)) for job in jobs]
    failed = [(run, job, folder) for job, folder in kept if folder and folder.failed_step.exists()]
    return min(failed, key=lambda found: found[2].taken_by.exists(), default=None)
