"""The machines that `roost train` was given: this one, or the nodes of a Slurm allocation."""

from collections.abc import Mapping

from msgspec.structs import asdict

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.slurm.allocation import Allocation, find_allocation, in_slurm
from roost.training.container import StepContainer


class Machines(Allocation, frozen=True):
    """An allocation, and the step's container. `job` is empty where no srun starts the agents."""

    container: StepContainer | None = None

    @property
    def can_srun_ranks(self) -> bool:
        return bool(self.job) and not self.container


def find_machines(env: Mapping[str, str], nodes: int | None) -> Machines:
    """The first `nodes` nodes of what was given, or all of them."""
    if in_slurm(env) and int(env.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        raise RoostError("run roost train once, without srun: it starts the ranks on every node")
    given, container = find_allocation(env, nodes), StepContainer.find(env)
    count = len(given.names)
    if (nodes or 0) > count and given.job:
        raise RoostError(f"--nodes is {nodes}, but job {given.job} has {count_of(count, 'node')}")
    if (nodes or 0) > count and int(env.get("SLURM_JOB_NUM_NODES", "1")) > 1:
        raise RoostError("training on several nodes needs srun, which is not on this node's PATH")
    if (nodes or 0) > count:
        hint = f"add the label nodes={nodes} to runs-on, on a runner whose backend is Slurm"
        raise RoostError(f"--nodes is {nodes}, but this job has one machine; {hint}")
    if container and count == 1:  # The job's own container serves, with all that steps installed.
        return Machines(
            is_within_slurm=given.is_within_slurm,
            shape=given.shape,
            ends=given.ends,
            container=container,
        )
    if container and not container.enter:
        raise RoostError("this job's container may not use the nodes' network; give --nodes 1")
    return Machines(**asdict(given), container=container)
