"""Drafts a roost.toml from what `sinfo` says, or else for this machine."""

import json
import re
from collections.abc import Sequence

from roost.slurm.commands import Partition

_OPENING = """# Each job goes to the first runner that has all of its runs-on labels.
# Labels such as gpus=2, nodes=4, cpus=8 and mem=32G change what it gets.
"""
_ORDINARY = ["self-hosted", "linux", "x64", "ubuntu-*"]
_CLUSTER_ADVICE = """
# Workspaces are large: keep them off a home that has a quota.
# [storage]
# scratch = "/scratch/$USER/roost"
"""


def draft_config(partitions: Sequence[Partition]) -> str:
    if not partitions:
        return _OPENING + _runners({"name": "gpu", "gpus": 1}, {"name": "cpu"})
    by_preference = sorted(partitions, key=lambda partition: not partition.is_default)
    with_gpus = next((p for p in by_preference if _gpus(p)), None)
    plain = next((p for p in by_preference if not _gpus(p)), by_preference[0])
    gpu = None
    if with_gpus:
        most = max(_gpus(p) for p in partitions if p.name == with_gpus.name)
        gpu = {"name": "gpu", **_on(with_gpus, partitions), "gpus": 1, "max-gpus": most}
    listing = "".join(
        f"#   {p.name}: {p.nodes} nodes, {p.cpus} CPUs, {_gpus(p)} GPUs each\n" for p in partitions
    )
    runners = _runners(gpu, {"name": "cpu", **_on(plain, partitions)})
    return f"{_OPENING}# This cluster's partitions:\n{listing}{runners}{_CLUSTER_ADVICE}"


def _gpus(partition: Partition) -> int:
    return sum(map(int, re.findall(r"gpu(?::[^:,(]+)?:(\d+)", partition.gres)))


def _on(partition: Partition, all_kinds: Sequence[Partition]) -> dict[str, object]:
    nodes = sum(kind.nodes for kind in all_kinds if kind.name == partition.name)
    return {"backend": "slurm", "partition": partition.name, "max-nodes": max(1, nodes)}


def _runners(gpu: dict[str, object] | None, cpu: dict[str, object]) -> str:
    """The runners' tables. A container's --gpus gets a GPU too, whatever the job's labels are."""
    runners = [cpu | {"labels": _ORDINARY}]
    if gpu:
        gpu = gpu | {"labels": [*_ORDINARY, "gpu"]}
        runners = [gpu | {"name": "gpu-container", "container-gpus": True}, *runners, gpu]
    return "".join(
        "\n[[runner]]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in runner.items())
        for runner in runners
    )
