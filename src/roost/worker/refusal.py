"""Tells, before a job starts, whether it can have the containers that it asks for."""

import os

from roost.errors import RoostError
from roost.worker.containers.selection import fork_refusal
from roost.worker.spec import JobSpec
from roost.workflow.model import flatten
from roost.workflow.references import ImageReference


def refuse_if_unfit(spec: JobSpec) -> None:
    """Raises RoostError, with the reason, if the job cannot run."""
    if reason := fork_refusal(spec):
        raise RoostError(reason)
    # What a compute node has, or a runner's `setup` provides, shows only once the job is there.
    if spec.runner.backend != "local" or spec.runner.setup or spec.containers.runtime == "host":
        return
    has_image_steps = any(isinstance(s.action, ImageReference) for s in flatten(spec.job.steps))
    if spec.has_containers or has_image_steps:
        from roost.worker.containers.state import client_environment, runtime_for

        try:  # Outside any job, so that the daemon which rootless Podman starts belongs to none.
            runtime_for(spec, client_environment(os.environ, {}))
        except RoostError:
            if spec.has_containers:  # A step, by contrast, may never be reached.
                raise
