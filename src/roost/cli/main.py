"""Finds the command, and is the one place that turns errors into messages and exit codes."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from roost.cli import streams
from roost.cli.commands import COMMANDS, build_parser
from roost.errors import BAD_USAGE, INTERRUPTED, RoostError, explain
from roost.remote import ENTRY
from roost.utf8 import restart_in_utf8

_LAST_WORDS_SECONDS = 1  # how long a command that was interrupted waits for its reader


def main() -> int:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    streams.open_standard_streams()
    return _run_to_end(partial(_parse_and_run, sys.argv[1:] or ["--help"]))


def _run_to_end(command: Callable[[], int]) -> int:
    try:
        code = _run_command(command)
        streams.finish(_LAST_WORDS_SECONDS if code == INTERRUPTED else None)
    except KeyboardInterrupt:
        return INTERRUPTED
    return code


def _run_command(command: Callable[[], int]) -> int:
    try:
        code = command()
        sys.stdout.flush()
    except RoostError as error:
        return _fail(error.report())
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (OSError, UnicodeEncodeError) as error:
        return _fail(f"roost: {explain(error)}")
    return code


def _parse_and_run(arguments: list[str]) -> int:
    if arguments == [ENTRY]:
        from roost.cli import remote_entry

        return remote_entry.main(_run_to_end)
    parser = build_parser(arguments[0] if arguments[0] in COMMANDS else None)
    try:
        args = parser.parse_args(arguments)
    except SystemExit as leaving:  # It has printed the help, or a complaint.
        return int(leaving.code or 0)
    if getattr(args, "remote", None) is not None:
        from roost.cli import remote

        return remote.main(arguments, args)
    return int(args.main(args))


def _fail(message: str) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr)
    return BAD_USAGE


def main_and_exit() -> None:
    """The `roost` program. It spares Python the work of taking every module apart."""
    restart_in_utf8()
    finished: list[int] = []

    @atexit.register  # First, so that it runs after every other handler.
    def leave_at_once() -> None:
        for code in finished:
            os._exit(code)

    finished.append(main())
    sys.exit(*finished)
