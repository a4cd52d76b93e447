"""Tells a job that Slurm will take and start some day from one that it never will.

Slurm gives one reason both for a job that is over a limit by itself, and for one that waits for
others under that limit. The limit's value tells them apart. Where the site hides that, a user who
has no other job cannot be waiting for one.
"""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from roost.slurm.accounts import Limit
from roost.slurm.cluster import Cluster
from roost.slurm.commands import QueueEntry

_ON_ONE_JOB = re.compile(
    r"Partition(Config|TimeLimit)|BadConstraints|(Account|QOS)NotAllowed|MaxMemPerLimit|QOSMin"
    r"|Reservation(Deleted|Invalid)|DependencyNeverSatisfied|(QOS|Assoc)Max\w*Per(Job|Node)"
    r"|.* use this partition|Reservation \S+ (was deleted|is invalid)"  # the same, in sentences
)
_ON_ONE_USER = re.compile(r"Max\w*PerUser|AssocMax(Jobs|SubmitJob)Limit")
_BUDGET = re.compile(r"(QOS|Assoc)Grp(Wall|\w*(?<!Run)Minutes)")
_INVALID = ("InvalidAccount", "InvalidQOS")
_ON_ANY = re.compile(r"QOS|Assoc|Max\w*Per|AccountingPolicy")
# How long a reason must last. Slurm renews it only when its scheduler next reaches the job.
_BRIEFLY_SECONDS, _A_ROUND_SECONDS, _A_WHILE_SECONDS, _LONG_SECONDS = 15.0, 75.0, 600.0, 3600.0
_ALONE = "you have no other job to wait for"
_NOUNS = {"cpu": "CPUs", "mem": "MB of memory", "node": "nodes", "gres/gpu": "GPUs"}


class Verdict(Struct, frozen=True):
    """The job can never start, if Slurm goes on saying the same for `patience` seconds."""

    reason: str  # Slurm's, or the name of the limit
    detail: str = ""
    patience: float = 0
    only_if_alone: bool = False  # The time counts from when the user last had another job.

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


def is_about_accounts(reason: str) -> bool:
    """Whether a pending job's reason is one of its association's or a QOS's."""
    return bool(_ON_ANY.match(reason)) or reason in _INVALID


def is_short_of_budget(reason: str, cluster: Cluster) -> bool:
    """Whether the site starts only jobs that its budget can see to the end, and this is not one."""
    return bool(_BUDGET.match(reason)) and cluster.enforces("safe")


def judge_pending(entry: QueueEntry, cluster: Cluster, had_company: bool) -> Verdict | None:
    """None if waiting may help. `had_company`: another job of the user's ran beside this one."""
    reason = entry.reason
    if reason in ("PartitionNodeLimit", "PartitionConfig") and not _fits(entry, cluster):
        return Verdict("PartitionNodeLimit")
    if reason == "PartitionNodeLimit":  # Slurm says so too while nodes are down or drained.
        return None
    if reason == "PartitionConfig" and not cluster.partitions:
        # Its first word for any of a partition's limits. The scheduler's next round says which.
        return Verdict(reason, patience=_A_ROUND_SECONDS)
    if reason in _INVALID:
        return _judge_invalid(entry, cluster)
    names_a_limit = bool(_ON_ANY.match(reason))
    if limit := _exceeded(entry, cluster):
        # A job behind others has only "Priority". Slurm gets a moment to name the limit itself.
        name = reason if names_a_limit else limit.name + _spelled(limit.resource)
        return Verdict(name, _allowance(limit), 0 if names_a_limit else _BRIEFLY_SECONDS)
    if _ON_ONE_JOB.match(reason):
        # The reason is of one partition, and another may only be busy.
        is_sure = len(entry.partitions) == 1 or re.search("Assoc|Wall|Time|Dependency", reason)
        return Verdict(reason, patience=0 if is_sure else _LONG_SECONDS)
    if is_short_of_budget(reason, cluster):  # Running jobs give back the time that they do not use.
        patience = _A_WHILE_SECONDS if had_company else 0
        return Verdict(reason, "too little of the budget is left", patience, only_if_alone=True)
    if _BUDGET.match(reason):
        return Verdict(reason, "the budget is spent", _BRIEFLY_SECONDS)
    # After company the reason may be stale, and limits that are known show that the job fits.
    if _ON_ONE_USER.search(reason) and not (had_company and cluster.accounts.associations):
        patience = _A_WHILE_SECONDS if had_company else _BRIEFLY_SECONDS
        return Verdict(reason, _ALONE, patience, only_if_alone=True)
    return None


def judge_full(refusal: str, limits: Sequence[Limit]) -> Verdict:
    """For a job that sbatch refused at a limit on submitted jobs."""
    reason = name[0] if (name := re.search(r"\w+SubmitJob\w+", refusal)) else refusal
    for limit in limits:
        if "Submit" in limit.name and not limit.most:
            return Verdict(reason, _allowance(limit))
    patience = _BRIEFLY_SECONDS if _ON_ONE_USER.search(reason) else _LONG_SECONDS
    return Verdict(reason, _ALONE, patience, only_if_alone=True)


def was_refused(entry: QueueEntry) -> bool:
    """Whether Slurm failed the job without starting it. It may so list one that sbatch refused."""
    is_objection = _ON_ONE_JOB.match(entry.reason) or is_about_accounts(entry.reason)
    return entry.state == "FAILED" and bool(is_objection)


def _judge_invalid(entry: QueueEntry, cluster: Cluster) -> Verdict:
    """Slurm says so of good jobs too: until it has heard of a new account, or if it keeps none."""
    if not cluster.enforces("associations"):
        return Verdict(entry.reason, patience=math.inf)
    found = [cluster.accounts.association(entry.account, name) for name in entry.partitions]
    has_answered = cluster.name and cluster.accounts.qos
    is_gone = has_answered and not any(a and entry.qos in a.qos for a in found)
    return Verdict(entry.reason, patience=_A_ROUND_SECONDS if is_gone else _LONG_SECONDS)


def _exceeded(entry: QueueEntry, cluster: Cluster) -> Limit | None:
    """A limit that the job is over all by itself, if each of its partitions has one."""
    if "AccountingStorageEnforce" not in cluster.settings and not _ON_ANY.match(entry.reason):
        return None  # The limits may be only on paper.

    def is_over(limit: Limit) -> bool:
        amount = (entry.resources | {"jobs": 1, "minutes": 1}).get(limit.resource, 0)
        if "Submit" in limit.name:
            return False
        if "Mins" in limit.name:
            return bool(amount and not limit.most)
        return amount > limit.most * (entry.nodes if limit.name.endswith("PerNode") else 1)

    found = [
        next(filter(is_over, cluster.limits(entry.account, entry.qos, partition)), None)
        for partition in entry.partitions
    ]
    return found[0] if all(found) else None


def _spelled(resource: str) -> str:
    """A resource as it is in Slurm's reasons, to follow the name of a limit."""
    if resource in ("jobs", "minutes"):
        return ""
    return " GRES" if resource.startswith("gres/") else f" {resource.title()}"


def _allowance(limit: Limit) -> str:
    noun = _NOUNS.get(limit.resource, limit.resource)
    noun = f"minutes of {noun}" if "Mins" in limit.name else noun
    return f"{limit.holder} limits {noun} to {limit.most}"


def _fits(entry: QueueEntry, cluster: Cluster) -> bool:
    """Whether a job of this size fits one of its partitions. A hidden one is assumed to."""
    known = cluster.partitions_named(",".join(entry.partitions))
    return len(known) < len(entry.partitions) or any(
        entry.nodes in partition.job_nodes and entry.nodes <= partition.nodes for partition in known
    )
