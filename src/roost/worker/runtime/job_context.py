"""What stays the same for every step of a job, and what steps hand on to later ones."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from roost.errors import RoostError
from roost.executors.base import Executor
from roost.expressions.values import Value, to_string
from roost.worker.output.matchers import Matcher
from roost.worker.runtime.artifact_subjects import Subject
from roost.worker.runtime.traces import Traces
from roost.worker.runtime.training_status import Health
from roost.worker.spec import JobSecrets, JobSpec

if TYPE_CHECKING:
    from roost.worker.runtime.globs import Glob

_HASHED_AT_ONCE = 256 * 1024


class JobContext(Struct, frozen=True):
    """A job that has been set up, as each of its steps sees it."""

    spec: JobSpec
    secrets: JobSecrets
    executor: Executor
    workspace: str  # as the job sees it
    variables: dict[str, str]  # GITHUB_*, RUNNER_* and ROOST_*, which a workflow cannot override
    health: Health
    cleanup: ExitStack = field(default_factory=ExitStack)  # closed when the job ends
    serial: Iterator[int] = field(default_factory=lambda: count(1))  # names temporary files
    matchers: dict[str, Matcher] = {}
    subjects: dict[str, Subject] = {}  # what steps have declared in GITHUB_ARTIFACTS, by name
    cache_keys: dict[str, str] = {}  # of the entries read so far, by the name of their folder
    artifact_folders: dict[str, Path] = {}  # of the artifacts seen so far, by their id
    trees: set[str] = set()  # that steps have checked out of the run's own repository
    traces: Traces = field(default_factory=Traces)

    def temporary_name(self, suffix: str) -> str:
        """An unused path in RUNNER_TEMP, as the job sees it."""
        return f"{self.variables['RUNNER_TEMP']}/_{next(self.serial)}_{suffix}"

    def locate(self, path: str) -> Path:
        """The host's path for one that a step gave, which may be relative or start with `~`."""
        from roost.worker.runtime.globs import absolute

        return self.executor.outside(absolute(path, self.workspace, self.executor.home()))

    def glob(
        self, lines: str, descendants: bool = True, check: Callable[[], None] = lambda: None
    ) -> "Glob":
        from roost.worker.runtime.globs import Glob

        executor = self.executor
        return Glob(lines, self.workspace, executor.home(), executor.outside, descendants, check)

    def hash_files(self, *patterns: Value, check: Callable[[], None] = lambda: None) -> str:
        """A SHA-256 of the SHA-256 of each matching file in the workspace.

        `check` is called often, and may raise to end the work.
        """
        import hashlib

        texts = list(map(to_string, patterns))
        follow_links = texts[0].lower() == "--follow-symbolic-links"
        if texts[0].startswith("--") and not follow_links:
            raise RoostError(f'hashFiles has no option "{texts[0]}", only --follow-symbolic-links')
        self.traces.mention("\n".join(texts), self.workspace)
        digests = []
        glob = self.glob("\n".join(texts[follow_links:]), check=check)
        for path, host in glob.files(follow_links):
            if path.is_relative_to(self.workspace):
                digest = hashlib.sha256()
                with open(host, "rb", buffering=0) as file:
                    while chunk := file.read(_HASHED_AT_ONCE):
                        check()
                        digest.update(chunk)
                digests.append(digest.digest())
        return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""


class Exports:
    """The job's variables and its additions to PATH."""

    def __init__(self, env: dict[str, str], path: list[str]) -> None:
        self.env = env
        self._path = dict.fromkeys(reversed(path))  # oldest first
        self._set: dict[str, str] = {}
        self._added: list[str] = []

    @property
    def path(self) -> list[str]:
        """The additions to PATH, newest first."""
        return list(reversed(self._path))

    def set_env(self, name: str, value: str) -> None:
        self.env[name] = self._set[name] = value

    def add_path(self, folder: str) -> None:
        self._path.pop(folder, None)
        self._path[folder] = None
        self._added.append(folder)

    def fork(self) -> "Exports":
        """For a background step, whose changes count only once it has been waited for."""
        return Exports(dict(self.env), self.path)

    def take_changes(self) -> tuple[dict[str, str], list[str]]:
        """The variables that were set, and the folders that were added, since the last call."""
        changes = self._set, self._added
        self._set, self._added = {}, []
        return changes

    def apply(self, variables: dict[str, str], folders: list[str]) -> None:
        for name, value in variables.items():
            self.set_env(name, value)
        for folder in folders:
            self.add_path(folder)
