"""Finds the command, and is the one place that turns errors into messages and exit codes."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress

from roost.cli.commands import COMMANDS, build_parser
from roost.errors import BAD_USAGE, INTERRUPTED, RoostError, explain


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
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Without this, Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (OSError, UnicodeEncodeError) as error:
        print(f"roost: {explain(error)}", file=sys.stderr)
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
