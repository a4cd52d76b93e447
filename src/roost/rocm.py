"""Fits the GPU variables of a Slurm job, or of one of its steps, to ROCm.

The agents of `roost train` use it too, so it must work in Python 3.9.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

# These pick from what ROCR_VISIBLE_DEVICES has left, so the same numbers in both leave nothing.
SECOND_PICKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


def has_driver() -> bool:
    return os.path.exists("/dev/kfd")


def may_be_nvidia(env: Mapping[str, str]) -> bool:
    """Whether a job's GPUs may be NVIDIA's. Slurm's default sets every vendor's variable."""
    return "CUDA_VISIBLE_DEVICES" in env and os.path.exists("/dev/nvidiactl")


def renumbered(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that repeat ROCR_VISIBLE_DEVICES, with its GPUs counted from 0."""
    if may_be_nvidia(env) or not (visible := env.get("ROCR_VISIBLE_DEVICES")):
        return {}
    from_zero = ",".join(map(str, range(len(visible.split(",")))))
    return {name: from_zero for name in SECOND_PICKS if env.get(name) == visible}
