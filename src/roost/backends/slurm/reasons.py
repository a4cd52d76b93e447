"""Tells a pending job that will start some day from one that never can."""

import re
from collections.abc import Sequence

from roost.slurm.cluster import Partition
from roost.slurm.commands import QueueEntry

# Limits on a single job. Those on a user or a group pass once other jobs have ended.
_HOPELESS = re.compile(
    r"Partition(Config|TimeLimit)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|DependencyNeverSatisfied|MaxMemPerLimit|QOSMin|(QOS|Assoc)Max\w*Per(Job|Node)"
)


def why_it_never_starts(entry: QueueEntry, partitions: Sequence[Partition]) -> str:
    """Why a pending job can never start. Empty if waiting may help."""
    if entry.reason == "PartitionNodeLimit":  # Slurm says so too while nodes are down or drained.
        is_hopeless = not any(_fits(entry.nodes, name, partitions) for name in entry.partitions)
    else:
        is_hopeless = bool(_HOPELESS.match(entry.reason))
    if not is_hopeless:
        return ""
    is_too_long = re.search("Wall|TimeLimit", entry.reason)
    hint = "; set timeout-minutes, or the runner's max-minutes" if is_too_long else ""
    return f"Slurm can never start it: {entry.reason}{hint}"


def _fits(nodes: int, name: str, partitions: Sequence[Partition]) -> bool:
    """Whether a job of this size fits the partition. One that `sinfo` hides is assumed to."""
    kinds = [partition for partition in partitions if partition.name == name]
    return not kinds or (nodes in kinds[0].job_nodes and nodes <= sum(k.nodes for k in kinds))
