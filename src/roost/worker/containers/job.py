"""One job's containers, from the choice of a runtime to their removal."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container import ownership
from roost.executors.container.base import Container, Mount, Network
from roost.executors.container.engine import Engine
from roost.executors.container.executor import HOME, ContainerExecutor, JobHooks
from roost.executors.container.images import Images
from roost.executors.container.layer import drop_layer, restore_layer
from roost.executors.container.node import nodes_to_lend, portable_node
from roost.executors.container.services import ServiceNetwork, Services
from roost.executors.environment import DEFAULTS, cache_variables, select
from roost.executors.installed.nodejs import GITHUB_MAJORS, Node, named_major
from roost.expressions.values import Object
from roost.store.files import remove_tree
from roost.worker.actions.builtins import is_built_in
from roost.worker.actions.resolver import Use, fetch_uses
from roost.worker.containers import layout, state, survey
from roost.worker.containers.gpus import with_gpus
from roost.worker.containers.requests import Request
from roost.worker.containers.training import note_first_step, offer_training
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.host_setup import installed_places
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import Watch
from roost.workflow.references import ImageReference


class JobContainers:
    """A job's own container and its services, on the first runtime that can run them all."""

    def __init__(
        self,
        spec: JobSpec,
        secrets: JobSecrets,
        runner_env: Mapping[str, str],
        job: Request | None,
        services: Sequence[Request],
        log: StepLog,
        watch: Watch,
        lifeline: int | None,
    ) -> None:
        """With a `lifeline`, or in a hold, they are the keeper's to remove."""
        self._goes_on, self._lifeline = spec.record_folder.was_kept, lifeline
        earlier = state.Note.read(spec) if self._goes_on else None
        self._is_held = bool(spec.hold and earlier and earlier.held is not None)
        self._uses = fetch_uses(spec, secrets)
        of_actions = survey.action_images(self._uses)
        self._client_env = state.client_environment(secrets.environ, runner_env)
        requests = [*filter(None, [job]), *services]
        runtime = state.runtime_for(spec, self._client_env, requests, of_actions)
        self._spec, self._secrets, self._runner_env = spec, secrets, runner_env
        self._runtime, self._log, self._requests = runtime, log, (job, services)
        self._progress = state.progress_of(log, watch)
        self._services = Services(runtime, self._progress)
        on_host = bool(job and job.wants_host_network)
        self._note = state.first_note(spec, runtime, on_host, lasts=lifeline is not None)
        if earlier and self._is_held:
            self._note = earlier.moved_to(layout.state_folder(spec))
        elif earlier:  # Should this attempt fail to start, the next must still know of the files.
            self._note = replace(self._note, kept=earlier.kept)
        self._has_extras = False

    def keep_files(self) -> None:
        """Call it while the job's own container still runs."""
        if self._note.held is None:
            state.keep_files(self._spec, self._runtime, self._note)

    def close(self) -> None:
        for name, text in self._services.logs().items():
            with suppress(OSError):  # `roost shell` keeps no log.
                self._log.write_aside(f"service-{name}", text.removesuffix("\n"))
        if self._note.held is not None:
            return
        self._runtime.remove_group(self._note.group)
        self._services.close()
        if self._has_extras:
            self._runtime.remove_extras(self._note.group)
        if fault := state.clear_files(self._spec, self._runtime, self._note.image):
            self._log.note("warning", fault)

    def start(self) -> tuple[ContainerExecutor | None, Object]:
        """Starts them all. Returns the job's executor, and `job.container` and `job.services`."""
        spec, runtime = self._spec, self._runtime
        job, services = self._requests
        if self._note.held is not None:
            self._log.say(f"The job's containers are still running, on {runtime.name}")
            self._note.write(spec)
            entered = self._start_own(self._describe(job, layout.JOB_ROLE)) if job else None
            return entered, self._note.held
        self._log.say(f"Containers run on {runtime.name} {runtime.version}")
        if self._goes_on and services:
            self._log.say("The services start afresh, without what earlier steps put in them.")
        self._note.write(spec)
        runtime.remove_abandoned()
        own = self._describe(job, layout.JOB_ROLE) if job else None
        others = [self._describe(s, f"{layout.SERVICE_ROLE}{n}") for n, s in enumerate(services)]
        everyone = [*filter(None, [own]), *others]
        self._note = replace(self._note, image=everyone[0].image)
        self._note.write(spec)
        self._has_extras = bool(others) or any(
            not mount.is_bind for one in everyone for mount in one.mounts
        )
        network = self._note.around.network.kind
        if own and network == "host" and not runtime.host_network:
            self._log.warn(f"On rootless {runtime.name}, the host's network is the engine's own.")
        if others:
            # Steps on this machine reach an engine's own network only through published ports.
            is_in_reach = runtime.host_network or own is not None
            on_host = network == "host" and is_in_reach
            self._use(self._services.start(others, on_host, own.options if own else ()))
        elif network == "own" and runtime.bridges and not spec.trusted:
            # On the default bridge it would reach the containers of other jobs, and other people.
            self._has_extras = True
            runtime.create_bridge(self._note.group)
            self._use(ServiceNetwork(Network("bridge", self._note.group)))
        executor, kept = None, ""
        if job and own:
            # An engine's name for an image differs from node to node.
            image = job.image.reference if isinstance(runtime, Engine) else own.image
            kept = f"{runtime.name} {image}"
            executor = self._start_with_earlier_files(own, fits=self._note.kept in ("", kept))
        context = self._context(own, others)
        mounted, held = executor.mounted if executor else (), None
        if self._lifeline is not None:
            held = context
            # It would be out of date, were the keeper killed.
            drop_layer(layout.state_folder(spec))
        self._note = replace(self._note, mounted=mounted, held=held, kept=kept)
        self._note.write(spec)
        return executor, context

    def _start_with_earlier_files(self, container: Container, fits: bool) -> ContainerExecutor:
        """Starts the job's container, with what any earlier attempt changed in it, if that fits."""
        runtime, folder = self._runtime, Path(container.folder)
        if not fits:
            remove_tree(folder / container.role)
        executor = self._start_own(container)
        try:
            if fits and self._goes_on and isinstance(runtime, Engine):
                fits = restore_layer(runtime, container.name, folder)
        except RoostError as error:
            self._log.warn(f"The container's files could not be restored: {error}")
            fits = False
        executor.has_earlier_files = fits
        return executor

    def _use(self, around: ServiceNetwork) -> None:
        self._note = replace(self._note, around=around)
        self._note.write(self._spec)

    def _context(self, own: Container | None, services: Sequence[Container]) -> Object:
        network = self._note.around.network
        names = {"host": "host", "joined": f"container:{network.name}"}
        name = names.get(network.kind, network.name)
        ports = self._services.ports
        return {
            "container": {"network": name, "id": own.name} if own else {"network": name},
            "services": {
                service.alias: {
                    "id": service.name,
                    "network": name,
                    "ports": {str(k): str(v) for k, v in ports[service.alias].items()},
                }
                for service in services
            },
        }

    def _describe(self, request: Request, role: str) -> Container:
        spec, progress = self._spec, self._progress
        for warning in request.warnings:
            progress.warn(warning)
        env = self._service_env(request) if request.name else request.env
        container = Container(
            group=self._note.group,
            role=role,
            image=Images(self._runtime, spec.home.cache, progress).get(request.image),
            folder=str(layout.state_folder(spec)),
            entrypoint=request.entrypoint,
            arguments=request.arguments,
            env=env,
            secret_names=state.holding_secrets(env, self._log) if request.name else (),
            mounts=tuple(layout.existing(spec, request.mounts, progress.warn)),
            ports=request.ports,
            options=request.options,
            alias=request.name,
            is_service=bool(request.name),
            names_volumes=bool(request.name),
            confined=not spec.trusted,
        )
        if request.wants_gpus or not request.name:
            container = with_gpus(container, self._runner_env, progress.warn)
        # The job's own variables do not pass through the runtime.
        checked = container if request.name else replace(container, env={})
        state.warn_of_unhonoured(self._runtime, checked, progress)
        return container

    def _service_env(self, request: Request) -> dict[str, str]:
        """A service's variables, with those that GitHub's runner adds."""
        inherited = layout.inherited(self._spec, self._secrets, self._runner_env)[0]
        proxies = select(inherited, ["*_proxy", "*_PROXY"])
        return {**DEFAULTS, **proxies, **request.env, "GITHUB_ACTIONS": "true"}

    def _start_own(self, container: Container) -> ContainerExecutor:
        spec, log = self._spec, self._log
        env, certificates = layout.inherited(spec, self._secrets, self._runner_env)
        caches, of_caches = layout.own_caches(spec, self._secrets, self._runner_env)
        lent = self._nodes()
        mounts = [*layout.job_mounts(spec), *certificates, *of_caches]
        mounts += [*(mount for mount, _ in lent), *container.mounts]
        around = self._note.around
        if container.ports and around.network.kind not in ("own", "bridge"):
            log.warn("The job's container shares a network, so its own ports are not published.")
            container = replace(container, ports=())
        container = replace(
            container,
            mounts=tuple({mount.target: mount for mount in mounts}.values()),
            env=DEFAULTS | env | container.env | {"HOME": HOME},
            cwd="/",
        )
        container = offer_training(spec, self._runtime.name, container, self._client_env)
        hooks = JobHooks(self._progress.check, log.masker.finds, partial(layout.lend_action, spec))
        log.say(f"Starting the job's container from {container.image}")
        executor = ContainerExecutor(
            self._runtime,
            around.admit(replace(container, names_volumes=True)),
            spec.folders.root.parent,
            hooks,
            is_machine=not spec.plan.image,
            lifeline=self._lifeline,
            is_running=self._is_held,
        )
        executor.nodes = [node for _, node in lent]
        note_first_step(spec, container)
        if not executor.runs_as_user:
            state.trust_checkouts(spec.folders.home)
            ownership.open_up(layout.writable_folders(spec))
        elif spec.host.package_caches:  # Another user would leave files there that none can prune.
            executor.env = cache_variables(layout.PACKAGES) | caches | dict(executor.env)
        return executor

    def _nodes(self) -> list[tuple[Mount, Node]]:
        majors, configured = _node_majors(self._uses), self._spec.containers.node
        places = installed_places(self._spec, self._secrets)
        return [
            portable_node(node, self._client_env, self._spec.home.cache)
            for node in nodes_to_lend(majors, configured, places)
        ]


def _node_majors(uses: Sequence[Use]) -> set[int]:
    """The versions of Node that the actions name. One that cannot be read yet may name any."""
    majors: set[int] = set()
    for use in uses:
        action = use.step.action
        if use.found:
            majors.update(filter(None, [named_major(use.found.action.using)]))
        elif action and not isinstance(action, ImageReference) and not is_built_in(action):
            majors.update(GITHUB_MAJORS)
    return majors
