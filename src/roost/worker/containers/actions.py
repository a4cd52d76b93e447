"""`docker://` steps and container actions. Each has a container of its own, as on GitHub."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.base import Command
from roost.executors.child import Child
from roost.executors.container import ownership
from roost.executors.container.base import Container, Mount, Runtime
from roost.executors.container.dockerfile import build_image
from roost.executors.container.executor import HOME, ContainerExecutor
from roost.executors.container.groups import abandoned_groups
from roost.executors.container.images import Images
from roost.executors.container.options import split_words
from roost.executors.container.paths import MountTable
from roost.executors.container.runtimes import choose_runtime
from roost.executors.environment import DEFAULTS
from roost.expressions.evaluator import Scope
from roost.expressions.values import to_string
from roost.store.files import remove_tree
from roost.worker.actions.inputs import input_variables
from roost.worker.actions.resolver import FoundAction
from roost.worker.containers import layout, state
from roost.worker.containers.gpus import with_gpus_if_possible
from roost.worker.containers.requests import objection, wanted_image
from roost.worker.containers.state import Note
from roost.worker.runtime.host_setup import runner_environment
from roost.worker.runtime.step_process import StepProcess
from roost.worker.services.access import ServiceAccess
from roost.worker.spec import JobSpec
from roost.workflow import shapes
from roost.workflow.resolver import Resolver

_WORKSPACE = "/github/workspace"


def run_image(
    process: StepProcess, service: ServiceAccess, image: str, inputs: dict[str, str]
) -> None:
    """Runs a `uses: docker://IMAGE` step."""
    env = input_variables(inputs, process.state)
    _run(process, service, f"docker://{image}", image, _command_line(inputs), env)


def run_container_action(
    process: StepProcess,
    service: ServiceAccess,
    found: FoundAction,
    entry: str,
    inputs: dict[str, str],
    is_main: bool,
) -> None:
    action = found.action
    resolver = Resolver(action.source, Scope({"inputs": dict(inputs)}))
    entrypoint, *arguments = _command_line(inputs)
    if action.arguments:
        listed = resolver.value(action.arguments, shapes.ListOf(shapes.STRING), "args")
        arguments = list(map(to_string, listed)) if isinstance(listed, list) else []
    if entry or not is_main:
        entrypoint = entry
    own_env = resolver.variables(action.env, "env")
    env = {name: value for name, value in own_env.items() if name not in process.env}
    env |= input_variables(inputs, process.state)
    _run(process, service, action.source.path, image_of(found), [entrypoint, *arguments], env)


def _command_line(inputs: dict[str, str]) -> list[str]:
    """The entry point that the step gives, which may be empty, and then its arguments."""
    given = {name.lower(): value for name, value in inputs.items()}
    return [given.get("entrypoint", ""), *split_words(given.get("args", ""))]


def image_of(found: FoundAction) -> str | Path:
    """A container action's image, or its Dockerfile."""
    image = found.action.image
    if image.startswith("docker://"):
        return image
    for name in (image, image.lower()):
        if (found.folder / name).is_file():
            return found.folder / name
    raise RoostError(f"{found.action.source.path} names {image}, which does not exist")


def obtain(spec: JobSpec, images: Images, image: str | Path, for_other_nodes: bool = False) -> str:
    if isinstance(image, str):
        return images.get(wanted_image(spec, image), for_other_nodes)
    if not spec.trusted:  # A build has the user's logins and images at hand.
        raise RoostError("a fork's job may not build a Dockerfile; use an action with an image")
    on_host = spec.containers.network == "host"
    return build_image(images, image, partial(wanted_image, spec), on_host, for_other_nodes)


def _run(
    process: StepProcess,
    service: ServiceAccess,
    name: str,
    source: str | Path,
    argv: list[str],
    env: dict[str, str],
) -> None:
    job, spec = process.job, process.job.spec
    if spec.containers.runtime == "host":
        raise RoostError(f"{name} runs in a container, which --containers host rules out")
    runner_env = runner_environment(spec, job.secrets, None)
    client = state.client_environment(job.secrets.environ, runner_env)
    if (note := Note.read(spec)) and abandoned_groups([note.group]):  # an earlier attempt's
        note = None
    wanted = note.runtime if note else spec.containers.runtime
    try:
        runtime = choose_runtime(wanted, client, lambda r: objection(spec, r, (), {name: source}))
    except RoostError as error:
        raise RoostError(f"no container runtime can run {name} ({error})") from None
    if not note:
        (note := state.first_note(spec, runtime)).write(spec)
        runtime.remove_abandoned()
    progress = state.progress_of(process.log, process.watch)
    image = obtain(spec, Images(runtime, spec.home.cache, progress), source)
    if not note.image:
        replace(note, image=image).write(spec)
    inherited, certificates = layout.inherited(spec, job.secrets, runner_env)
    own_mounts = [
        Mount(str(job.locate(".")), _WORKSPACE),
        Mount(str(spec.folders.temp), "/github/runner_temp"),
        Mount(str(spec.folders.home), HOME),
    ]
    env = env | service.variables(process, inherited | env)
    mounts = [*own_mounts, layout.event_mount(spec), *layout.git_mounts(spec), *certificates]
    is_apart = note.around.network.kind != "host" or not runtime.host_network
    if is_apart and (options := service.relay_options(process)):
        mounts.append(layout.service_mount(spec))
        given = (inherited | process.env | env).get("NODE_OPTIONS", "")
        env["NODE_OPTIONS"] = " ".join([*options, given]).strip()
    container = Container(
        group=note.group,
        role=f"action-{next(job.serial)}",
        image=image,
        folder=str(layout.state_folder(spec)),
        entrypoint=argv[0],
        arguments=tuple(argv[1:]),
        cwd=_WORKSPACE,
        mounts=tuple(mounts),
        confined=not spec.trusted,
    )
    # In a job with a container, the paths in a step's variables are that container's.
    as_seen = [Mount(job.executor.inside(Path(m.source)), m.target) for m in own_mounts]
    table = MountTable([*own_mounts, *as_seen])

    def start(command: Command) -> Child:
        nonlocal container
        env = {key: table.translate(value) for key, value in command.env.items()}
        env = DEFAULTS | inherited | env | {"HOME": HOME}
        secret_names = state.holding_secrets(env, process.log)
        container = note.around.admit(replace(container, env=env, secret_names=secret_names))
        container = with_gpus_if_possible(container, runner_env, runtime)
        state.warn_of_unhonoured(runtime, container, progress)
        launch = runtime.launch(container)
        with launch.prepared() as (client_argv, fds):
            return Child(client_argv, "/", launch.env, fds)

    if runtime.own_uid and not isinstance(job.executor, ContainerExecutor):
        state.trust_checkouts(spec.folders.home)
    try:
        process.run([name], job.workspace, env, start)
    finally:
        _clear(process, runtime, container)


def _clear(process: StepProcess, runtime: Runtime, container: Container) -> None:
    runtime.remove(container)  # Killing the client leaves the container running.
    own = Path(container.folder, container.role)
    folders = [own]
    executor = process.job.executor
    # What another user owns in a job's container is taken back when the job ends.
    if not isinstance(executor, ContainerExecutor) or executor.runs_as_user:
        folders += layout.writable_folders(process.job.spec)
    if fault := ownership.reclaim(runtime, container.image, folders):
        process.log.warn(fault)
    remove_tree(own)
