"""`roost rerun`: runs again what an earlier run ran."""

import argparse

from roost.cli import arguments, streams, watching
from roost.config import load_config
from roost.runs.request import Grant, Rerun, RunRequest
from roost.runs.start import start
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.secrets import obtain_secrets_again


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "--failed", action="store_true", help="only what did not succeed, and what follows it"
    )
    arguments.add_starting(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    streams.outlive_readers()
    earlier, config = arguments.open_run(args), load_config()

    def grant(options: RunOptions) -> Grant:
        return Grant(obtain_secrets_again(options, args.secret, args.secret_file))

    request = RunRequest(Rerun(earlier.folder.id, args.failed))
    return watching.watch(start(Home.locate(), config, request, grant), args)
