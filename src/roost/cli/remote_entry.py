"""The far side of `--remote`: runs the client's command line in the mirror of its checkout."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from roost.cli.commands import build_parser
from roost.remote.caller import FarCaller
from roost.remote.dialogue import Dialogue, Request
from roost.remote.downloads import send_folder
from roost.remote.entry import enter
from roost.remote.mirror import Mirror
from roost.store.home import Home
from roost.store.secrets import set_caller


def main(run: Callable[[Callable[[], int]], int]) -> int:
    """`run` calls a command, and turns its errors into messages and an exit code."""
    enter(lambda dialogue: run(partial(_serve, dialogue)))
    return 0


def _serve(dialogue: Dialogue) -> int:
    request, home = dialogue.hear(Request), Home.locate()
    os.environ.update(request.environ)
    # These may be relative to the folder of the login.
    for name in filter(os.environ.get, ("ROOST_HOME", "ROOST_CONFIG")):
        os.environ[name] = os.path.abspath(os.path.expanduser(os.environ[name]))
    mirror, words = Mirror(home, request), list(map(os.fsdecode, request.arguments))
    with ExitStack() as until_read:
        if request.checkouts:
            home.prepare()
            mirror.fetch(dialogue)
            until_read.enter_context(mirror.updated(partial(print, file=sys.stderr)))
        if mirror.root.is_dir():
            os.chdir(mirror.working_folder if mirror.working_folder.is_dir() else mirror.root)
            os.environ["PWD"] = os.getcwd()
        if words[0] == "train":
            words = [_in_mirror(word, request.roots, mirror.root) for word in words]
        sys.argv[1:] = words
        try:
            args = build_parser(words[0]).parse_args(words)
        except SystemExit as leaving:  # This release lacks an option, and has said so.
            return int(leaving.code or 0)
        _adapt(args, request, mirror)
        args.copy_out = partial(send_folder, dialogue=dialogue)
        args.release_checkout = until_read.close
        set_caller(FarCaller(request, dialogue, until_read.close))
        return int(args.main(args))


def _adapt(args: argparse.Namespace, request: Request, mirror: Mirror) -> None:
    """Replace the options that name something on the client's machine."""
    files = {path: mirror.copy_of(path) for path in request.files}
    replacements = {
        "folder": Path() if mirror.root.is_dir() else Path("/"),  # which no run is of
        "workflows": [str(files.get(name) or os.fsdecode(name)) for name in request.workflows],
        "payload": files.get(request.payload),
        "secret_file": list(request.secret_files),
        "freeze": True,  # The next command changes the mirror.
    }
    vars(args).update({name: value for name, value in replacements.items() if name in args})


def _in_mirror(word: str, roots: list[bytes], mirror: Path) -> str:
    """The argument, with the mirror in place of the client's checkout if it is a path in that.

    It stays if only this machine has that path, as with ignored data on a shared file system.
    """
    root = "|".join(re.escape(os.fsdecode(each)) for each in roots)
    found = re.fullmatch(rf"([\w.-]+=|)((?:{root})(/.*|))", word, re.DOTALL)
    if not found or (os.path.exists(found[2]) and not os.path.exists(f"{mirror}{found[3]}")):
        return word
    return f"{found[1]}{mirror}{found[3]}"
