"""Fetches what a job will need before it is submitted, since compute nodes may have no network."""

from contextlib import suppress

from roost.errors import RoostError
from roost.sources.clones import fetch_clone
from roost.worker.actions.resolver import prefetch as prefetch_actions
from roost.worker.containers.selection import prefetch_images
from roost.worker.job import early_resolver
from roost.worker.runtime.contexts import workflow_origin
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.model import flatten
from roost.workflow.references import RemoteReference


def needs_prefetch(spec: JobSpec) -> bool:
    uses_actions = any(step.action for step in flatten(spec.job.steps))
    return bool(uses_actions or spec.plan.image or spec.runner.image or spec.plan.has_services)


def prefetch(spec: JobSpec, private: JobSecrets) -> None:
    """A failure here is left for the job to meet, and report at the step that it concerns."""
    actions = prefetch_actions(spec.job.steps, workflow_origin(spec), spec, private)
    for step in flatten(spec.job.steps):
        if (
            isinstance(step.action, RemoteReference)
            and step.action.repository == "actions/checkout"
        ):
            with suppress(RoostError):
                inputs = early_resolver(spec, private)[0].variables(step.inputs, "with")
                repository = inputs.get("repository") or spec.github("repository")
                if repository.lower() != spec.github("repository").lower():
                    token = inputs.get("token") or private.secrets.get("GITHUB_TOKEN", "")
                    fetch_clone(spec.home, private.actions_url, repository, token)
    with suppress(RoostError):
        prefetch_images(spec, private, actions)
