"""The options with which a placement is asked of Slurm, fitted to the site's limits."""

import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct

from roost.planning.runners import Placement
from roost.slurm.accounts import Limit
from roost.slurm.cluster import Cluster, gpus_in
from roost.slurm.commands import SlurmError
from roost.slurm.options import CPUS, GPUS, MEMORY, as_arguments, has_any, parse_arguments
from roost.slurm.share import (
    cpus_per_node,
    gpus_per_node,
    megabytes_per_node,
    node_count,
    share_of_node,
)

# A job runs once, and Roost waits for it, with these or without.
_NEEDLESS = ("array", "wait")
# With these, the job's own script would not run.
_UNFIT = ("wrap", "test-only")


class Request(Struct, frozen=True):
    """What to ask Slurm for."""

    options: dict[str, str]  # by long name; sbatch and srun both take them
    others: tuple[str, ...]  # the rest of the runner's `sbatch`, which srun may not know
    share: dict[str, str]  # the CPUs and memory among `options` that Roost chose
    minutes: int | None  # None if the runner's `sbatch` names a time
    shortened_by: str  # the holder of the limit that cut the time, if one did

    @property
    def arguments(self) -> list[str]:
        return as_arguments(self.options)

    def command_line(self, own: Sequence[str]) -> str:
        """Its submission as a user would type it, with Roost's `own` options."""
        return shlex.join(["sbatch", *self.arguments, *self.others, *own])


def make_request(
    runner: Placement,
    minutes: int,
    cluster: Cluster,
    avoided: Sequence[str] = (),
    with_share: bool = True,
    limits: Sequence[Limit] = (),
) -> Request:
    """Ask for at most `minutes`, on none of the `avoided` nodes. `limits` add to the site's own."""
    options, others = named_options(runner)
    if cluster.name not in ("", options.get("clusters", cluster.name)):
        raise SlurmError(
            f"Roost can follow jobs only on this cluster, {cluster.name}; "
            "take --clusters out of the runner's sbatch"
        )
    if excluded := ",".join(filter(None, (options.get("exclude"), *avoided))):
        options["exclude"] = excluded
    limits = [*limits, *limits_on(options, cluster)]
    share = share_of_node(options, cluster, limits) if with_share else {}
    options |= share
    if "time" in options:
        return Request(options, tuple(others), share, None, "")
    times = [(minutes, ""), (runner.max_minutes, f"the runner {runner.name}")]
    times += [(_minutes_within(limit, options), limit.holder) for limit in limits]
    minutes, holder = min((most, holder) for most, holder in times if most)
    return Request(options | {"time": str(minutes)}, tuple(others), share, minutes, holder)


def named_options(runner: Placement) -> tuple[dict[str, str], list[str]]:
    """What the job and its runner name, as options and other arguments. Slurm is not asked."""
    extra, others = parse_arguments(runner.sbatch)
    for name in (name for name in _UNFIT if name in extra):
        raise SlurmError(f"Roost cannot use --{name}; take it out of the runner's sbatch")
    extra = {name: value for name, value in extra.items() if name not in _NEEDLESS}
    gres = ":".join(filter(None, ("gpu", runner.gpu_type, str(runner.gpus)))) if runner.gpus else ""
    fields = {
        "nodes": runner.nodes,
        "gres": gres,
        "cpus-per-task": runner.cpus,
        "mem": runner.memory,
        "partition": runner.partition,
        "account": runner.account,
        "qos": runner.qos,
        "constraint": runner.constraint,
    }
    options = {name: str(value) for name, value in fields.items() if value}
    for first, *rivals in (CPUS, MEMORY):
        if first in options:
            extra = {name: value for name, value in extra.items() if name not in rivals}
    if gres and extra.get("gres") and not gpus_in(extra["gres"]):
        extra["gres"] = f"{gres},{extra['gres']}"
    if not gres and not has_any(extra, GPUS):
        extra = {name: value for name, value in extra.items() if not name.endswith("-per-gpu")}
    return options | extra, others


def limits_on(options: Mapping[str, str], cluster: Cluster) -> list[Limit]:
    account, qos, partitions = (options.get(name, "") for name in ("account", "qos", "partition"))
    return cluster.limits(account, qos, partitions)


def _minutes_within(limit: Limit, options: Mapping[str, str]) -> int | None:
    """The time that a limit leaves the job, also one on such as its CPU-minutes."""
    if limit.resource == "minutes":
        return limit.most
    per_node = {
        "node": 1,
        "cpu": cpus_per_node(options),
        "mem": megabytes_per_node(options),
        "gres/gpu": sum(gpus_per_node(options).values()),
    }
    amount = per_node.get(limit.resource, 0) * node_count(options)
    return limit.most // amount if amount and "Mins" in limit.name else None
