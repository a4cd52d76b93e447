"""AMD's GPUs, as ROCm finds and counts them.

ROCm needs the driver's device, /dev/kfd, and a *render node* in /dev/dri for each GPU. It numbers
the GPUs whose render node it can open, and ROCR_VISIBLE_DEVICES picks from those.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.rocm import has_driver as has_driver
from roost.rocm import may_be_nvidia, renumbered

_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
_RENDER_NODE = "/dev/dri/renderD"


class AmdGpu(Struct, frozen=True):
    render_node: str
    uuid: str = ""  # Not every model has one.


def is_vendor(env: Mapping[str, str]) -> bool:
    """Whether a job with these variables has AMD's GPUs."""
    return has_driver() and not may_be_nvidia(env)


def corrected_variables(env: Mapping[str, str], wants_gpus: bool) -> dict[str, str]:
    """The changes to Slurm's variables that make ROCm show a job its own GPUs and no others."""
    if not is_vendor(env):
        return {}
    if env.get("ROCR_VISIBLE_DEVICES"):
        return renumbered(env)
    # Slurm unsets the variable in a job without GPUs, which to ROCm means all of them.
    return {} if wants_gpus or "SLURM_JOB_GPUS" in env else {"ROCR_VISIBLE_DEVICES": ""}


def reachable() -> list[AmdGpu]:
    """In ROCm's order. Where Slurm constrains devices, these are the job's own."""
    gpus = _in_topology() or [
        AmdGpu(str(path)) for path in sorted(Path("/dev/dri").glob("render*"))
    ]
    # A user who may open none can still have them through a Docker engine that runs as root.
    return [gpu for gpu in gpus if os.access(gpu.render_node, os.R_OK | os.W_OK)] or gpus


def _in_topology() -> list[AmdGpu]:
    """The driver's own list, which has no other vendor's render nodes and no unused partition's."""
    gpus = []
    for node in sorted(_TOPOLOGY.glob("[0-9]*"), key=lambda path: int(path.name)):
        with suppress(OSError):  # A cgroup that denies the device denies this file too.
            facts = dict(map(str.split, (node / "properties").read_text().splitlines()))
            if int(facts.get("simd_count", 0)):  # The others are CPUs.
                unique = int(facts.get("unique_id", 0))
                uuid = f"GPU-{unique:016x}" if unique else ""
                gpus.append(AmdGpu(_RENDER_NODE + facts["drm_render_minor"], uuid))
    return gpus
