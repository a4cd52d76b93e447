"""`roost run`: runs the workflows of a working tree."""

import argparse
from functools import partial

from roost.cli import arguments, streams, watching
from roost.cli.display.style import Pen
from roost.cli.display.summary import print_forewarnings
from roost.config import load_config
from roost.runs.request import Grant, RunRequest
from roost.runs.start import start
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.secrets import obtain_secrets

add_arguments = arguments.add_workflow_options


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    streams.outlive_readers()
    config = load_config()
    request = RunRequest(arguments.working_tree(args, config))

    def grant(_: RunOptions) -> Grant:
        return Grant(obtain_secrets(args.secret, args.secret_file))

    warn = partial(print_forewarnings, Pen(watching.messages_stream(args)))
    return watching.watch(start(Home.locate(), config, request, grant, warn), args)
