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


def dockerfiles_among(images: dict[str, str | Path]) -> list[str]:
    return [name for name, image in images.items() if isinstance(image, Path)]


def fetch_images(spec: JobSpec, private: JobSecrets, uses: Iterable[Use]) -> None:
    """Gets the job's images, and those of its actions, for a node without the network."""
    resolver = early_resolver(spec, private)
    services, of_actions = service_requests(spec, resolver), action_images(uses)
    requests = [*filter(None, [job_request(spec, resolver)]), *services]
    if not requests and not of_actions:
        return
    allotted = private.runner_env
    with suppress(RoostError):  # A `setup` may work on compute nodes only.
        allotted = runner_environment(spec, private, None)
    env = client_environment(private.environ, allotted)
    runtime = runtime_for(spec, env, services, dockerfiles_among(of_actions))
    images = Images(runtime, spec.home.cache, Progress())
    for request in requests:
        with suppress(RoostError):
            images.get(request.image, for_other_nodes=True)
    for image in of_actions.values():
        with suppress(RoostError):
            obtain(spec, images, image, for_other_nodes=True)
