"""Streams git's packs through a dialogue, since one may be larger than memory."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from roost.remote.dialogue import Dialogue
from roost.sources.git import GitError, store_env

_MOST_LOOSE = 100  # As in a fetch, fewer objects are not worth a pack of their own.


def large_file_in(git_dir: Path, name: str) -> Path:
    """Where Git LFS keeps an object."""
    return git_dir / "lfs/objects" / name[:2] / name[2:4] / name


def send_pack(git_dir: Path, listing: Path, dialogue: Dialogue) -> None:
    """`listing` has lines as `git rev-list --objects-edge` prints them."""
    arguments = ["pack-objects", "--quiet", "--stdout", "--delta-base-offset"]
    with open(listing, "rb") as stdin, _running(git_dir, arguments, stdin) as git:
        assert git.stdout
        dialogue.send_file(git.stdout)


def receive_pack(git_dir: Path, count: int, dialogue: Dialogue) -> None:
    arguments = ["index-pack", "--stdin", "--fix-thin"]
    if count < _MOST_LOOSE:
        arguments = ["unpack-objects", "-q"]
    with _running(git_dir, arguments, subprocess.PIPE) as git:
        assert git.stdin
        with suppress(BrokenPipeError), git.stdin:
            dialogue.receive_file(git.stdin)


@contextmanager
def _running(
    git_dir: Path, arguments: list[str], stdin: IO[bytes] | int
) -> Iterator["subprocess.Popen[bytes]"]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env, argv = inherited | store_env(git_dir), ["git", *arguments]
    with TemporaryFile() as errors:
        with subprocess.Popen(
            argv, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=errors
        ) as git:
            yield git
            assert git.stdout
            git.stdout.read()  # Git dies if it cannot say what it has done.
        if git.returncode:
            errors.seek(0)
            cause = "; ".join(errors.read().decode(errors="replace").splitlines())
            cause = cause or f"exit code {git.returncode}"
            raise GitError(f"git {arguments[0]} failed in {git_dir}: {cause}", git.returncode)
