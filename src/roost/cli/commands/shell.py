"""`roost shell`: opens a shell where a job failed."""

import argparse
import os
import sys
from functools import partial

from roost.cli import arguments
from roost.config import load_config
from roost.errors import RoostError
from roost.runs.debug_shell import open_debug_shell
from roost.store.secrets import obtain_secrets
from roost.store.shells import shell_marked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("job", nargs="?", metavar="JOB", help="default: the first that failed")
    parser.add_argument("-c", dest="command", metavar="COMMAND", help="run this instead of a shell")
    arguments.add_secrets(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    run = arguments.open_run(args)
    jobs = arguments.find_jobs(run, args.job) if args.job else run.jobs
    failed = [job for job in jobs if job.attempt and job.attempt.folder.failed_step.exists()]
    if not failed:
        whose = f'"{args.job}"' if args.job else f"run {run.record.id}"
        raise RoostError(f"no step of {whose} failed, and only a failed job's workspace is kept")
    options = run.record.options
    at_hand = [name for name in options.secret_names if name in os.environ]
    files = [*filter(os.path.exists, options.secret_files), *args.secret_file]
    secrets = obtain_secrets([*at_hand, *args.secret], files)
    say = partial(print, file=sys.stderr)
    with shell_marked(run.folder):
        return open_debug_shell(failed[0], secrets, load_config(), args.command, say)
