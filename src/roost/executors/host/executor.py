"""Runs steps directly on this machine. It prevents accidents; it is not a sandbox."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from roost.config import HostSettings
from roost.errors import RoostError
from roost.executors.base import Command, JobFolders
from roost.executors.child import Child
from roost.executors.environment import cache_variables
from roost.executors.host.modules import with_module_function
from roost.executors.host.shims import find_program
from roost.executors.installed.nodejs import Node, choose_node, find_nodes
from roost.executors.installed.places import Places

if TYPE_CHECKING:
    from roost.executors.host.borrowed import BorrowedImports


def isolating_variables(
    folders: JobFolders, settings: HostSettings, user: Mapping[str, str], shims: Path, caches: Path
) -> dict[str, str]:
    """What keeps a job's `pip install` and `git config --global` to the job."""
    path = [str(shims), user.get("PATH", os.defpath)]
    variables = {"HOME": user.get("HOME", "/"), "ROOST_JOB_FOLDER": str(folders.root)}
    if settings.private_home:
        path.insert(0, f"{folders.home}/.local/bin")
        variables |= {
            "HOME": str(folders.home),
            "CONDA_ENVS_PATH": f"{folders.home}/.conda/envs",
            "NPM_CONFIG_PREFIX": f"{folders.home}/.local",
        }
    if settings.virtualenv:
        path.insert(1 if settings.private_home else 0, f"{folders.root}/python/bin")
    if settings.package_caches:
        variables |= cache_variables(str(caches))
    # Before a checkout, git would otherwise find a repository above ROOST_HOME.
    return variables | {"PATH": ":".join(path), "GIT_CEILING_DIRECTORIES": str(folders.root)}


class HostExecutor(Struct):
    """Starts each command as a child of the worker."""

    folders: JobFolders
    env: Mapping[str, str]  # what every step starts from
    places: Places  # of the user's own programs
    keep_fds: Sequence[int]
    has_earlier_files: bool = True
    path_tail: list[str] = []  # what `extend_path` has added
    _nodes: dict[int, Node | None] = {}
    _borrowed: "BorrowedImports | None" = None

    def inside(self, path: Path) -> str:
        return str(path)

    def outside(self, path: str) -> Path:
        return Path(path)

    def home(self) -> str:
        return self.env.get("HOME", "/")

    def default_shell(self) -> str:
        return "bash" if find_program("bash", self.env.get("PATH", os.defpath)) else "sh"

    def node_for(self, major: int) -> Node | None:
        if major not in self._nodes:
            self._nodes[major] = choose_node(find_nodes(self.places), major)
        return self._nodes[major]

    def extend_path(self, folders: Sequence[str]) -> None:
        """Put the folders at the end of every later step's PATH."""
        self.path_tail += folders
        path = [*self.env.get("PATH", os.defpath).split(":"), *folders]
        self.env = {**self.env, "PATH": ":".join(dict.fromkeys(path))}

    def borrowed_imports(self) -> list[str]:
        """Name the user's own packages that the job has imported since the last call."""
        if not os.path.isfile(notes := f"{self.folders.root}/imports"):
            return []
        from roost.executors.host.borrowed import BorrowedImports

        self._borrowed = self._borrowed or BorrowedImports(Path(notes))
        return self._borrowed.take_new()

    def start(self, command: Command) -> Child:
        argv, env = self._resolve(command)
        return Child(argv, command.cwd, env, self.keep_fds)

    def interact(self, command: Command) -> int:
        argv, env = self._resolve(command)
        return subprocess.call(argv, cwd=command.cwd, env=env, pass_fds=self.keep_fds)

    def close(self) -> None:
        """The keeper ends whatever the job left running."""

    def _resolve(self, command: Command) -> tuple[list[str], dict[str, str]]:
        env = {**self.env, **command.env, "PWD": command.cwd}
        env["PATH"] = ":".join([*command.path, env.get("PATH", os.defpath)])
        name, *arguments = command.argv
        # As on GitHub, a PATH that the workflow sets does not lose it the shell.
        search_path = f"{env['PATH']}:{self.env.get('PATH', '')}"
        program = name if "/" in name else find_program(name, search_path)
        if program is None:
            raise RoostError(f'"{name}" is not installed, or not on the PATH of this job')
        return with_module_function([program, *arguments], env), env
