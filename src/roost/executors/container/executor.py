"""Runs a job's steps in its container."""

import os
import stat
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from shlex import join, quote
from threading import RLock
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.base import Command
from roost.executors.container.base import Container, Mount, Runtime
from roost.executors.container.client import last_line
from roost.executors.container.engine import Engine
from roost.executors.container.paths import MountTable
from roost.executors.container.scripts import SUDO, SURVEY, Tools, command_script
from roost.executors.container.session import AGENT, PIPES, ContainerProcess, Session
from roost.executors.installed.nodejs import Node, choose_node

HOME = "/github/home"
_CLOSE_SECONDS = 10
_LONGEST_COPY = 16 * 1024 * 1024


class JobHooks(Struct, frozen=True):
    """What only the worker can tell or do."""

    check: Callable[[], None]  # Raises once the job must stop waiting for its container.
    is_secret: Callable[[str], bool]
    lend: Callable[[Path], None]  # Makes a path of the host appear where it is mounted.


class ContainerExecutor:
    """Starts the job's container, and runs each command in it."""

    def __init__(
        self,
        runtime: Runtime,
        container: Container,
        own: Path,
        hooks: JobHooks,
        is_machine: bool,
        lifeline: int | None = None,
        is_running: bool = False,
    ) -> None:
        """The container's variables go to each step, and so are never stored with it.

        `own` is the folder of the host below which no other job writes. `is_machine` says that
        the job asked for no container, and so expects bash and sudo.

        An engine's container can outlast this process: given a pipe as its `lifeline`, it runs
        until that is closed. With `is_running`, this enters one that was left so.
        """
        self._own = own
        self._pipes = Path(container.folder, container.role, "pipes")
        self._pipes.mkdir(parents=True, exist_ok=True)
        self._pipes.chmod(0o755)
        self.env: Mapping[str, str] = container.env | runtime.gpu_variables(container)
        self.nodes: Sequence[Node] = ()  # those that are mounted, under the job's paths
        self._runtime, self._hooks, self._is_machine = runtime, hooks, is_machine
        pipes = Mount(str(self._pipes), PIPES, read_only=True)
        self._table = MountTable(container.mounts)
        self._container = replace(
            container,
            entrypoint="sh",
            arguments=("-c", AGENT),
            env={"HOME": HOME},
            mounts=(*container.mounts, pipes),
            stdin="pipe",
            outlives_stop=container.confined,
        )
        self._state: Literal["running", "frozen", "stopped"] = "running"
        self._can_freeze = True
        self._lock = RLock()
        self.has_earlier_files = True
        self._is_guest = isinstance(runtime, Engine) and (is_running or lifeline is not None)
        if isinstance(runtime, Engine) and self._is_guest:
            if lifeline is not None and not is_running:
                self._start_idle(lifeline)
            launch = runtime.enter(self._container)
        else:
            launch = runtime.launch(self._container)
        self._session = Session(launch, self._pipes, hooks.check)
        try:
            self._tools = Tools.read(self._session.ask(SURVEY))
            if container.gpus:
                self._tools = replace(self._tools, libraries=runtime.driver_libraries)
            if is_machine and self._tools.uid == "0":
                (self._pipes / "sudo").write_text(SUDO)
                (self._pipes / "sudo").chmod(0o755)
                self._tools = replace(self._tools, path=f"{self._tools.path}:{PIPES}")
            if volumes := [mount.target for mount in container.mounts if not mount.source]:
                self._session.ask(f"mkdir -p {join(volumes)}")
        except BaseException:
            self._session.close(0)
            raise

    @property
    def mounted(self) -> tuple[str, ...]:
        """The paths at which the container has files that are not its own."""
        return tuple(mount.target for mount in self._container.mounts)

    @property
    def runs_as_user(self) -> bool:
        """Whether the container's user is, on the host, the one who runs Roost."""
        return self._runtime.own_uid is None or str(self._runtime.own_uid) == self._tools.uid

    def inside(self, path: Path) -> str:
        self._hooks.lend(path)
        return self._table.translate(str(path))

    def outside(self, path: str) -> Path:
        if self._container.confined and not self._is_fixed(path):
            with self._lock:
                if self._session.busy:
                    return self._copy_of(path)
                self._hold()
        host, mount = self._table.outside(path)
        if self._container.confined and not self._is_own(mount):
            raise RoostError(f"{path} is outside the folders that a fork's job has to itself")
        return host

    def home(self) -> str:
        return HOME

    def default_shell(self) -> str:
        return "bash" if self._is_machine and self._tools.bash else "sh"

    def node_for(self, major: int) -> Node | None:
        return choose_node(self.nodes, major)

    def start(self, command: Command) -> ContainerProcess:
        prepare, run = self._script(command)
        setsid = quote(self._tools.setsid) if self._tools.setsid else ""
        with self._lock:
            self._release()
            return self._session.start(prepare, f"exec {setsid} {run}")

    def interact(self, command: Command) -> int:
        """Beside the session, or else in a container of its own: its stdin is no terminal."""
        prepare, run = self._script(command)
        start = self._runtime.launch
        if isinstance(self._runtime, Engine) and not self._container.confined:
            start = self._runtime.enter
        else:
            self.close()
        script = self._pipes / f"shell-{os.getpid()}"
        script.write_bytes(os.fsencode(f"exec 4>&2\n{prepare}\nexec {run} 4>&-\n"))
        script.chmod(0o644)
        launch = start(
            replace(
                self._container,
                arguments=("-c", f". {quote(PIPES + '/' + script.name)}"),
                stdin="terminal" if os.isatty(0) else "pipe",
                outlives_stop=False,
            )
        )
        try:
            with launch.prepared() as (argv, fds):
                return subprocess.call(argv, env=launch.env, pass_fds=fds)
        finally:
            script.unlink()

    def close(self) -> None:
        if self._state == "frozen":
            self._runtime.set_frozen(self._container, False)
        self._state = "stopped"
        if self._is_guest:  # The container stays, and what the steps left running must not.
            groups = " ".join(f"-{pid} {pid}" for pid in self._session.started)
            with suppress(RoostError):
                self._session.ask(f"kill -9 {groups} 2>/dev/null")
            self._session.close(_CLOSE_SECONDS)
        elif not self._session.close(_CLOSE_SECONDS) or self._container.outlives_stop:
            self._runtime.remove(self._container)

    def _start_idle(self, lifeline: int) -> None:
        idle, output = replace(self._container, arguments=("-c", "read x")), self._pipes / "../idle"
        with open(output, "wb") as file:
            client = self._runtime.launch(idle).start(file, lifeline)
        while self._runtime.published(idle) is None:
            if client.poll() is not None:
                words = last_line(output.read_bytes())
                raise RoostError(f"the job's container is not running: {words}")
            self._hooks.check()
            time.sleep(0.05)

    def _script(self, command: Command) -> tuple[str, str]:
        nodes = [node.program for node in self.nodes]
        return command_script(command, self.env, self._tools, nodes, self._hooks.is_secret)

    def _is_own(self, mount: Mount) -> bool:
        return not mount.read_only and Path(mount.source).is_relative_to(self._own)

    def _is_fixed(self, path: str) -> bool:
        """RUNNER_TEMP: a fork cannot write in the folder above it, and it is used no deeper."""
        mount = self._table.bind_of(PurePosixPath(path))
        return mount is not None and path == mount.target and path.endswith("/_temp")

    def _hold(self) -> None:
        """Keeps a fork's processes from swapping in a symlink while the worker uses its files."""
        if self._state != "running":
            return
        self._can_freeze = self._can_freeze and self._runtime.set_frozen(self._container, True)
        if not self._can_freeze:
            self._runtime.stop(self._container)
            self._session.close(0)
        self._state = "frozen" if self._can_freeze else "stopped"

    def _release(self) -> None:
        if self._state == "frozen" and not self._runtime.set_frozen(self._container, False):
            raise RoostError("the job's container could not be resumed")
        if self._state == "stopped":
            launch = self._runtime.relaunch(self._container)
            self._session = Session(launch, self._pipes, self._hooks.check)
        self._state = "running"

    def _copy_of(self, path: str) -> Path:
        """A running step cannot be held, so the file that it names is checked once it is open."""
        host, mount = self._table.outside(path)
        expected = Path(os.path.realpath(mount.source), host.relative_to(mount.source))
        fd = os.open(host, os.O_PATH | os.O_NOFOLLOW)
        try:
            opened = f"/proc/self/fd/{fd}"
            if os.readlink(opened) != str(expected) or not stat.S_ISREG(os.fstat(fd).st_mode):
                raise RoostError(f"{path} is not a plain file")
            copy = self._pipes.with_name("copy")
            with open(opened, "rb") as file:
                copy.write_bytes(file.read(_LONGEST_COPY))
            return copy
        finally:
            os.close(fd)
