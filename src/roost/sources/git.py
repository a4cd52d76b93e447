"""Runs git."""

import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from roost.errors import RoostError
from roost.store.files import write_whole

# A git hook sets these, and they would point every command at the wrong repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_SETTINGS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_CAUSES = ("fatal:", "error:", "Error downloading object:")  # The last is git-lfs's.
_CHATTER = re.compile(r"hint:|warning:|Cloning into|Downloading |remote:$|[@\s]*$|.*\d% \(")
_MOST_LINES = 8
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitError(RoostError):
    """Git failed, or did not answer in time."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code  # git's exit code


class RunningGit:
    """A command that has been started, so that others can run beside it."""

    def __init__(self, folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        self.complaints = ""  # what it wrote to standard error, once it has ended
        environ = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
        try:
            self._process = subprocess.Popen(
                ["git", "-C", folder, *arguments],
                env={**environ, **_SETTINGS, **(env or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            message = "git is not installed; Roost needs it to read the repository"
            raise RoostError(message) from None

    def output(self, stdin: str | None = None, timeout: float | None = None) -> str:
        """Waits for the command, and returns its output without the final newline."""
        printed = self.output_bytes((stdin or "").encode(), timeout)
        return printed.decode(errors="replace").removesuffix("\n")

    def output_bytes(self, stdin: bytes = b"", timeout: float | None = None) -> bytes:
        with self._process as process:
            try:
                printed, complaints = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise GitError(f"git got no answer in {timeout:.0f} s") from None
            finally:
                process.kill()
        self.complaints = complaints.decode(errors="replace")
        if code := process.returncode:
            raise GitError(_cause(self.complaints, code), code)
        return printed

    def output_if_any(self) -> str | None:
        try:
            return self.output()
        except GitError:
            return None


def _cause(complaints: str, code: int) -> str:
    """Git's errors, with the lines before them, in which a server, ssh or a filter says why."""
    if code < 0:
        return f"git was ended by a signal: {signal.strsignal(-code)}"
    lines = [line.strip() for line in complaints.splitlines()]
    lines = list(dict.fromkeys(line for line in lines if not _CHATTER.match(line)))
    errors = [number for number, line in enumerate(lines) if line.startswith(_CAUSES)]
    if not errors:
        return "; ".join(lines[-_MOST_LINES:]) or f"git exited with {code}"
    told = lines[max(0, errors[0] - _MOST_LINES // 2) : errors[-1] + 1][:_MOST_LINES]
    remedy = [f"to allow it, run: {line}" for line in lines if "--add safe.directory" in line]
    return "; ".join([*told, *remedy])


def git(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdin: str | None = None,
    timeout: float | None = None,
) -> str:
    return RunningGit(folder, *arguments, env=env).output(stdin, timeout)


def try_git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str | None:
    return RunningGit(folder, *arguments, env=env).output_if_any()


def store_env(git_dir: Path) -> dict[str, str]:
    """The variables with which git works on one of Roost's own repositories."""
    return NO_USER_CONFIG | {"GIT_DIR": str(git_dir)}


def object_format(sha: str) -> str:
    """The hash function of the repository that an object's id is from."""
    return "sha256" if len(sha) == 64 else "sha1"


def create_repository(
    git_dir: Path, objects: str = "", bare: bool = True, object_format: str = "sha1"
) -> None:
    """What `git init` makes, without a process or the user's templates. It borrows `objects`."""
    for folder in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    write_whole(git_dir / "HEAD", b"ref: refs/heads/main\n")
    version = int(object_format != "sha1")
    config = f"[core]\n\trepositoryformatversion = {version}\n\tbare = {str(bare).lower()}\n"
    if version:
        config += f"[extensions]\n\tobjectformat = {object_format}\n"
    write_whole(git_dir / "config", f"{config}[gc]\n\tauto = 0\n".encode())
    if objects:
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")


def write_refs(git_dir: Path, refs: Mapping[str, str], shallow: list[str]) -> None:
    (git_dir / "packed-refs").write_text(
        "".join(f"{sha} {ref}\n" for ref, sha in refs.items()), "utf-8"
    )
    if shallow:
        (git_dir / "shallow").write_text("".join(f"{sha}\n" for sha in shallow))


def config_variables(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Variables that act like `git -c`, but out of sight of `ps`."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def config_text(settings: Iterable[tuple[str, str]]) -> bytes:
    """Settings as the lines of a config file. Writing those costs no process, and no argument."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        lines.append(f"[{section} {_quoted('.'.join(middle))}]" if middle else f"[{section}]")
        is_plain = value == value.strip() and not set(value) & set('"\\#;\n')
        lines.append(f"\t{name} = {value if is_plain else _quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def add_config(git_dir: Path, settings: Iterable[tuple[str, str]]) -> None:
    with open(git_dir / "config", "ab") as config:
        config.write(config_text(settings))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", ""))


def list_refs(git_dir: Path) -> dict[str, str]:
    listing = git(git_dir, "for-each-ref", "--format=%(refname) %(objectname)")
    return dict(line.partition(" ")[::2] for line in listing.split("\n") if line)
