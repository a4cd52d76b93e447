"""What a job's own container and its container actions share: a runtime, a network and files."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container import ownership
from roost.executors.container.base import Container, Network, Runtime
from roost.executors.container.client import Progress
from roost.executors.container.engine import Engine
from roost.executors.container.enroot_start import UNPACKED
from roost.executors.container.groups import group_of
from roost.executors.container.image_lock import clear_dead_locks
from roost.executors.container.layer import save_layer
from roost.executors.container.options import is_about_health
from roost.executors.container.runtimes import choose_runtime
from roost.executors.container.services import ServiceNetwork
from roost.executors.environment import for_workers
from roost.expressions.values import Object
from roost.processes import MARKER, ProcessId
from roost.store.files import list_folder, remove_tree, write_whole
from roost.worker.containers import layout
from roost.worker.containers.requests import Request, objection
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.host_setup import runner_environment
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import StepStoppedError, Watch

_GIT_CONFIG = "[safe]\n\tdirectory = *\n"


class Note(Struct, frozen=True):
    """The job's runtime and network, stored for its container actions and for cleaning up."""

    runtime: str
    group: str
    around: ServiceNetwork
    image: str = ""  # one that can run chown
    kept: str = ""  # the runtime and image that the container's files in the job's folder belong to
    mounted: tuple[str, ...] = ()  # the paths in the job's own container, if it has one
    held: Object | None = None  # `job.container` and `job.services`, while they outlast the worker

    @classmethod
    def read(cls, spec: JobSpec) -> "Note | None":
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((layout.state_folder(spec) / "note").read_bytes(), type=cls)
        return None

    def moved_to(self, folder: Path) -> "Note":
        """The note of running containers, whose job's folder another attempt has taken over."""
        if not (file := self.around.hosts_file):
            return self
        return replace(self, around=replace(self.around, hosts_file=str(folder / Path(file).name)))

    def write(self, spec: JobSpec) -> None:
        layout.state_folder(spec).mkdir(exist_ok=True)
        write_whole(layout.state_folder(spec) / "note", msgspec.json.encode(self))


def client_environment(environ: Mapping[str, str], runner_env: Mapping[str, str]) -> dict[str, str]:
    """The variables of the runtime's command. Its daemons serve other jobs, so bear no marker."""
    env = for_workers(environ, ["STORAGE_*"]) | dict(runner_env)
    env.pop(MARKER, None)
    return env


def runtime_for(
    spec: JobSpec,
    env: Mapping[str, str],
    requests: Sequence[Request] = (),
    images: Mapping[str, str | Path] = {},
) -> Runtime:
    try:
        return choose_runtime(
            spec.containers.runtime,
            env,
            lambda runtime: objection(spec, runtime, requests, images),
            spans_nodes=spec.trusted and spec.runner.nodes > 1,
        )
    except RoostError as error:
        hint = "; pass --containers host to run its steps on this machine" if spec.trusted else ""
        raise RoostError(f"no container runtime can run it ({error}){hint}") from None


def first_note(spec: JobSpec, runtime: Runtime, on_host: bool = False, lasts: bool = False) -> Note:
    """With `lasts`, the containers are the keeper's."""
    owner = ProcessId.of(os.getppid()) if lasts else ProcessId.current()
    on_host = on_host or spec.containers.network == "host" or not runtime.private_networks
    around = ServiceNetwork(Network("host" if on_host else "own"))
    return Note(runtime.name, group_of(owner), around)


def progress_of(log: StepLog, watch: Watch) -> Progress:
    def check() -> None:
        if interruption := watch():
            raise StepStoppedError(interruption)

    return Progress(log.say, log.warn, check)


def holding_secrets(env: Mapping[str, str], log: StepLog) -> tuple[str, ...]:
    return tuple(name for name, value in env.items() if log.masker.finds(value))


def warn_of_unhonoured(runtime: Runtime, container: Container, progress: Progress) -> None:
    options = tuple(option for option in container.options if not is_about_health(option))
    if left_out := dict.fromkeys(runtime.unhonoured(replace(container, options=options))):
        progress.warn(f"{runtime.name.title()} cannot honour {', '.join(left_out)}.")


def clear_files(spec: JobSpec, runtime: Runtime, image: str) -> str | None:
    """Clears up once the containers are gone. Returns why some files are still not the user's."""
    state = layout.state_folder(spec)
    is_resumable = spec.record_folder.resumable.exists()
    for copies in state.glob(f"*/{UNPACKED}"):  # Whole images are too large to keep for less.
        if not (is_resumable and copies.parent.name == layout.JOB_ROLE):
            remove_tree(copies)
    # The image's own chown may do the work, so a fork's is shown no more than its job was.
    folders = [*layout.writable_folders(spec), *([state] if spec.trusted else [])]
    fault = ownership.reclaim(runtime, image, folders) if image else None
    is_kept, passing = spec.record_folder.was_kept, (layout.TRAINING_ROLE, layout.SERVICE_ROLE)
    for name in list_folder(state):
        if (state / name).is_dir() and (name.startswith(passing) or not is_kept):
            remove_tree(state / name)
    return fault


def keep_files(spec: JobSpec, runtime: Runtime, note: Note) -> None:
    """Stores what steps changed in the job's running container, if the job may go on.

    Without an engine, that is in the job's folder all along. If this fails, all steps run again.
    """
    if note.mounted and isinstance(runtime, Engine) and spec.record_folder.resumable.exists():
        with suppress(RoostError, OSError):
            name = f"{note.group}-{layout.JOB_ROLE}"
            save_layer(runtime, name, note.mounted, layout.state_folder(spec))


def remove_containers(spec: JobSpec, secrets: JobSecrets) -> None:
    """Removes all that the job's note tells of, without the worker that made it."""
    if note := Note.read(spec):
        with suppress(RoostError):
            env = client_environment(secrets.environ, runner_environment(spec, secrets, None))
            runtime = choose_runtime(note.runtime, env)
            if note.held is not None:
                keep_files(spec, runtime, note)
                with suppress(OSError):
                    replace(note, held=None).write(spec)
            for _ in range(2):  # A container that was starting may have escaped the first look.
                runtime.remove_group(note.group)
                runtime.remove_extras(note.group)
                clear_files(spec, runtime, note.image)
    clear_dead_locks(spec.home.cache)


def trust_checkouts(home: Path) -> None:
    """Lets git use the workspace in a container, where it belongs to another user."""
    with suppress(FileExistsError), open(home / ".gitconfig", "x") as file:
        file.write(_GIT_CONFIG)
