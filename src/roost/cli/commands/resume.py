"""`roost resume`: goes on with a failed job, in its workspace and with the edits made since."""

import argparse
from contextlib import suppress
from functools import partial

from roost.cli import arguments, streams, watching
from roost.cli.display.style import Pen
from roost.cli.display.summary import print_forewarnings
from roost.config import load_config
from roost.errors import RoostError
from roost.runs.failures import newest_failure
from roost.runs.request import Resume, RunRequest
from roost.runs.start import start
from roost.sources.repository import find_root
from roost.store.home import Home
from roost.store.view import RunView


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="default: this repository's newest failed run")
    add("job", nargs="?", metavar="JOB", help="default: all that failed")
    text = "start earlier, at the step with this name or id"
    add("--from", dest="from_step", default="", metavar="STEP", help=text)
    arguments.add_folder(parser)
    arguments.add_debugging(parser)
    arguments.add_starting(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    streams.outlive_readers()
    home, config = Home.locate(), load_config()
    earlier = _find_run(home, args)
    keys = tuple(job.key for job in arguments.find_jobs(earlier, args.job)) if args.job else ()
    resume = Resume(earlier.record.id, keys, args.from_step, tuple(args.skip_step), args.hold)
    warn = partial(print_forewarnings, Pen(watching.messages_stream(args)))
    owned = start(home, config, RunRequest(resume), arguments.grant_again(args), warn)
    return watching.watch(owned, args)


def _find_run(home: Home, args: argparse.Namespace) -> RunView:
    """A lone word is a job of the newest failed run, if that has one by this name."""
    if not args.run:
        return newest_failure(home, find_root(args.folder))
    if args.run != "last" and not args.job:
        with suppress(RoostError):
            run = newest_failure(home, find_root(args.folder))
            if run.find_jobs(args.run):
                args.job = args.run
                return run
    return arguments.open_run(args)
