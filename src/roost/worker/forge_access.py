"""Works out a job's `Access`: which server its token is for, and what it may fetch."""

import re
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.sources.clones import clones_folder
from roost.sources.git import try_git
from roost.sources.remotes import GITHUB_URL, Access, host_of, is_folder, without_password
from roost.worker.spec import JobSecrets, JobSpec


def job_access(spec: JobSpec, secrets: JobSecrets, token: str = "") -> Access:
    """`token` is one that a step names in place of the job's."""
    mirror, forge = secrets.actions_url, spec.github("server_url")
    is_job_token = token in ("", secrets.github_token)
    token = token or secrets.github_token
    if token and mirror != forge and not is_served(spec) and _has_users_origin(spec, mirror):
        forge = mirror
    return Access(mirror, forge, token, _served(spec), spec.trusted, is_job_token)


def checkout_access(spec: JobSpec, secrets: JobSecrets, token: str, server: str) -> Access:
    """The access of actions/checkout, given its inputs `token` and `github-server-url`."""
    access, server = job_access(spec, secrets, token), server.rstrip("/")
    is_runs_own = access.is_job_token and server == spec.github("server_url")
    if server in ("", access.forge) or is_runs_own:
        return access
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", server):
        raise RoostError("github-server-url must be an http or https address, with no password")
    if not spec.trusted and server != GITHUB_URL:
        raise RoostError(f"a fork's job cannot check out from {server}")
    if access.is_job_token and not _has_users_origin(spec, server):
        access = replace(access, token="")
    # The mirror stands for github.com, unless it is another forge or would be sent the token.
    may_stand_in = is_folder(access.mirror) or (not access.token and access.mirror != access.forge)
    if server == GITHUB_URL and may_stand_in:
        server = access.mirror
    return replace(access, mirror=server, forge=server)


def is_own_repository(spec: JobSpec, access: Access, repository: str) -> bool:
    """Whether a checkout comes from the run's snapshot: it is of its repository, or the fork's."""
    head = spec.github("event", "pull_request", "head", "repo", "full_name")
    is_elsewhere = access.served and access.forge != spec.github("server_url")
    own_names = (spec.github("repository").lower(), head.lower())
    return repository.lower() in own_names and not is_elsewhere


def is_served(spec: JobSpec) -> bool:
    """Whether the run is of a forge's commit, as opposed to the user's own checkout."""
    return bool(spec.snapshot and spec.snapshot.is_of_a_forge)


def own_clones(spec: JobSpec) -> Path:
    """The folder with the clones that the job may see."""
    return clones_folder(spec.home, Access("", served=_served(spec), trusted=spec.trusted))


def _served(spec: JobSpec) -> str:
    return spec.github("repository") if is_served(spec) else ""


def _has_users_origin(spec: JobSpec, server: str) -> bool:
    """Whether the checkout of a local run was cloned from this server."""
    if not (spec.snapshot and spec.snapshot.origin and server.startswith("http")):
        return False
    origin = try_git(Path(spec.snapshot.origin), "config", "remote.origin.url") or ""
    if origin.startswith("http"):
        return without_password(origin).startswith(f"{without_password(server)}/")
    return host_of(origin) == host_of(server)
