"""What follows from a node's fault: it is avoided, and the job goes elsewhere if it can."""

import os
from collections.abc import Sequence
from contextlib import suppress

from roost.errors import InfrastructureError
from roost.planning.runners import Placement, count_of
from roost.store.avoided import UNTIL_CLEARED, Avoided, AvoidList, describe
from roost.store.home import Home
from roost.store.view import AttemptView
from roost.user import node_name
from roost.worker.spec import JobSpec


def remember(spec: JobSpec, attempt: AttemptView) -> None:
    """Has later jobs avoid what the attempt found bad."""
    for fault in attempt.faults:
        entry = Avoided(
            backend="slurm" if in_users_allocation(spec) else spec.runner.backend,
            cluster=fault.cluster,
            node=fault.node,
            gpu=fault.gpu,
            reason=fault.reason,
            run=spec.run_id,
            job=spec.key,
            since=fault.time,
        )
        with suppress(OSError):  # On a full disk, the next job finds the fault for itself.
            AvoidList(spec.home).add(entry)


def in_users_allocation(spec: JobSpec) -> bool:
    """Whether the job is a `roost train` on nodes that the user has got from Slurm."""
    is_here = spec.mode.inherits_environment and spec.runner.backend != "slurm"
    return is_here and "SLURM_JOB_ID" in os.environ


def can_move(spec: JobSpec, attempt: AttemptView) -> bool:
    """Whether another attempt could get other hardware. One machine has only other GPUs."""
    has_other_gpus = bool(spec.gpus) and all(fault.gpu for fault in attempt.faults)
    return bool(attempt.faults) and (spec.runner.backend == "slurm" or has_other_gpus)


def failure_reason(spec: JobSpec, attempts: Sequence[AttemptView], requeues: int) -> str:
    """The reason of a job whose last attempt met a fault."""
    faults = describe([fault for attempt in attempts for fault in attempt.faults])
    tries = count_of(sum(bool(attempt.faults) for attempt in attempts), "attempt")
    if in_users_allocation(spec):
        return f"a node is bad: {faults}"
    setting = f"--requeue {requeues}" if requeues else "[slurm] retries"
    limit = f", and {setting} allows no more" if can_move(spec, attempts[-1]) else ""
    return f"no healthy node was found in {tries}{limit}: {faults}; {UNTIL_CLEARED}"


def healthy_gpus(home: Home, runner: Placement, gpus: Sequence[str]) -> tuple[str, ...]:
    """Those of this machine's `gpus` that are not avoided. Raises if the job cannot run here."""
    avoided = [entry for entry in AvoidList(home).read() if entry.node == node_name()]
    bad = [entry for entry in avoided if entry.backend == "local" and entry.gpu in ("", *gpus)]
    healthy = tuple(gpu for gpu in gpus if all(entry.gpu != gpu for entry in bad))
    if any(not entry.gpu for entry in bad):
        lack = "this machine is a bad node, and there is no other"
    elif len(healthy) < runner.gpus:
        spare = f"all but {len(healthy)}" if healthy else "all"
        lack = f"it needs {count_of(runner.gpus, 'GPU')}, and {spare} of this machine's are bad"
    else:
        return healthy
    raise InfrastructureError(f"{lack}: {describe(bad)}; {UNTIL_CLEARED}")
