"""The contexts and built-in variables that exist only once a job is on its runner."""

import os
import sys

from roost.executors.base import Executor, JobFolders
from roost.expressions.values import Object, lookup, to_string
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.references import RemoteReference, parse_reference

_EXPORTED = """actor actor_id api_url base_ref event_name event_path graphql_url head_ref job ref
    ref_name ref_protected ref_type repository repository_id repository_owner repository_owner_id
    retention_days run_attempt run_id run_number server_url sha triggering_actor workflow
    workflow_ref workflow_sha workspace"""
_ARCHITECTURES = {"x86_64": "X64", "aarch64": "ARM64", "arm64": "ARM64", "i686": "X86"}


def workflow_origin(spec: JobSpec) -> RemoteReference | None:
    """Where the job's workflow is from, if it is another repository's."""
    reference = parse_reference(spec.source.path)
    return reference if isinstance(reference, RemoteReference) else None


def github_context(spec: JobSpec, private: JobSecrets) -> Object:
    known = spec.contexts["github"]
    assert isinstance(known, dict)
    return known | {"job": spec.job.id, "token": private.secrets.get("GITHUB_TOKEN", "")}


def job_context(spec: JobSpec) -> Object:
    origin = workflow_origin(spec)
    repository = origin.repository if origin else spec.github("repository")
    path, ref = (origin.path, origin.ref) if origin else (spec.source.path, spec.github("ref"))
    return {
        "workflow_file_path": path,
        "workflow_ref": f"{repository}/{path}@{ref}",
        "workflow_repository": repository,
        "workflow_sha": "" if origin else spec.github("sha"),
    }


def runner_context(spec: JobSpec, private: JobSecrets) -> Object:
    machine = os.uname().machine
    runner: Object = {
        "name": spec.runner.name,
        "os": "macOS" if sys.platform == "darwin" else "Linux",
        "arch": _ARCHITECTURES.get(machine, machine.upper()),
        "environment": "self-hosted",
    }
    debug = private.secrets.get("ACTIONS_STEP_DEBUG") or lookup(
        spec.contexts, "vars", "ACTIONS_STEP_DEBUG"
    )
    return runner | {"debug": "1"} if to_string(debug).lower() == "true" else runner


def runner_paths(folders: JobFolders, executor: Executor) -> Object:
    return {
        "temp": executor.inside(folders.temp),
        "tool_cache": executor.inside(folders.tools),
        "workspace": executor.inside(folders.workspace.parent),
    }


def built_in_variables(
    spec: JobSpec, github: Object, runner: Object, checkpoint: str
) -> dict[str, str]:
    variables = {f"GITHUB_{name.upper()}": to_string(github[name]) for name in _EXPORTED.split()}
    variables |= {f"RUNNER_{name.upper()}": to_string(value) for name, value in runner.items()}
    return variables | {
        "GITHUB_ACTIONS": "true",
        "ROOST_CHECKPOINT_DIR": checkpoint,
        "ROOST_GPUS": str(spec.runner.gpus),
        "ROOST_HOME": spec.home_root,
        "ROOST_JOB_ATTEMPT": str(spec.attempt),
        "ROOST_NODES": str(spec.runner.nodes),
        "ROOST_RUN_ID": spec.run_id,
    }
