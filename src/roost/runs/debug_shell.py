"""Gives a failed job its GPUs again, here or on Slurm, for `roost shell`."""

import os
import time
from collections.abc import Callable
from functools import partial

import msgspec

from roost.config import Config
from roost.coordinator.bad_nodes import healthy_gpus
from roost.coordinator.lease_request import LeaseRequest
from roost.errors import RoostError
from roost.executors.environment import for_other_nodes
from roost.executors.host.shims import roost_command
from roost.runs.lifecycle import secrets_after_run
from roost.slurm.allocation import in_slurm
from roost.store.avoided import AvoidList
from roost.store.files import remove_tree
from roost.store.holds import Hold, Holds
from roost.store.secrets import write_private
from roost.store.view import RunView
from roost.worker.shell import bring_in, open_shell
from roost.worker.spec import JobSecrets, JobSpec


def open_debug_shell(
    spec: JobSpec,
    name: str,
    secrets: dict[str, str],
    config: Config,
    command: str | None,
    say: Callable[[str], None],
) -> int:
    """Open a shell in the job's workspace, or run `command` there. Returns the exit code."""
    hold = Holds(spec.home).of_job(spec.run_id, spec.key)
    job_secrets = secrets_after_run(spec, secrets, config)
    if spec.runner.backend == "slurm" and (spec.runner.gpus or hold):
        if not hold:
            say("Asking Slurm for the job's resources.")
        environ = for_other_nodes(job_secrets.environ, spec.host.pass_env)
        return _on_slurm(spec, msgspec.structs.replace(job_secrets, environ=environ), command, hold)
    if not spec.folders.workspace.is_dir():
        raise RoostError(f"the job's workspace {spec.folders.workspace} is no longer there")
    if hold and hold.claim.keeper.is_alive():  # on this host
        return open_shell(spec, job_secrets, (), command)
    if not spec.runner.gpus:
        return open_shell(msgspec.structs.replace(spec, gpus=()), job_secrets, (), command)
    healthy = tuple if in_slurm(os.environ) else partial(healthy_gpus, spec.home, spec.runner)
    lease = LeaseRequest(spec, f"shell in {name}", config.gpus, healthy=healthy)
    if not lease.try_to_take():
        say(f"Waiting for {lease.ticket.claimant.wants}: {lease.obstacle}")
        while not lease.try_to_take():
            time.sleep(0.2)
    spec = msgspec.structs.replace(spec, gpus=lease.ticket.claimant.holds)
    return open_shell(spec, job_secrets, lease.ticket.file.fds, command)


def bring_in_edits(run: RunView, spec: JobSpec, config: Config) -> int:
    """Apply the working tree's edits to the job's workspace. Returns how many files it has so."""
    from roost.runs.resuming import tree_of
    from roost.runs.selection import select_workflows
    from roost.sources.pool import in_use

    selection = select_workflows(spec.home, config, tree_of(run))
    if not (pool := selection.pool(spec.home)):
        return 0
    with in_use(pool):
        snapshot = selection.freeze(spec.home, lambda _: None)[1]
        assert snapshot
        return bring_in(spec, snapshot)


def _on_slurm(
    spec: JobSpec, job_secrets: JobSecrets, command: str | None, hold: Hold | None
) -> int:
    from roost.slurm import srun
    from roost.slurm.cluster import Cluster

    file = spec.home.secrets_of(f"shell-{os.getpid()}-{spec.run_id}") / "job"
    write_private(file, job_secrets)
    shell = [*roost_command("roost.worker.shell"), str(spec.record_folder.spec), str(file)]
    shell += [command] if command else []
    try:
        if hold:
            return srun.run_in_job(hold.claim.slurm_job, hold.claim.node, shell)
        avoided = [entry.node for entry in AvoidList(spec.home).in_cluster(Cluster().name)]
        return srun.run_interactive(spec.runner, shell, avoided)
    finally:
        remove_tree(file.parent)
