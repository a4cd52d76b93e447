"""`roost shell`: opens a shell where a job failed."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain

from roost.cli import arguments
from roost.config import load_config
from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.runs.debug_shell import bring_in_edits, open_debug_shell
from roost.runs.failures import kept_attempt, read_spec, runs_of_checkout
from roost.sources.repository import find_root
from roost.store.files import fresh
from roost.store.home import Home
from roost.store.run_folder import AttemptFolder
from roost.store.secrets import obtain_secrets_at_hand
from roost.store.shells import shell_marked
from roost.store.view import JobView, RunView

_Failure = tuple[RunView, JobView, AttemptFolder]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="default: the first that failed")
    parser.add_argument("-c", dest="command", metavar="COMMAND", help="run this instead of a shell")
    parser.add_argument("--sync", action="store_true", help="bring the working tree's edits in")
    arguments.add_folder(parser)
    arguments.add_secrets(parser)
    parser.set_defaults(release_checkout=lambda: None)  # With --remote, others wait for this.


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    say, config = partial(print, file=sys.stderr), load_config()
    run, job, attempt = _find_failure(Home.locate(), args)
    spec = read_spec(attempt)
    secrets = obtain_secrets_at_hand(run.record.options, args.secret, args.secret_file)
    with shell_marked(spec.run):
        if args.sync:
            edits = count_of(bring_in_edits(run, spec, config), "edited file")
            say(f"The workspace has {edits}.")
            args.release_checkout()
        return open_debug_shell(spec, job.name, secrets, config, args.command, say)


def _find_failure(home: Home, args: argparse.Namespace) -> _Failure:
    """Where `last` has nothing to open, this repository's newest run that has stands in for it."""
    run = arguments.open_run(args)
    others = runs_of_checkout(home, find_root(args.folder)) if args.run == "last" else ()
    for one in chain([run], others):
        for failure in filter(_has_workspace, _failures(home, one, args.job)):
            if one is not run:
                print(f"Opening run {one.record.id}, the newest failure here.", file=sys.stderr)
            return failure
    if args.job:
        arguments.find_jobs(run, args.job)
    for failure in _failures(home, run, args.job):  # Opening it says what has become of that.
        return failure
    whose = f'"{args.job}"' if args.job else f"run {run.record.id}"
    raise RoostError(f"no step of {whose} failed, and only a failed job's workspace is kept")


def _failures(home: Home, run: RunView, name: str | None) -> Iterator[_Failure]:
    for job in run.find_jobs(name) if name else run.jobs:
        attempt = kept_attempt(home, run, job) if job.status != "success" else None
        if attempt and attempt.failed_step.exists():
            yield run, job, attempt


def _has_workspace(failure: _Failure) -> bool:
    attempt = failure[2]
    return not attempt.taken_by.exists() and fresh(read_spec(attempt).origin).is_dir()
