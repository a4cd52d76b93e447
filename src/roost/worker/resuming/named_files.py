"""Finds an edited file among those that a step names, itself or through a script that it runs."""

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PurePosixPath

from roost.worker.runtime.traces import Mention

_COMPILED = "c cc cpp cxx cu cuh h hh hpp hip f90 pyx pxd rs go"
COMPILED_SUFFIXES = tuple(f".{suffix}" for suffix in _COMPILED.split())
_SOURCES = " ".join(f"*{suffix}" for suffix in COMPILED_SUFFIXES)
# What these programs read without being told.
_READ_BY = {
    "make": f"Makefile GNUmakefile *.mk {_SOURCES}",
    "cmake": f"*CMakeLists.txt *.cmake {_SOURCES}",
    "ninja": _SOURCES,
    "cargo": "*Cargo.toml Cargo.lock *.rs",
    "go": "go.mod go.sum *.go",
    "just": "justfile",
    "nox": "noxfile.py",
    "tox": "tox.ini",
    "uv": "pyproject.toml uv.lock uv.toml .python-version",
    "poetry": "pyproject.toml poetry.lock",
    "pdm": "pyproject.toml pdm.lock",
    "pipenv": "Pipfile Pipfile.lock",
    "pixi": "pixi.toml pixi.lock pyproject.toml",
    "conda": "environment.yml",
    "npm": "package.json package-lock.json",
    "yarn": "package.json yarn.lock",
    "pnpm": "package.json pnpm-lock.yaml",
    "--group": "pyproject.toml",
}
_COPIERS = ("cp", "rsync", "tar", "zip")  # For others, "." is seldom all that is in the folder.
_FOLLOWED = (".sh", ".bash", ".txt", ".in", "Makefile")
_MOST_FOLLOWED, _MOST_CHARACTERS = 32, 256 * 1024
_COMMENT = re.compile(r"(?:^|\s)#.*")
_BETWEEN_COMMANDS = re.compile(r"[;&|()`\n]")
_WORD = re.compile(r"""[^\s"'=,<>]+""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


class EditedFiles:
    """Edits, by their paths from the workspace, which is `inside` to the job and `outside` here."""

    def __init__(self, edits: Collection[str], inside: str, outside: Path) -> None:
        self._edits, self._inside, self._outside = edits, inside, outside
        self._below = {str(up): edit for edit in edits for up in PurePosixPath(edit).parents}

    def named_in(self, mentions: Iterable[Mention]) -> str:
        """The first edit that the texts name, or "" if they name none."""
        pending, followed = [(mention, True) for mention in mentions], set[str]()
        for mention, with_folders in pending:
            for word in _paths_in(mention):
                path = posixpath.relpath(word, self._inside)
                if edit := self._edit_at(path, with_folders):
                    return edit
                is_new = path not in followed and len(followed) < _MOST_FOLLOWED
                if is_new and path.endswith(_FOLLOWED) and (text := self._read(path)):
                    followed.add(path)
                    # A Makefile also has the rules that were not run, such as that for `tests`.
                    is_script = not path.endswith("Makefile")
                    for folder in {mention.folder, posixpath.dirname(word)}:
                        pending.append((Mention(text, folder), is_script))
        return ""

    def _edit_at(self, path: str, with_folders: bool) -> str:
        if path in self._edits:
            return path
        if not with_folders or path.startswith(".."):
            return ""
        if "*" not in path and "?" not in path:
            return self._below.get(path, "")
        patterns = {path, path.replace("**/", "")}
        return next((edit for one in patterns for edit in fnmatch.filter(self._edits, one)), "")

    def _read(self, path: str) -> str:
        with suppress(OSError, ValueError):
            if (file := self._outside / path).is_file():
                with open(file, errors="replace") as text:
                    return text.read(_MOST_CHARACTERS)
        return ""


def _paths_in(mention: Mention) -> Iterator[str]:
    """The full path or pattern that each word of the text would be, were it one."""
    folders = [mention.folder]
    text = _COMMENT.sub("", mention.text.replace("\\\n", " "))
    for command in _BETWEEN_COMMANDS.split(text):
        program, *arguments = _WORD.findall(command) or [""]
        if program in ("cd", "pushd") and arguments:
            folders = [mention.folder, posixpath.join(folders[-1], arguments[0])]
        elif program not in ("", "echo", "printf"):
            words = [*_words(program, arguments), *map("".join, _QUOTED.findall(command))]
            for word in (w for w in words if w.strip("./*") or program in _COPIERS):
                for path in (posixpath.normpath(posixpath.join(f, word)) for f in folders):
                    if path != mention.folder or program in _COPIERS:
                        yield path


def _words(program: str, arguments: list[str]) -> Iterator[str]:
    installs = False
    for before, word in pairwise(["", program, *arguments]):
        if before == "-m":
            yield f"{word.replace('.', '/')}.py"
        elif not (installs and before in ("-e", "--editable")):
            yield word.partition("::")[0]  # as in pytest's file::test
        if not installs or word.startswith("-"):  # To install cmake is not to run it.
            yield from _READ_BY.get(word, "").split()
        installs |= word == "install"
