import argparse

from roost.cli import arguments, watching
from roost.config import load_config
from roost.errors import RoostError
from roost.runs import lifecycle
from roost.store.home import Home
from roost.store.secrets import obtain_secrets_again


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "--failed", action="store_true", help="only what did not succeed, and what follows it"
    )
    arguments.add_starting(parser)


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    earlier, config = arguments.open_run(args), load_config()
    if not earlier.conclusion:
        raise RoostError(f"run {earlier.record.id} has not ended; attach to it, or cancel it first")
    options = earlier.record.options
    given = obtain_secrets_again(options, args.secret, args.secret_file)
    secrets = lifecycle.run_secrets(given, config, options.direct is not None)
    return watching.start(
        lifecycle.repeat(Home.locate(), config, earlier, secrets, args.failed), args
    )
