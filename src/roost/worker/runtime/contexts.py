"""The contexts and built-in variables that exist only once a job is on its runner."""

import os
import sys
import zlib

from msgspec.structs import replace

from roost.executors.base import Executor
from roost.expressions.evaluator import Scope
from roost.expressions.values import CaseSensitiveObject, Object, lookup, to_string
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.references import RemoteReference, parse_reference
from roost.workflow.resolver import Resolver

_EXPORTED = """actor actor_id api_url base_ref event_name event_path graphql_url head_ref job ref
    ref_name ref_protected ref_type repository repository_id repository_owner repository_owner_id
    retention_days run_attempt run_id run_number server_url sha triggering_actor workflow
    workflow_ref workflow_sha workspace"""
_ARCHITECTURES = {"x86_64": "X64", "aarch64": "ARM64", "arm64": "ARM64", "i686": "X86"}


def workflow_origin(spec: JobSpec) -> RemoteReference | None:
    """Where the job's workflow is from, if it is another repository's, by commit."""
    reference = parse_reference(spec.source.path)
    if not isinstance(reference, RemoteReference):
        return None
    return replace(reference, ref=spec.source.origin[1]) if spec.source.origin else reference


def github_context(spec: JobSpec, secrets: JobSecrets) -> Object:
    known = spec.contexts["github"]
    assert isinstance(known, dict)
    return known | {"job": spec.job.id, "token": secrets.github_token}


def job_context(spec: JobSpec) -> Object:
    origin = workflow_origin(spec)
    repository = origin.repository if origin else spec.github("repository")
    path = origin.path if origin else spec.source.path
    own = (origin.ref, "") if origin else (spec.github("ref"), spec.github("sha"))
    ref, sha = spec.source.origin or own  # Earlier releases stored no origin.
    return {
        "check_run_id": zlib.crc32(spec.marker.encode()) + 1,
        "workflow_file_path": path,
        "workflow_ref": f"{repository}/{path}@{ref}",
        "workflow_repository": repository,
        "workflow_sha": sha,
    }


def runner_context(spec: JobSpec, secrets: JobSecrets) -> Object:
    machine = os.uname().machine
    runner: Object = {
        "name": spec.runner.name,
        "os": "macOS" if sys.platform == "darwin" else "Linux",
        "arch": _ARCHITECTURES.get(machine, machine.upper()),
        "environment": "self-hosted",
    }
    switch = "ACTIONS_STEP_DEBUG"
    debug = secrets.secrets.get(switch) or lookup(spec.contexts, "vars", switch)
    return runner | {"debug": "1"} if to_string(debug).lower() == "true" else runner


def early_resolver(spec: JobSpec, secrets: JobSecrets) -> Resolver:
    """Evaluates the job's own keys, with what is known before any container exists."""
    known: Object = spec.contexts | {
        "github": github_context(spec, secrets),
        "runner": runner_context(spec, secrets),
        "secrets": {"GITHUB_TOKEN": "", **secrets.secrets},
    }
    return with_job_env(spec, known)[0]


def with_job_env(spec: JobSpec, known: Object) -> tuple[Resolver, dict[str, str]]:
    """A resolver for the `known` contexts and the job's `env`, and that `env`."""
    resolver = Resolver(spec.source, Scope(known))
    env = resolver.variables(spec.workflow_env, "env") | resolver.variables(spec.job.env, "env")
    env |= spec.extra_env
    return resolver.plus(env=CaseSensitiveObject(env)), env


def built_in_variables(
    spec: JobSpec, github: Object, runner: Object, executor: Executor
) -> dict[str, str]:
    variables = {f"GITHUB_{name.upper()}": to_string(github[name]) for name in _EXPORTED.split()}
    variables |= {f"RUNNER_{name.upper()}": to_string(value) for name, value in runner.items()}
    return variables | {
        "GITHUB_ACTIONS": "true",
        "ROOST_CHECKPOINT_DIR": executor.inside(spec.folders.checkpoint),
        "ROOST_GPUS": str(spec.runner.gpus),
        "ROOST_HOME": spec.home_root,
        "ROOST_JOB_ATTEMPT": str(max(spec.attempt, 1)),
        "ROOST_JOB_KEY": spec.key,
        "ROOST_NODES": str(spec.runner.nodes),
        "ROOST_RUN_ID": spec.run_id,
    }
