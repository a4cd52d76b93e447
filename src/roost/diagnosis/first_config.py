"""Drafts a roost.toml for this cluster and user, or else for this machine."""

import json
import os
import pwd
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from roost.diagnosis.offers import Offer, find_offer, gpus_of
from roost.executors.path_limits import fault_for_programs
from roost.planning.runners import count_of
from roost.slurm.advice import advice
from roost.slurm.cluster import Cluster, average_node
from roost.slurm.commands import list_queue
from roost.slurm.options import sbatch_defaults

_OPENING = """# Each job goes to the first runner that has all of its runs-on labels.
# Labels such as gpus=2, nodes=4, cpus=8 and mem=32G change what it gets.
"""
_ORDINARY = ["self-hosted", "linux", "x64", "ubuntu-*"]
_SCRATCH_ADVICE = "\n# Workspaces and caches are large: keep them off a home that has a quota.\n"
# The site's names for a folder that all nodes share. Others, such as LOCAL_SCRATCH, are a node's.
_SHARED_SCRATCH = ("SCRATCH", "PSCRATCH", "SCRATCHDIR", "SCRATCH_DIR", "VSC_SCRATCH", "WORK")


class Draft(Struct, frozen=True):
    text: str
    warnings: tuple[str, ...] = ()


def draft_for_machine() -> Draft:
    return Draft(_OPENING + _runners({"name": "gpu", "gpus": 1}, {"name": "cpu"}))


def draft_for_cluster(environ: Mapping[str, str]) -> Draft:
    """Runners whose jobs Slurm takes from this user. Raises SlurmError if no cluster answers."""
    queued = {entry.account for entry in list_queue() if not entry.has_ended}
    cluster, defaults = Cluster(), sbatch_defaults(environ)
    gpu, cpu = (find_offer(cluster, defaults, queued, gpus) for gpus in (1, 0))
    assert cpu
    if cpu.refusal and gpu and not gpu.refusal:  # Some sites take no job without a GPU.
        cpu = gpu
    warnings = tuple(
        f"Slurm refuses the jobs of the runner {name} ({offer.refusal}); {advice(offer.refusal)}"
        for name, offer in (("cpu", cpu), ("gpu", gpu))
        if offer and offer.refusal
    )
    notes = "".join(f"# {line}\n" for line in (*_listing(cluster), *warnings))
    runners = _runners(_table("gpu", gpu) if gpu else None, _table("cpu", cpu))
    if scratch := suggest_scratch(environ):
        storage = f"[storage]\nscratch = {_toml(scratch)}\n"
    else:
        storage = '# [storage]\n# scratch = "/scratch/$USER/roost"\n'
    return Draft(f"{_OPENING}{notes}{runners}{_SCRATCH_ADVICE}{storage}", warnings)


def suggest_scratch(environ: Mapping[str, str]) -> str:
    """A folder in the user's scratch space, if the site has given them one."""
    user = environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
    for folder in (*(environ.get(name, "") for name in _SHARED_SCRATCH), f"/scratch/{user}"):
        is_usable = os.path.isabs(folder) and os.path.isdir(folder) and os.access(folder, os.W_OK)
        if is_usable and not fault_for_programs(Path(folder)):
            is_own = os.stat(folder).st_uid == os.getuid()
            return os.path.join(folder, "roost" if is_own else f"roost-{user}")
    return ""


def _listing(cluster: Cluster) -> list[str]:
    lines = ["This cluster's partitions:"]
    if not cluster.partitions:
        lines = [
            "The site hides its partitions. Jobs go to the default one, unless you name another."
        ]
    for partition in cluster.partitions:
        nodes = cluster.nodes_in(partition.name) or [average_node(partition)]
        size = f"{max(node.cpus for node in nodes)} CPUs, {gpus_of(cluster, partition)} GPUs each"
        time = f", at most {partition.max_minutes} minutes" if partition.max_minutes else ""
        lines.append(f"  {partition.name}: {count_of(partition.nodes, 'node')}, {size}{time}")
    if associations := cluster.accounts.associations:
        lines.append("Your accounts, and the QOS of each:")
    for own in associations:
        where = f" in {own.partition}" if own.partition else ""
        lines.append(f"  {own.account}{where}: {', '.join(own.qos)}")
    return lines


def _table(name: str, offer: Offer) -> dict[str, object]:
    place = offer.placement
    settings = {
        "name": name,
        "backend": "slurm",
        "partition": place.partition,
        "account": place.account,
        "qos": place.qos,
        "max-minutes": place.max_minutes,
        "max-nodes": offer.most_nodes,
        "gpus": place.gpus,
        "max-gpus": place.gpus and offer.most_gpus,
    }
    return {key: value for key, value in settings.items() if value}


def _runners(gpu: dict[str, object] | None, cpu: dict[str, object]) -> str:
    """The runners' tables. A container's --gpus gets a GPU too, whatever the job's labels are."""
    runners = [cpu | {"labels": _ORDINARY}]
    if gpu:
        gpu = gpu | {"labels": [*_ORDINARY, "gpu"]}
        runners = [gpu | {"name": "gpu-container", "container-gpus": True}, *runners, gpu]
    return "".join(
        "\n[[runner]]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in runner.items())
        for runner in runners
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
