"""What the worker asks of an executor, and the folders that a job works in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from roost.executors.installed.nodejs import Node

CHECKPOINT = "checkpoint"  # the name of a job's ROOST_CHECKPOINT_DIR


class JobFolders(Struct, frozen=True):
    """A job's folders on the host. Below `work`, they are laid out as on GitHub's runners."""

    root: Path
    work: Path
    workspace: Path
    temp: Path
    tools: Path
    actions: Path
    home: Path
    checkpoint: Path

    @classmethod
    def under(cls, origin: Path, repository: str, fixed_path: str = "") -> "JobFolders":
        """The folders of the attempt whose own place in the scratch space is `origin`."""
        root = Path(fixed_path or origin)
        name, work = repository.rpartition("/")[2], root / "work"
        return cls(
            root=root,
            work=work,
            workspace=work / name / name,
            temp=work / "_temp",
            tools=work / "_tool",
            actions=work / "_actions",
            home=root / "home",
            checkpoint=origin.with_name(CHECKPOINT),  # beside the attempts, which share it
        )

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.work, self.workspace.parent, self.workspace, self.temp, self.tools):
            folder.mkdir()
        self.home.mkdir()
        self.checkpoint.mkdir(exist_ok=True)


class Command(Struct, frozen=True):
    """A program to start. Its paths are as the job sees them."""

    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]  # on top of the executor's own
    path: Sequence[str] = ()  # goes before PATH


class Process(Protocol):
    """A command that an executor has started."""

    stdout: int
    stderr: int
    exit_fd: int | None  # readable once `exit_code` has an answer; without one, that is polled

    def exit_code(self) -> int | None:
        """Return the code, as a shell would give it, or None while it runs. Do not wait."""

    def signal(self, number: int) -> None:
        """Signal the entry process alone."""

    def kill_group(self) -> None:
        """Kill the entry process and its group, without waiting. It may have ended already."""

    def close(self) -> None:
        """Release all but `stdout` and `stderr`, which are the reader's to close."""


class Executor(Protocol):
    """Runs a job's commands, and translates paths between the job and the host."""

    env: Mapping[str, str]  # what every command starts from
    has_earlier_files: bool  # all that an attempt left, whose folder this one has taken over

    def inside(self, path: Path) -> str:
        """Return a path of the host as the job sees it."""

    def outside(self, path: str) -> Path:
        """Return the host's path for the job's. Raise RoostError if the worker may not reach it."""

    def home(self) -> str:
        """Return HOME as the job sees it."""

    def default_shell(self) -> str:
        """Name the shell for a `run:` step that names none."""

    def node_for(self, major: int) -> Node | None:
        """Return the best Node for an action that names this version, as the job sees it."""

    def start(self, command: Command) -> Process:
        """Start the command. Raise RoostError, naming it, for a missing program or folder."""

    def interact(self, command: Command) -> int:
        """Run the command on the user's terminal, for `roost shell`, and return its exit code."""

    def close(self) -> None:
        """End what the executor started for its own use. This may follow `interact`."""
