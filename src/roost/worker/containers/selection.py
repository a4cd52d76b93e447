"""Chooses the job's executor, and runs its services and container actions.

Every run imports this, so all that only containers need is imported when it is needed.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from roost.errors import RoostError
from roost.executors.base import Executor
from roost.expressions.values import Object
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.host_setup import open_host, runner_environment
from roost.worker.runtime.step_process import StepProcess
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import Watch
from roost.workflow.model import flatten
from roost.workflow.references import ImageReference
from roost.workflow.resolver import Resolver

if TYPE_CHECKING:
    from roost.worker.actions.resolver import FoundAction
    from roost.workflow.action import Action


class JobExecutor(Struct, frozen=True):
    executor: Executor
    job_context: Object = {}  # `job.container` and `job.services`


def refusal(spec: JobSpec) -> str | None:
    """Why the job cannot have the containers that it asks for. Known before it starts."""
    if reason := _fork_refusal(spec):
        return reason
    has_image_steps = any(isinstance(s.action, ImageReference) for s in flatten(spec.job.steps))
    # What a compute node has, or a runner's `setup` provides, shows only once the job is there.
    is_known_here = spec.runner.backend == "local" and not spec.runner.setup
    if spec.containers.runtime != "host" and is_known_here:
        try:
            if _has_containers(spec) or has_image_steps:
                from roost.worker.containers.survey import check_runtime

                check_runtime(spec)
        except RoostError as error:
            return str(error) if _has_containers(spec) else None  # The step may never be reached.
    return None


def open_executor(
    spec: JobSpec,
    private: JobSecrets,
    allotted: Mapping[str, str],
    keep_fds: Sequence[int],
    resolver: Resolver,
    log: StepLog,
    watch: Watch,
) -> JobExecutor:
    """`allotted` holds what the runner gives the job: its GPUs, its `setup` and its `env`."""
    if reason := _fork_refusal(spec):
        raise RoostError(reason)
    if _has_containers(spec) and spec.containers.runtime == "host":
        log.warn("--containers host: this job runs on the host, without its containers.")
    if not _has_containers(spec) or spec.containers.runtime == "host":
        return JobExecutor(open_host(spec, private, allotted, keep_fds))

    from roost.worker.containers import job as container_job
    from roost.worker.containers import requests, state, survey

    job = requests.job_request(spec, resolver)
    services = requests.service_requests(spec, resolver)
    if not job and not services:
        return JobExecutor(open_host(spec, private, allotted, keep_fds))
    dockerfiles = survey.dockerfiles_among(survey.action_images(spec, private))
    client = state.client_environment(private.environ, allotted)
    runtime = state.runtime_for(spec, client, services, dockerfiles)
    containers = container_job.JobContainers(spec, private, allotted, runtime, log, watch)
    if executor := containers.open(job, services):
        return JobExecutor(executor, containers.context)
    try:
        host = open_host(spec, private, allotted, keep_fds)
    except BaseException:
        containers.close()
        raise
    return JobExecutor(container_job.beside_services(host, containers), containers.context)


def run_image(call: StepProcess, image: str, inputs: dict[str, str]) -> None:
    """A `uses: docker://IMAGE` step."""
    from roost.worker.containers.actions import image_step, run_action

    run_action(call, image_step(call, image, inputs))


def run_container_action(
    call: StepProcess, found: "FoundAction", entry: str, inputs: dict[str, str], is_main: bool
) -> None:
    from roost.worker.containers.actions import action_step, run_action

    run_action(call, action_step(call, found, entry, inputs, is_main))


def clear_leftovers(spec: JobSpec, private: JobSecrets) -> None:
    """Removes the containers of a job whose worker died before it could."""
    if not (spec.folders.root / "containers").exists():
        return
    from roost.executors.container.image_lock import clear_dead_locks
    from roost.executors.container.runtimes import choose_runtime
    from roost.worker.containers.state import Note, clear_files, client_environment

    if note := Note.read(spec):
        with suppress(RoostError):
            env = client_environment(private.environ, runner_environment(spec, private, None))
            runtime = choose_runtime(note.runtime, env)
            for _ in range(2):  # A container that was starting may have escaped the first look.
                runtime.remove_group(note.group)
                runtime.remove_extras(note.group)
                clear_files(spec, runtime, note.image)
    clear_dead_locks(spec.home.cache)


def prefetch_images(spec: JobSpec, private: JobSecrets, actions: Sequence["Action"]) -> None:
    """Gets the job's images, and those of its `actions`, for a node without the network."""
    steps = flatten((*spec.job.steps, *(step for action in actions for step in action.steps)))
    has_image_steps = any(isinstance(step.action, ImageReference) for step in steps)
    is_needed = has_image_steps or _has_containers(spec) or any(a.image for a in actions)
    if is_needed and spec.containers.runtime != "host":
        from roost.worker.containers.survey import fetch_images
        from roost.worker.job import early_resolver

        fetch_images(spec, private, early_resolver(spec, private)[0])


def _has_containers(spec: JobSpec) -> bool:
    has_default = bool(spec.runner.image) and not spec.direct
    return bool(spec.plan.image or spec.plan.has_services or has_default or not spec.trusted)


def _fork_refusal(spec: JobSpec) -> str | None:
    if spec.trusted:
        return None
    if spec.containers.runtime == "host" or spec.direct:
        return "a fork's job runs only in a container, and containers are set to host"
    if not (spec.plan.image or spec.runner.image or spec.containers.fork_image):
        hint = "set fork-image under [containers] in roost.toml"
        return f"a fork's job runs only in a container, and this one names no image; {hint}"
    if any(step.background or step.members for step in flatten(spec.job.steps)):
        # Its container is held still whenever the worker handles its files.
        return "a fork's job cannot have background or parallel steps"
    return None
