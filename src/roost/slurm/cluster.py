"""What this user may have at this site: its partitions, nodes, accounts and limits.

Each is asked for once, when it is first needed. A site may hide any of them, and then it is empty.
"""

import re
import sys
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from roost.slurm.accounts import Accounts, Limit, read_accounts
from roost.slurm.commands import (
    SlurmBusyError,
    SlurmError,
    leading_number,
    output_of,
    parse_minutes,
    parse_resources,
    rows,
)


class Node(Struct, frozen=True):
    """A node's CPUs and memory are those that jobs may have."""

    name: str
    partitions: tuple[str, ...]  # none, if the site hides them
    cpus: int
    megabytes: int
    gpus: dict[str, int]  # by type, which may be empty
    threads: int = 1  # CPUs in a core
    features: tuple[str, ...] = ()


class Partition(Struct, frozen=True):
    name: str
    is_default: bool
    max_minutes: int | None
    job_nodes: range  # how many one job may have
    nodes: int
    settings: dict[str, str] = {}  # as scontrol names them, such as QoS, AllowAccounts and State


class Cluster:
    """Raises SlurmBusyError while the controller is down, and no other error."""

    @cached_property
    def settings(self) -> dict[str, str]:
        """Those of slurm.conf."""
        printed = _ask("scontrol", "show", "config")
        return dict(re.findall(r"(?m)^(\w+) *= (.*)$", printed))

    @property
    def name(self) -> str:
        return self.settings.get("ClusterName", "")

    @cached_property
    def partitions(self) -> list[Partition]:
        return [_partition(record) for record in _records("partition")] or _partitions_by_sinfo()

    @cached_property
    def nodes(self) -> list[Node]:
        return [_node(record) for record in _records("node")] or _nodes_by_sinfo()

    @cached_property
    def accounts(self) -> Accounts:
        if "slurmdbd" not in self.settings.get("AccountingStorageType", "slurmdbd"):
            return Accounts()
        return read_accounts(self.name)

    def enforces(self, what: str) -> bool:
        """Whether jobs are held to their "associations", or their "limits"."""
        enforced = self.settings.get("AccountingStorageEnforce", what)
        return what in enforced

    def partitions_named(self, names: str) -> list[Partition]:
        """Those in a list such as "a,b". No name stands for the default one."""
        if not names:
            return [partition for partition in self.partitions if partition.is_default]
        return [partition for partition in self.partitions if partition.name in names.split(",")]

    def nodes_in(self, partitions: str) -> list[Node]:
        """The nodes that a job in these partitions may get."""
        names = {partition.name for partition in self.partitions_named(partitions)}
        return [node for node in self.nodes if not names or names.intersection(node.partitions)]

    def limits(self, account: str = "", qos: str = "", partitions: str = "") -> list[Limit]:
        """All the limits on a job that names these, in any of its partitions."""
        chosen = self.partitions_named(partitions)
        limits = []
        for partition in chosen:
            own = self.accounts.job_qos(account, qos, partition.name)
            if partition.max_minutes is not None and not (own and own.lifts_max_time):
                holder = f"the partition {partition.name}"
                limits.append(Limit("MaxTime", "minutes", partition.max_minutes, holder))
        if self.enforces("limits"):
            places = [(partition.name, partition.settings.get("QoS", "")) for partition in chosen]
            for name, partition_qos in places or [(partitions, "")]:
                limits += self.accounts.limits(account, qos, name, partition_qos)
        return limits


def gpus_in(gres: str) -> dict[str, int]:
    """GPUs by type, from a list such as "gpu:a100:4(S:0-1),nvme:1"."""
    gpus: dict[str, int] = {}
    for entry in re.sub(r"\(.*?\)", "", gres).split(","):
        name, *rest = entry.split(":")
        if name == "gpu":
            count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
            kind = rest[0] if rest else ""
            gpus[kind] = gpus.get(kind, 0) + count
    return gpus


def _ask(*command: str) -> str:
    try:
        return output_of(command)
    except SlurmBusyError:
        raise
    except SlurmError:
        return ""


def _records(kind: str) -> list[dict[str, str]]:
    lines = _ask("scontrol", "--all", "--oneliner", "show", kind).splitlines()
    # Free text, such as why a node is drained, comes last and must not replace a field.
    records = (dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", line))) for line in lines)
    return [record for record in records if f"{kind.title()}Name" in record]


def _partition(record: dict[str, str]) -> Partition:
    return Partition(
        name=record["PartitionName"],
        is_default=record.get("Default") == "YES",
        max_minutes=parse_minutes(record.get("MaxTime", "")),
        job_nodes=_span([record.get("MinNodes", ""), record.get("MaxNodes", "")]),
        nodes=leading_number(record.get("TotalNodes", "")),
        settings=record,
    )


def _partitions_by_sinfo() -> list[Partition]:
    printed = _ask("sinfo", "--all", "--noheader", "-o", "%P|%l|%s|%D")
    return [
        Partition(
            name=name.rstrip("*"),
            is_default="*" in name,
            max_minutes=parse_minutes(limit),
            job_nodes=_span(sizes.split("-")),
            nodes=leading_number(nodes),
        )
        for name, limit, sizes, nodes in rows(printed, 4)
    ]


def _span(ends: Sequence[str]) -> range:
    """The range from a least to a most, which may be a word for no limit, or such as "2K"."""
    return range(leading_number(ends[0]), int(ends[-1]) + 1 if ends[-1].isdigit() else sys.maxsize)


def _node(record: dict[str, str]) -> Node:
    def number(name: str) -> int:
        return leading_number(record.get(name, ""))

    return Node(
        name=record["NodeName"],
        partitions=tuple(filter(None, record.get("Partitions", "").split(","))),
        cpus=number("CPUEfctv") or number("CPUTot"),
        megabytes=number("RealMemory") - number("MemSpecLimit"),
        gpus=gpus_in(record.get("Gres", "")),
        threads=number("ThreadsPerCore") or 1,
        features=tuple(record.get("AvailableFeatures", "").split(",")),
    )


def _nodes_by_sinfo() -> list[Node]:
    printed = _ask("sinfo", "--all", "--noheader", "--Node", "-o", "%N|%R|%c|%m|%Z|%G|%f")
    nodes: dict[str, Node] = {}
    for name, partition, cpus, memory, threads, gres, features in rows(printed, 7):
        nodes[name] = Node(
            name=name,
            partitions=(*nodes[name].partitions, partition) if name in nodes else (partition,),
            cpus=leading_number(cpus),
            megabytes=leading_number(memory),
            gpus=gpus_in(gres),
            threads=leading_number(threads) or 1,
            features=tuple(features.split(",")),
        )
    return list(nodes.values())


def average_node(partition: Partition) -> Node:
    """A stand-in for a partition's nodes, where the site hides those."""
    totals, count = parse_resources(partition.settings.get("TRES", "")), partition.nodes or 1
    cpus, megabytes, gpus = (totals.get(name, 0) // count for name in ("cpu", "mem", "gres/gpu"))
    return Node("", (partition.name,), cpus, megabytes, {"": gpus})
