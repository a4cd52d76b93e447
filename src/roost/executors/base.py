"""What the worker asks of an executor, and the folders that a job works in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct


class JobFolders(Struct, frozen=True):
    """Paths on the host. Below `work`, they are laid out as on GitHub's runners."""

    root: Path
    work: Path
    workspace: Path
    temp: Path
    tools: Path
    actions: Path
    home: Path
    checkpoint: Path

    @classmethod
    def under(cls, root: Path, repository: str) -> "JobFolders":
        name, work = repository.rpartition("/")[2], root / "work"
        return cls(
            root=root,
            work=work,
            workspace=work / name / name,
            temp=work / "_temp",
            tools=work / "_tool",
            actions=work / "_actions",
            home=root / "home",
            checkpoint=root.with_name("checkpoint"),  # beside the attempts, which share it
        )

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True)
        for folder in (self.work, self.workspace.parent, self.workspace, self.temp, self.tools):
            folder.mkdir()
        self.home.mkdir()
        self.checkpoint.mkdir(exist_ok=True)


class Command(Struct, frozen=True):
    """Its paths are as the job sees them."""

    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]  # on top of the executor's own
    path: Sequence[str] = ()  # goes before PATH


class Process(Protocol):
    @property
    def stdout(self) -> int: ...

    @property
    def stderr(self) -> int: ...

    @property
    def exit_fd(self) -> int | None:
        """Becomes readable once `exit_code` has an answer. Without one, that is polled."""

    def exit_code(self) -> int | None: ...

    def signal(self, number: int) -> None:
        """To the entry process alone."""

    def kill_group(self) -> None: ...

    def close(self) -> None:
        """Releases all but `stdout` and `stderr`, which are the reader's to close."""


class Executor(Protocol):
    def inside(self, path: Path) -> str:
        """A path of the host, as the job sees it."""

    def outside(self, path: str) -> Path:
        """The reverse. Raises RoostError for a path that the worker must not or cannot reach."""

    def home(self) -> str: ...

    def default_shell(self) -> str: ...

    def node(self) -> str:
        """The program that runs JavaScript actions."""

    def prepare_action(self, repository: str) -> None:
        """Called before a published action runs."""

    def start(self, command: Command) -> Process:
        """Raises RoostError, naming it, for a missing program or folder."""

    def interact(self, command: Command) -> int:
        """Runs the command on the user's terminal, for `roost shell`."""

    def close(self) -> None: ...
