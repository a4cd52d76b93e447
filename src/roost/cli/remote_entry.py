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
        files: dict[bytes, Path] = {}
        if request.checkouts:
            home.prepare()
            mirror.fetch(dialogue)
            own = until_read.enter_context(mirror.updated(partial(print, file=sys.stderr)))
            files = _write_files(request.files, own)
        if has_mirror := mirror.root.is_dir():
            os.chdir(mirror.working_folder if mirror.working_folder.is_dir() else mirror.root)
            os.environ["PWD"] = os.getcwd()
        if words[0] == "train":
            words = [_in_mirror(word, request.roots, mirror.root) for word in words]
        sys.argv[1:] = words
        try:
            args = build_parser(words[0]).parse_args(words)
        except SystemExit as leaving:  # This release lacks an option, and has said so.
            return int(leaving.code or 0)
        _adapt(args, request, files, Path() if has_mirror else Path("/"))
        args.copy_out = partial(send_folder, dialogue=dialogue)
        args.release_checkout = until_read.close
        set_caller(FarCaller(request, dialogue, until_read.close))
        return int(args.main(args))


def _adapt(
    args: argparse.Namespace, request: Request, files: dict[bytes, Path], folder: Path
) -> None:
    """Replace the options that name something on the client's machine."""
    replacements = {
        "folder": folder,
        "workflows": [str(files.get(name) or os.fsdecode(name)) for name in request.workflows],
        "payload": files.get(request.payload),
        "secret_file": list(request.secret_files),
        "freeze": True,  # The next command changes the mirror.
    }
    vars(args).update({name: value for name, value in replacements.items() if name in args})


def _write_files(contents: dict[bytes, bytes], folder: Path) -> dict[bytes, Path]:
    files = {}
    for number, (path, content) in enumerate(contents.items()):
        (folder / str(number)).mkdir()
        files[path] = folder / str(number) / os.fsdecode(os.path.basename(path))
        files[path].write_bytes(content)
    return files


def _in_mirror(word: str, roots: list[bytes], mirror: Path) -> str:
    """The argument, with the mirror in place of the client's checkout if it is a path in that.

    It stays if only this machine has that path, as with ignored data on a shared file system.
    """
    root = "|".join(re.escape(os.fsdecode(each)) for each in roots)
    found = re.fullmatch(rf"([\w.-]+=|)((?:{root})(/.*|))", word, re.DOTALL)
    if not found or (os.path.exists(found[2]) and not os.path.exists(f"{mirror}{found[3]}")):
        return word
    return f"{found[1]}{mirror}{found[3]}"
