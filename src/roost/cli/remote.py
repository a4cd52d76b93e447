"""`--remote`: hands a command line to the Roost of another machine."""

import argparse
import re
import shlex
import signal
import sys
from contextlib import suppress

from roost.cli import arguments
from roost.cli.remote_request import Errand
from roost.errors import INTERRUPTED, RoostError
from roost.remote.client import Client, GoneError, LostError
from roost.remote.settings import find_remote

_HUNG_UP = 128 + signal.SIGHUP
_MOST_TAKEOVERS = 5
_HINT = re.compile(
    rb"(?:: +|look with |see )roost (?:attach|cancel|du|keep|logs|nodes|prune|re|run|shell|show)"
)
_JUST_OUTPUT = ("logs", "shell")  # Any hint in what these print is a job's own text.


def main(words: list[str], args: argparse.Namespace) -> int:
    """Run the command line there, and return its exit code."""
    if "secret" in args:
        arguments.hide_secret_arguments(args)
    remote = find_remote(args.remote)
    errand, option = Errand(words, args, remote.host), f"--remote {shlex.quote(args.remote)}"
    has_hinted = False

    def on_output(content: bytes) -> None:
        nonlocal has_hinted
        has_hinted = has_hinted or (words[0] not in _JUST_OUTPUT and bool(_HINT.search(content)))

    for takeovers in range(_MOST_TAKEOVERS + 1):
        client = Client(args.remote, remote, words[0] == "shell", on_output)
        try:
            code = _run(client, errand, args.remote)
            break
        except RoostError as error:
            if not (takeovers or isinstance(error, LostError)):
                raise
            instead = _command_instead(words, args, errand.run_id)
            may_go_on = isinstance(error, GoneError) and not client.was_interrupted
            if not (instead and may_go_on and takeovers < _MOST_TAKEOVERS):
                _say(f"{error.report()}\n{_how_to_pick_up(errand.run_id, option)}")
                return INTERRUPTED if client.was_interrupted else _HUNG_UP
            _say(f"{error.report()}; following the run again, from its start")
            errand.become(instead)
    if client.write_error and not errand.run_id:  # Only a run outlives its reader.
        raise client.write_error
    if has_hinted:
        _say(f"That is on {args.remote}: add {option} to the roost commands above.")
    return code


def _run(client: Client, errand: Errand, name: str) -> int:
    code = client.run(errand.converse)
    if (code < 0 and not client.was_interrupted) or (code == _HUNG_UP and errand.run_id):
        cause = signal.strsignal(-code if code < 0 else signal.SIGHUP)
        raise GoneError(f"the command on {name} was ended by a signal ({cause})")
    return code if code >= 0 else 128 - code


def _command_instead(words: list[str], args: argparse.Namespace, run_id: str) -> list[str]:
    """What shows the same run, once the far command is out of reach. Empty if nothing does."""
    if words[0] == "attach" or getattr(args, "follow", False):
        return words
    if not run_id or getattr(args, "detach", False):
        return []
    flags = [f"--{name}" for name in ("json", "verbose") if getattr(args, name, False)]
    return ["attach", run_id, *flags]


def _how_to_pick_up(run_id: str, option: str) -> str:
    if not run_id:
        return f"Any run goes on. List them with: roost runs {option}"
    return f"The run goes on. Follow it with: roost attach {option} {run_id}"


def _say(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr)
