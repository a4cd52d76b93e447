"""An App's tokens for a run's jobs. They last an hour, so they are renewed while a job waits."""

import time
from contextlib import suppress

import msgspec

from roost.ci.launch.permissions import job_permissions
from roost.ci.state.repository import ServedRepository
from roost.coordinator.loading import LoadedWorkflows, load_stored_workflows
from roost.store.files import remove_tree, write_whole
from roost.store.secrets import has_run_secrets, job_tokens_file
from roost.store.view import RunView

_RENEW_SECONDS = 600


def make_job_tokens(repo: ServedRepository, loaded: LoadedWorkflows) -> dict[str, str]:
    """A token for each job. Jobs that ask for the same permissions share one."""
    if not repo.forge.makes_tokens:
        return {}
    by_permissions: dict[str, str] = {}
    tokens = {}
    for path, workflow in loaded.workflows.items():
        for job in workflow.jobs.values():
            permissions = job_permissions(workflow, job, repo.settings.permissions)
            if (key := repr(permissions)) not in by_permissions:
                by_permissions[key] = repo.forge.job_token(repo.name, permissions)
            tokens[f"{path}/{job.id}"] = by_permissions[key]
    return tokens


def renew_job_tokens(repo: ServedRepository) -> None:
    for run_id in repo.outbox.names():
        file = job_tokens_file(repo.home, run_id)
        with suppress(FileNotFoundError):  # The run has no such tokens, or has ended.
            if time.time() - file.stat().st_mtime > _RENEW_SECONDS:
                run = RunView.read(repo.home.run(run_id))
                if any(job.status in ("pending", "queued") for job in run.jobs):
                    tokens = make_job_tokens(repo, load_stored_workflows(run.record))
                    write_whole(file, msgspec.json.encode(tokens), 0o600)
                    # The new file may have kept the folder from being removed just then.
                    if not has_run_secrets(repo.home, run_id):
                        remove_tree(file.parent)
