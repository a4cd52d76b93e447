"""Gives a failed job its GPUs again, here or on Slurm, for `roost shell`."""

import os
import time
from collections.abc import Callable
from functools import partial

import msgspec

from roost.config import Config
from roost.coordinator.bad_nodes import healthy_gpus
from roost.coordinator.lease_request import LeaseRequest
from roost.coordinator.specs import runner_env
from roost.errors import RoostError
from roost.executors.environment import for_other_nodes
from roost.executors.host.shims import roost_command
from roost.runs.lifecycle import run_secrets
from roost.slurm.allocation import in_slurm
from roost.store.avoided import AvoidList
from roost.store.files import remove_tree
from roost.store.secrets import write_private
from roost.store.view import JobView
from roost.worker.shell import open_shell
from roost.worker.spec import JobSecrets, JobSpec


def open_debug_shell(
    job: JobView,
    secrets: dict[str, str],
    config: Config,
    command: str | None,
    say: Callable[[str], None],
) -> int:
    """Open a shell in the job's workspace, or run `command` there. Returns the exit code."""
    assert job.attempt
    spec = msgspec.json.decode(job.attempt.folder.spec.read_bytes(), type=JobSpec)
    own = run_secrets(secrets, config)
    env = runner_env(config, spec.runner)
    masks = tuple(secrets.values())
    job_secrets = JobSecrets(secrets, masks, own.environ, env, own.actions_url)
    if spec.runner.backend == "slurm" and spec.runner.gpus:
        say("Asking Slurm for the job's resources.")
        environ = for_other_nodes(own.environ, spec.host.pass_env)
        return _on_slurm(spec, msgspec.structs.replace(job_secrets, environ=environ), command)
    if not spec.folders.workspace.is_dir():
        raise RoostError(f"the job's workspace {spec.folders.workspace} is no longer there")
    if not spec.runner.gpus:
        return open_shell(msgspec.structs.replace(spec, gpus=()), job_secrets, (), command)
    healthy = tuple if in_slurm(os.environ) else partial(healthy_gpus, spec.home, spec.runner)
    lease = LeaseRequest(spec, f"shell in {job.name}", config.gpus, healthy=healthy)
    if not lease.try_to_take():
        say(f"Waiting for {lease.ticket.claimant.wants}: {lease.obstacle}")
        while not lease.try_to_take():
            time.sleep(0.2)
    spec = msgspec.structs.replace(spec, gpus=lease.ticket.claimant.holds)
    return open_shell(spec, job_secrets, lease.ticket.file.fds, command)


def _on_slurm(spec: JobSpec, job_secrets: JobSecrets, command: str | None) -> int:
    from roost.slurm import srun
    from roost.slurm.cluster import Cluster

    avoided = [entry.node for entry in AvoidList(spec.home).in_cluster(Cluster().name)]
    file = spec.home.secrets_of(f"shell-{os.getpid()}-{spec.run_id}") / "job"
    write_private(file, job_secrets)
    shell = [*roost_command("roost.worker.shell"), str(spec.record_folder.spec), str(file)]
    try:
        return srun.run_interactive(spec.runner, [*shell, command] if command else shell, avoided)
    finally:
        remove_tree(file.parent)
