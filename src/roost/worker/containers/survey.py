"""Looks over a job before it starts: what it will need of a runtime, and the images to get."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.executors.container.client import Progress
from roost.executors.container.images import Images
from roost.worker.actions.builtins import is_built_in
from roost.worker.actions.resolver import MAX_NESTING, FoundAction, fetch_action
from roost.worker.containers.actions import image_of, obtain
from roost.worker.containers.requests import job_request, service_requests
from roost.worker.containers.state import client_environment, runtime_for
from roost.worker.runtime.contexts import workflow_origin
from roost.worker.runtime.host_setup import runner_environment
from roost.worker.runtime.tasks import absolute_reference
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.model import Step, flatten
from roost.workflow.references import ImageReference, RemoteReference
from roost.workflow.resolver import Resolver


def action_images(spec: JobSpec, private: JobSecrets) -> dict[str, str | Path]:
    """The image or Dockerfile of each published container action and `docker://` step."""
    return dict(_images_of(spec.job.steps, workflow_origin(spec), spec, private, 0))


def _images_of(
    steps: Iterable[Step],
    origin: RemoteReference | None,
    spec: JobSpec,
    private: JobSecrets,
    depth: int,
) -> Iterator[tuple[str, str | Path]]:
    for step in flatten(tuple(steps)) if depth <= MAX_NESTING else ():
        reference = absolute_reference(step, origin)
        if isinstance(reference, ImageReference):
            yield f"docker://{reference.image}", reference.image
        elif isinstance(reference, RemoteReference) and not is_built_in(reference):
            with suppress(RoostError):  # The job reports it, at the step that it concerns.
                tree, action = fetch_action(reference, spec, private)
                if action.using == "docker":
                    found = FoundAction(action, tree / reference.path, reference)
                    yield str(reference), image_of(found)
                yield from _images_of(action.steps, reference, spec, private, depth + 1)


def dockerfiles_among(images: dict[str, str | Path]) -> list[str]:
    return [name for name, image in images.items() if isinstance(image, Path)]


def check_runtime(spec: JobSpec) -> None:
    """Done outside any job, so that the daemon which rootless Podman starts belongs to none."""
    runtime_for(spec, client_environment(os.environ, {}))


def fetch_images(spec: JobSpec, private: JobSecrets, resolver: Resolver) -> None:
    services, of_actions = service_requests(spec, resolver), action_images(spec, private)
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
