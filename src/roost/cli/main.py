"""Finds the command, and is the one place that turns errors into messages and exit codes."""

import argparse
import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

from roost import __version__
from roost.errors import BAD_USAGE, INTERRUPTED, RoostError

# Each is a module of `roost.cli.commands` with `add_arguments(parser)` and `main(args) -> int`.
COMMANDS = {
    "check": "find defects in workflows, without running them",
    "plan": "show which jobs would run, where, and why the others would not",
    "run": "run workflows",
    "train": "launch one distributed training job",
    "runs": "list runs",
    "show": "show a run's jobs and steps",
    "logs": "print a run's logs",
    "attach": "follow a run, and take it over if its coordinator has died",
    "cancel": "cancel a run",
    "rerun": "run again what an earlier run ran",
    "shell": "open a shell where a job failed",
    "artifacts": "list or download a run's artifacts",
    "prune": "delete old runs and caches",
    "serve": "serve the dashboard, and be the CI of pull requests",
    "init": "write a first roost.toml",
    "doctor": "say what this machine can run, and what is missing",
    "completion": "print a shell completion script",
}


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """With `only`, no other command's module is imported: start-up is part of the speed."""
    description = "Check and run GitHub Actions workflows on your own machines."
    parser = argparse.ArgumentParser(prog="roost", description=description)
    parser.add_argument("--version", action="version", version=f"roost {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        if only in (None, name):
            module = import_module(f"roost.cli.commands.{name}")
            command = commands.add_parser(name, help=summary, description=summary)
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    return parser


def main() -> int:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    arguments = sys.argv[1:] or ["--help"]
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    args = build_parser(arguments[0] if arguments[0] in COMMANDS else None).parse_args(arguments)
    try:
        code: int = args.main(args)
        sys.stdout.flush()
    except RoostError as error:
        print(error.report(), file=sys.stderr)
        return BAD_USAGE
    except UnicodeEncodeError:
        print("roost: a path, variable, secret or payload is not UTF-8 text", file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Without this, Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"roost: {place}{error.strerror or error}", file=sys.stderr)
        return BAD_USAGE
    return code


def main_and_exit() -> None:
    """The `roost` program. It spares Python the work of taking every module apart."""
    finished: list[int] = []

    @atexit.register  # First, so that it runs after every other handler.
    def leave_at_once() -> None:
        for code in finished:
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(code)

    finished.append(main())
    sys.exit(*finished)
