"""Gathers what a command with `--remote` needs of this machine, and answers the far side."""

import argparse
import os
import sys
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from roost.ansi import printable
from roost.cli import arguments
from roost.config import load_config
from roost.errors import RoostError
from roost.remote.dialogue import (
    Dialogue,
    LookUp,
    ReadSecretFile,
    Request,
    RunBegins,
    SendLargeFile,
    SendObjects,
    TakeFolder,
)
from roost.remote.downloads import receive_folder
from roost.remote.lending import Lender
from roost.remote.sending import Freezer, Source, ignored_workflows
from roost.runs.private_paths import private_paths
from roost.runs.workflow_files import WorkflowFiles, root_for
from roost.sources.code_stamps import project_of
from roost.sources.repository import WORKFLOWS
from roost.store.files import write_once
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.secrets import obtain_secrets

_FOR_DISPLAY = ("TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES")


class Errand:
    """One command line for the far side. Making it finds the errors that need no connection."""

    def __init__(self, words: list[str], args: argparse.Namespace, host: str) -> None:
        self.run_id = ""  # of the run that the far command has begun
        self._args, self._home = args, Home.locate()
        self._home.prepare()
        folder = getattr(args, "folder", Path())
        self._root = root = _root(words[0], folder, getattr(args, "workflows", []))
        is_project = (root / ".git").exists() or (root / WORKFLOWS).is_dir()
        reads_edits = words[0] == "resume" or getattr(args, "sync", False)
        self._sends_files = words[0] in ("run", "plan", "train") or (reads_edits and is_project)
        inside = folder.resolve() if folder.resolve().is_relative_to(root) else root
        self._request = Request(
            arguments=list(map(os.fsencode, words)),
            environ={name: os.environ[name] for name in _FOR_DISPLAY if name in os.environ},
            mirror=_mirror_name(self._home, root),
            roots=[bytes(path) for path in (root, *_paths_through_links(root))],
            folder=os.fsencode(inside.relative_to(root)),
        )
        self._named: list[str] = []  # the workflows, as paths from the top
        if "workflows" in args:
            self._add_named_files(folder, inside)
        self._lender = Lender(self._home, host)
        self._add_secrets(needs_values=words[0] != "plan")

    def become(self, words: list[str]) -> None:
        """Turn into another command, which has the same secrets and needs no files."""
        self._sends_files = False
        self._request = replace(self._request, arguments=list(map(os.fsencode, words)))

    def _add_named_files(self, folder: Path, inside: Path) -> None:
        args, root = self._args, self._root
        workflows = WorkflowFiles.of_working_tree(root)
        paths = [root / workflows.find(folder, name) for name in args.workflows]
        if not (paths or workflows.paths()):
            hint = "name a file, or pass -C DIR"
            raise RoostError(f"there are no workflows in {root / WORKFLOWS}; {hint}")
        self._named = [str(path.relative_to(root)) for path in paths if path.is_relative_to(root)]
        files = {bytes(path): path.read_bytes() for path in paths if not path.is_relative_to(root)}
        names = [
            bytes(p) if bytes(p) in files else os.fsencode(os.path.relpath(p, inside))
            for p in paths
        ]
        payload = os.fsencode(os.path.abspath(args.payload)) if args.payload else b""
        if payload:
            if args.payload.is_file():  # Its errors then name it. A pipe can be read only once.
                arguments.working_tree(args, load_config())
            files[payload] = args.payload.read_bytes()
        self._request = replace(self._request, workflows=names, payload=payload, files=files)

    def _add_secrets(self, needs_values: bool) -> None:
        given, files = getattr(self._args, "secret", []), getattr(self._args, "secret_file", [])
        if needs_values:
            self._lender.lend(given, files)
            values, in_files = self._lender.values, self._lender.files
        else:
            values = {}
            in_files = {file: dict.fromkeys(obtain_secrets([], [file]), "") for file in files}
        self._request = replace(self._request, secrets=values, secret_files=in_files)

    def converse(self, dialogue: Dialogue) -> None:
        """Send the request, and answer the far command until it ends."""
        with ExitStack() as until_sent:
            request, sources = self._request, list[Source]()
            if self._sends_files:
                sources = self._freeze(until_sent)
                ignored = ignored_workflows(sources[0].repository, self._named)
                checkouts = [source.checkout for source in sources]
                request = replace(request, checkouts=checkouts, ignored=ignored)
            dialogue.say(request)
            for question in dialogue.questions():
                match question:
                    case SendObjects(number):
                        sources[number].send_objects(question, dialogue)
                    case SendLargeFile(number, name):
                        sources[number].send_large_file(name, dialogue)
                    case LookUp(name, may_ask):
                        dialogue.say(self._lender.look_up(name, may_ask))
                    case ReadSecretFile(path):
                        dialogue.say(self._lender.read_file(path))
                    case RunBegins(run_id):
                        self.run_id = printable(run_id)
                        until_sent.close()
                    case TakeFolder() if getattr(self._args, "output", None):
                        receive_folder(self._args.output, question, dialogue)
                    case _:
                        raise RoostError("the far side sends files that were not asked for")

    def _freeze(self, until_sent: ExitStack) -> list[Source]:
        home, root = self._home, self._root
        if home.root.resolve() == root:
            raise RoostError(f"ROOST_HOME is the checkout itself, {home.root}; name another folder")
        options = RunOptions(secret_files=tuple(map(os.path.abspath, self._request.secret_files)))
        named = private_paths(home, load_config(), options, root)
        private = replace(
            named, secret_files=(*named.secret_files, *self._lender.files_ever_lent())
        )
        return list(Freezer(home, private, named.secret_files, _warn, until_sent).sources(root))


def _root(command: str, folder: Path, workflows: list[str]) -> Path:
    """The folder to mirror. A training freezes its whole checkout, wherever workflows are."""
    if command == "train" and ((top := project_of(folder.resolve())) / ".git").exists():
        return top
    return root_for(folder, workflows)


def _paths_through_links(root: Path) -> list[Path]:
    """The shell's name for the checkout, which the user's absolute paths are likely to have."""
    working = Path(os.environ.get("PWD", "/"))
    return [path for path in (working, *working.parents) if root == path.resolve() != path]


def _mirror_name(home: Home, root: Path) -> str:
    """A laptop's host name changes with its network, so the machine goes by a random one."""
    if not (file := home.root / "machine-id").exists():
        write_once(file, os.urandom(16).hex().encode())
    return sha256(file.read_bytes() + bytes(root)).hexdigest()[:16]


def _warn(message: str) -> None:
    print(f"roost: warning: {printable(message)}", file=sys.stderr)
