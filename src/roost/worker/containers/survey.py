"""Looks over a job before it starts: what it will need of a runtime, and the images to get."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.executors.container.client import Progress
from roost.executors.container.images import Images
from roost.worker.actions.resolver import Use
from roost.worker.containers.actions import image_of, obtain
from roost.worker.containers.requests import job_request, service_requests
from roost.worker.containers.state import client_environment, runtime_for
from roost.worker.runtime.contexts import early_resolver
from roost.worker.runtime.host_setup import runner_environment
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.references import ImageReference


def action_images(uses: Iterable[Use]) -> dict[str, str | Path]:
    """The image or Dockerfile of each published container action and `docker://` step."""
    images: dict[str, str | Path] = {}
    for use in uses:
        if isinstance(reference := use.step.action, ImageReference):
            images[f"docker://{reference.image}"] = reference.image
        elif use.found and use.found.action.using == "docker":
            with suppress(RoostError):  # The job reports it, at the step that it concerns.
                images[str(use.found.origin)] = image_of(use.found)
    return images


def fetch_images(spec: JobSpec, secrets: JobSecrets, uses: Iterable[Use]) -> None:
    """Gets the job's images, and those of its actions, for a node without the network."""
    resolver = early_resolver(spec, secrets)
    services, of_actions = service_requests(spec, resolver), action_images(uses)
    requests = [*filter(None, [job_request(spec, resolver)]), *services]
    if not requests and not of_actions:
        return
    runner_env = secrets.runner_env
    with suppress(RoostError):  # A `setup` may work on compute nodes only.
        runner_env = runner_environment(spec, secrets, None)
    env = client_environment(secrets.environ, runner_env)
    runtime = runtime_for(spec, env, requests, of_actions)
    images = Images(runtime, spec.home.cache, Progress())
    for request in requests:
        with suppress(RoostError):
            images.get(request.image, for_other_nodes=True)
    for image in of_actions.values():
        with suppress(RoostError):
            obtain(spec, images, image, for_other_nodes=True)
