"""`roost rerun`: runs again what an earlier run ran."""

import argparse
import sys
from functools import partial

from roost.cli import arguments, streams, watching
from roost.config import load_config
from roost.runs.request import Rerun, RunRequest
from roost.runs.start import start
from roost.store.home import Home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "--failed",
        action="store_true",
        help="only what did not succeed, from its checkpoints, and what follows it",
    )
    arguments.add_starting(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    streams.outlive_readers()
    earlier, config = arguments.open_run(args), load_config()
    request = RunRequest(Rerun(earlier.folder.id, args.failed))
    grant = arguments.grant_again(args)
    owned = start(Home.locate(), config, request, grant, say=partial(print, file=sys.stderr))
    return watching.watch(owned, args)
