"""Serves `roost train` in a job's container, by running the real command on the host.

The request may come from a fork's code. So the command on the host takes only a few inert variables
from it, and opens no path and starts no program that it names: the agent inside does those.
"""

import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread

import msgspec
from msgspec import Struct
from msgspec.structs import replace

import roost
from roost.executors.container.base import Container, Mount
from roost.executors.environment import select
from roost.executors.host.shims import roost_command
from roost.processes import MARKER, STEP_MARKER
from roost.store.files import write_whole
from roost.training.container import VARIABLE, Changes, StepContainer
from roost.worker.containers.layout import state_folder
from roost.worker.spec import JobSpec

_SOCKETS = "/__roost/train"
_CODE = os.path.dirname(os.path.realpath(roost.__file__))
_FROM_THE_STEP = f"""ROOST_DEADLINE ROOST_GPUS ROOST_CHECKPOINT_DIR MAGPIE_* TENSORFLOW_HOROVOD_*
    MPIRUN_OPTIONS MASTER_ADDR {STEP_MARKER}"""
_FILES = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_LONGEST_REQUEST = 1 << 20
_CLOCK_OF_FILES = 5  # Linux's CLOCK_REALTIME_COARSE, which is a little behind the exact one
_SHIM = f"""#!/bin/sh
[ "$1" = train ] || {{ echo 'roost: in a container, the only command is "train"' >&2; exit 2; }}
shift
python= last=
for word; do
  case "$last $word" in "--python "*) python=$word; break ;; esac
  case $word in --python=*) python=${{word#*=}}; break ;; esac
  last=$word
done
for python in "$python" "$MAGPIE_PYTHON" python python3; do
  command -v "$python" >/dev/null &&
    exec "$python" {shlex.quote(_CODE)}/training/start.py node.client {_SOCKETS}/socket "$@"
done
echo "roost: there is no Python on the PATH of this job's image; name one with --python" >&2
exit 2
"""


class Recipe(Struct, frozen=True):
    """How `training_node` makes a container. It holds no variables, since they may be secret."""

    runtime: str
    cache: str
    container: Container


class _Request(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    python: str


class _Signal(Struct, frozen=True):
    number: int


def offer_training(
    spec: JobSpec, runtime: str, container: Container, client_env: Mapping[str, str]
) -> Container:
    """The container, with mounts that give it `roost train`, which is served until the worker ends.

    `client_env` is that of the runtime's own command.
    """
    folder = state_folder(spec) / "train"
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    (folder / "roost").write_text(_SHIM)
    (folder / "roost").chmod(0o755)
    places = {f"{folder}/roost": "/usr/local/bin/roost", str(folder): _SOCKETS, _CODE: _CODE}
    added = (Mount(source, target, read_only=True) for source, target in places.items())
    container = replace(container, mounts=(*container.mounts, *added))
    enter: tuple[str, ...] = ()
    if spec.trusted and spec.runner.nodes > 1:
        recipe = folder.with_name("train.json")
        bare = replace(container, env={})
        write_whole(recipe, msgspec.json.encode(Recipe(runtime, str(spec.home.cache), bare)))
        enter = (*roost_command("roost.worker.containers.training_node"), str(recipe))
    with suppress(OSError):  # Only `roost train` needs it, and says so itself.
        listener = _listen(folder)
        env = {**client_env, **_job_variables(spec)}
        Thread(target=_accept, args=(listener, env, enter, spec), daemon=True).start()
    return container


def note_first_step(spec: JobSpec, container: Container) -> None:
    """From now on, what changes in the running container is for `roost train`'s other nodes too."""
    may_span_nodes = spec.runner.nodes > 1 or spec.is_preparation
    is_first = not (spec.mode.inherits_environment or _changes_file(spec).exists())
    if spec.trusted and may_span_nodes and is_first:
        is_own = {"/tmp": True} | {mount.target: not mount.source for mount in container.mounts}
        own = tuple(target for target in is_own if is_own[target])
        changes = Changes(time.clock_gettime_ns(_CLOCK_OF_FILES), own)
        write_whole(_changes_file(spec), msgspec.json.encode(changes))


def _changes_file(spec: JobSpec) -> Path:
    return state_folder(spec) / "changes.json"


def _listen(folder: Path) -> socket.socket:
    (folder / "socket").unlink(missing_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"/proc/self/fd/{handle}/socket")  # The real path may be too long.
    finally:
        os.close(handle)
    (folder / "socket").chmod(0o666)  # The container's user may be anybody.
    listener.listen()
    return listener


def _job_variables(spec: JobSpec) -> dict[str, str]:
    base = spec.github("base_ref") or spec.github("event", "repository", "default_branch")
    return {
        **(select(os.environ, ["SLURM*"]) if spec.runner.backend == "slurm" else {}),
        MARKER: spec.marker,
        "ROOST_RUN_ID": spec.run_id,
        "ROOST_JOB_KEY": spec.key,
        "ROOST_HOME": spec.home_root,
        "GITHUB_REF": spec.github("ref"),
        "GITHUB_BASE_REF": base,
    }


def _accept(
    listener: socket.socket, env: dict[str, str], enter: tuple[str, ...], spec: JobSpec
) -> None:
    """Serves one request at a time, so that a job cannot fill the host with supervisors."""
    while True:
        with suppress(OSError, ValueError, msgspec.DecodeError), listener.accept()[0] as client:
            fds = socket.recv_fds(client, 1, 3)[1]
            try:
                _serve(client, fds, env, enter, _changes_file(spec))
            finally:
                for fd in fds:
                    os.close(fd)


def _serve(
    client: socket.socket, fds: list[int], env: dict[str, str], enter: tuple[str, ...], noted: Path
) -> None:
    stdout, stderr, orders = fds
    with client.makefile("rb") as lines, tempfile.TemporaryDirectory(prefix="roost-") as folder:
        request = msgspec.json.decode(lines.readline(_LONGEST_REQUEST), type=_Request)
        changes = msgspec.json.decode(noted.read_bytes(), type=Changes) if noted.exists() else None
        step = StepContainer(
            request.python, request.cwd, request.env if enter else {}, enter, changes
        )
        files = {name: Path(folder, name) for name in _FILES}
        supervisor = subprocess.Popen(
            [*roost_command("roost"), "train", *request.argv],
            env={
                **env,
                **select(request.env, _FROM_THE_STEP.split()),
                **{name: str(file) for name, file in files.items()},
                VARIABLE: msgspec.json.encode(step).decode(),
            },
            cwd=folder,
            stdin=orders,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

        def pass_signals_on() -> None:
            with suppress(OSError, msgspec.DecodeError):
                while line := lines.readline(_LONGEST_REQUEST):
                    if (number := msgspec.json.decode(line, type=_Signal).number) in _SIGNALS:
                        supervisor.send_signal(number)
            supervisor.kill()

        relay = Thread(target=pass_signals_on, daemon=True)
        relay.start()
        code = supervisor.wait()
        written = {name: file.read_text("utf-8") for name, file in files.items() if file.exists()}
        with suppress(OSError):
            result = {"code": code if code >= 0 else 128 - code, "files": written}
            client.sendall(msgspec.json.encode(result) + b"\n")
            client.shutdown(socket.SHUT_RDWR)
        relay.join()
