"""Gives a job the token that was made for it alone, where there is one, in place of the run's."""

import msgspec
from msgspec.structs import replace

from roost.store.secrets import job_tokens_file
from roost.worker.spec import JobSecrets, JobSpec


def with_own_token(spec: JobSpec, secrets: JobSecrets) -> JobSecrets:
    """Swaps the token in as the job starts, since a job may be queued for longer than one lasts."""
    if not (shared := secrets.github_token):
        return secrets
    try:
        content = job_tokens_file(spec.home, spec.run_id).read_bytes()
    except FileNotFoundError:
        return secrets
    path = spec.github("workflow_ref").removeprefix(f"{spec.github('repository')}/")
    path = path.removesuffix(f"@{spec.github('ref')}")
    job_id = spec.key.split("/")[1].partition(".")[0]  # A called job has its caller's token.
    own = msgspec.json.decode(content, type=dict[str, str]).get(f"{path}/{job_id}", shared)
    given = {name: own if value == shared else value for name, value in secrets.secrets.items()}
    return replace(secrets, secrets=given, masks=(*secrets.masks, own))
