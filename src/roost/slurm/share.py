"""The CPUs and memory that go with a job's GPUs: their share of the node."""

import re
from collections.abc import Mapping, Sequence

from roost.slurm.accounts import Limit
from roost.slurm.cluster import Cluster, Node, Partition, average_node, gpus_in
from roost.slurm.commands import leading_number, parse_resources
from roost.slurm.options import CPUS, MEMORY, TASKS, has_any


def node_count(options: Mapping[str, str]) -> int:
    return leading_number(options.get("nodes", "")) or 1


def gpus_per_node(options: Mapping[str, str]) -> dict[str, int]:
    """The GPUs that the options ask for, by type."""
    if total := options.get("gpus"):
        return {kind: n // node_count(options) for kind, n in gpus_in(f"gpu:{total}").items()}
    if each := options.get("gpus-per-node"):
        return gpus_in(f"gpu:{each}")
    return gpus_in(options.get("gres", ""))


def share_of_node(
    options: Mapping[str, str], cluster: Cluster, limits: Sequence[Limit]
) -> dict[str, str]:
    """The options to add to a GPU job's, where neither it nor the site names CPUs or memory.

    The share is that of the poorest node that could serve, so that it rules no node out. Where
    the site hides its nodes' sizes, it is one CPU for each GPU.
    """
    gpus = sum(gpus_per_node(options).values())
    names_cpus, names_memory = has_any(options, (*CPUS, *TASKS)), has_any(options, MEMORY)
    has_whole_node = options.get("exclusive") in ("", "exclusive")
    if not gpus or (names_cpus and names_memory) or has_whole_node:
        return {}
    partitions = cluster.partitions_named(options.get("partition", ""))
    nodes = _candidates(options, cluster, partitions)
    sites = [_settings(cluster, partition) for partition in partitions] or [_settings(cluster)]

    def each(name: str, times: int = 1) -> list[int]:
        return [n * times for site in sites if (n := leading_number(site.get(name, "")))]

    def allowed(resource: str) -> list[int]:
        return [
            limit.most // (1 if limit.name.endswith("PerNode") else node_count(options))
            for limit in limits
            if limit.resource == resource and "Mins" not in limit.name
        ]

    share: dict[str, str] = {}
    if names_cpus:
        cpus = cpus_per_node(options)
    elif len(usual := each("DefCpuPerGPU", gpus)) == len(sites):
        cpus = min(usual)
    else:
        fair = [node.cpus * gpus // sum(node.gpus.values()) for node in nodes] or [gpus]
        cpus = min(fair + usual + each("MaxCPUsPerNode") + allowed("cpu"))
        threads = max([1, *(node.threads for node in nodes)])
        cpus = max(1, cpus // threads * min(threads, _threads_used(options) or threads))
        share |= {"cpus-per-task": str(cpus)} if nodes or cpus > 1 else {}
    counts_memory = all("MEMORY" in site["SelectTypeParameters"].upper() for site in sites)
    if counts_memory and not names_memory and len(usual := each("DefMemPerGPU", gpus)) < len(sites):
        fair = [node.megabytes * gpus // sum(node.gpus.values()) for node in nodes] or [0]
        most = each("MaxMemPerNode") + each("MaxMemPerCPU", cpus) + allowed("mem")
        megabytes = min(fair + usual + most)
        # CPUs that the job names may bring more with them. A node of unknown size has 1 MB.
        if megabytes > max([1, *(each("DefMemPerCPU", cpus) if names_cpus else [])]):
            share["mem"] = f"{megabytes}M"
    return share


def cpus_per_node(options: Mapping[str, str]) -> int:
    def number(name: str) -> int:
        return leading_number(options.get(name, ""))

    tasks = number("ntasks-per-node") or number("ntasks") // node_count(options) or 1
    by_gpus = number("cpus-per-gpu") * sum(gpus_per_node(options).values())
    return max(by_gpus, tasks * (number("cpus-per-task") or 1), number("mincpus"))


def megabytes_per_node(options: Mapping[str, str]) -> int:
    return parse_resources(f"mem={options.get('mem', '').upper()}").get("mem", 0)


def has_room(node: Node, options: Mapping[str, str]) -> bool:
    """Whether the node, when idle, has the CPUs, memory and GPUs that the options ask for."""
    return (
        node.cpus >= cpus_per_node(options)
        and node.megabytes >= megabytes_per_node(options)
        and all(
            count <= (node.gpus.get(kind, 0) if kind else sum(node.gpus.values()))
            for kind, count in gpus_per_node(options).items()
        )
    )


def _threads_used(options: Mapping[str, str]) -> int:
    """How many of each core's CPUs the job counts, though it holds the whole core. 0 for all."""
    if re.search("nomultithread|compute_bound|memory_bound", options.get("hint", "")):
        return 1
    return leading_number(options.get("threads-per-core", ""))


def _settings(cluster: Cluster, partition: Partition | None = None) -> dict[str, str]:
    """The cluster's settings, and over them the partition's."""
    settings = {"SelectTypeParameters": "MEMORY"}
    for level in (cluster.settings, partition.settings if partition else {}):
        given = {name: value for name, value in level.items() if value not in ("NONE", "UNLIMITED")}
        settings |= given | dict(re.findall(r"(\w+)=(\d+)", level.get("JobDefaults", "")))
    return settings


def _candidates(
    options: Mapping[str, str], cluster: Cluster, partitions: Sequence[Partition]
) -> list[Node]:
    """The nodes that could run the job."""
    wanted = gpus_per_node(options)
    if not cluster.nodes:
        averages = map(average_node, partitions)
        return [node for node in averages if node.gpus[""] >= sum(wanted.values())]

    def serving(nodes: Sequence[Node]) -> list[Node]:
        return [
            node
            for node in nodes
            if _has_features(node, options.get("constraint", "")) and has_room(node, options)
        ]

    # Where the default partition has no GPUs, the site's submit plugin may choose one that has.
    nodes = serving(cluster.nodes_in(options.get("partition", ""))) or serving(cluster.nodes)
    return [node for node in nodes if node.name in options.get("nodelist", "").split(",")] or nodes


def _has_features(node: Node, constraint: str) -> bool:
    """Whether a node meets a constraint such as "a&b" or "a|b". Any may meet a harder one."""
    if not re.fullmatch(r"[\w.&,-]+|[\w.|-]+", constraint):
        return True
    return any(set(re.split("[&,]", part)) <= set(node.features) for part in constraint.split("|"))
