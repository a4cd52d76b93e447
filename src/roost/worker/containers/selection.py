"""Chooses the job's executor, and starts its services.

Every run imports this, so all that only containers need is imported when it is needed.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct

from roost.errors import RoostError
from roost.executors.base import Executor
from roost.expressions.values import Object
from roost.worker.output.recorder import StepLog
from roost.worker.runtime.contexts import early_resolver
from roost.worker.runtime.host_setup import open_host
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import Watch
from roost.workflow.model import flatten


class Descriptors(Struct, frozen=True):
    """What a job's processes get from its keeper."""

    leases: Sequence[int] = ()
    lifeline: int | None = None  # a pipe that the keeper keeps open, if containers are to last


@contextmanager
def open_executor(
    spec: JobSpec,
    secrets: JobSecrets,
    runner_env: dict[str, str],
    lent: Descriptors,
    log: StepLog,
    watch: Watch,
) -> Iterator[tuple[Executor, Object]]:
    """Starts any containers, and yields the job's executor."""
    if reason := fork_refusal(spec):
        raise RoostError(reason)
    with ExitStack() as cleanup:
        executor: Executor | None = None
        containers = None
        context: Object = {}  # `job.container` and `job.services`
        if spec.has_containers and spec.containers.runtime == "host":
            log.warn("--containers host: this job runs on the host, without its containers.")
        elif spec.has_containers:
            from roost.worker.containers.job import JobContainers
            from roost.worker.containers.requests import job_request, service_requests

            resolver = early_resolver(spec, secrets)
            own, services = job_request(spec, resolver), service_requests(spec, resolver)
            if own or services:
                containers = JobContainers(
                    spec, secrets, runner_env, own, services, log, watch, lent.lifeline
                )
                cleanup.callback(containers.close)
                executor, context = containers.start()
        executor = executor or open_host(spec, secrets, runner_env, lent.leases)
        cleanup.callback(executor.close)
        if containers:
            cleanup.callback(containers.keep_files)
        yield executor, context


def fork_refusal(spec: JobSpec) -> str | None:
    """Why a fork's job cannot be confined, if it cannot."""
    if spec.trusted:
        return None
    if spec.containers.runtime == "host" or spec.mode.inherits_environment:
        return "a fork's job runs only in a container, and containers are set to host"
    if not (spec.plan.image or spec.mode.default_image):
        hint = "set fork-image under [containers] in roost.toml"
        return f"a fork's job runs only in a container, and this one names no image; {hint}"
    if any(step.background or step.members for step in flatten(spec.job.steps)):
        # Its container is held still whenever the worker handles its files.
        return "a fork's job cannot have background or parallel steps"
    return None


def clear_leftovers(spec: JobSpec, secrets: JobSecrets) -> None:
    """Removes the containers of a job whose worker died, or left them to its keeper."""
    if (spec.folders.root / "containers").exists():
        from roost.worker.containers.state import remove_containers

        remove_containers(spec, secrets)
