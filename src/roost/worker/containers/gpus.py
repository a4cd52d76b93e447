"""Finds the devices behind a job's GPUs, and gives them to a container in place of all others."""

import re
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from roost.executors.container.base import AMD_DRIVER, Container, Gpu, Option, Runtime
from roost.executors.environment import select
from roost.gpus import read_conditions, uuids_of
from roost.worker.containers import layout
from roost.worker.runtime import amd_gpus

_AMD_DEVICE = re.compile(r"/dev/(kfd|dri)\b")
_AMD_GROUPS = (Option("group-add", "video"), Option("group-add", "render"))


def with_gpus(
    container: Container, runner_env: Mapping[str, str], warn: Callable[[str], None]
) -> Container:
    """The container with the job's GPUs, and with the variables that name them on the host."""
    env = select(runner_env, layout.GPU_VARIABLES)
    env |= amd_gpus.corrected_variables(env, wants_gpus=True)
    is_amd = amd_gpus.is_vendor(env)
    names = _listed(env, "CUDA_VISIBLE_DEVICES")
    if is_amd:
        names = _listed(env, "ROCR_VISIBLE_DEVICES") or names
    # Under Slurm, a job may count only its own GPUs, while a runtime counts all of the node's.
    of_node = _listed(runner_env, "SLURM_STEP_GPUS") or _listed(runner_env, "SLURM_JOB_GPUS")
    gpus = _amd(names, of_node) if is_amd else _nvidia(names, of_node)
    if not names:
        env["CUDA_VISIBLE_DEVICES"] = ""
    elif not gpus:
        lack = "no such AMD GPU" if is_amd else "no NVIDIA driver and no AMD driver"
        warn(f"This machine has {lack}, so the GPU slots {','.join(names)} come with no device.")
    container = replace(container, env=container.env | env, gpus=gpus)
    return _without_rocm_options(container, "SLURM_JOB_ID" in runner_env, warn)


def with_gpus_if_possible(
    container: Container, runner_env: Mapping[str, str], runtime: Runtime
) -> Container:
    """For a container action, which cannot say if it needs GPUs, and so must start without too."""
    given = with_gpus(container, runner_env, lambda _: None)
    if given.gpu_vendor == "nvidia" and not runtime.has_toolkit():
        return replace(container, env=container.env | {"CUDA_VISIBLE_DEVICES": ""})
    return given


def _listed(env: Mapping[str, str], variable: str) -> list[str]:
    names = (name.strip() for name in env.get(variable, "").split(","))
    return [name for name in names if name not in ("", "-1", "NoDevFiles")]


def _nvidia(names: list[str], of_node: list[str]) -> tuple[Gpu, ...]:
    """The GPUs that the job calls `names`. NVML is asked from within it, and so counts alike."""
    if not names or not (layout.has_gpu_driver() or read_conditions(names)):
        return ()
    uuids = uuids_of(names)
    if not all(map(str.isdecimal, names)):
        return tuple(map(Gpu, uuids or names))
    numbers = of_node or names
    if not uuids:
        return tuple(map(Gpu, numbers, numbers))
    if len(numbers) != len(uuids):  # A runner's `setup` has picked some of Slurm's GPUs.
        return tuple(map(Gpu, uuids))
    return tuple(map(Gpu, uuids, numbers))


def _amd(names: list[str], of_node: list[str]) -> tuple[Gpu, ...]:
    """The GPUs that the job calls `names`, and that Slurm numbers `of_node`."""
    reachable = amd_gpus.reachable()
    if len(reachable) == len(of_node) == len(names):  # A cgroup hides the others.
        own = list(zip(of_node, reachable, strict=True))
    else:
        numbered = [(str(number), gpu) for number, gpu in enumerate(reachable)]
        wanted = of_node if len(of_node) == len(names) else names
        own = [(n, gpu) for name in wanted for n, gpu in numbered if name in (n, gpu.uuid)]
    return tuple(Gpu(gpu.uuid or number, number, gpu.render_node) for number, gpu in own)


def _without_rocm_options(
    container: Container, under_slurm: bool, warn: Callable[[str], None]
) -> Container:
    """Drops the options that ask for all AMD GPUs, and for groups that an image may lack.

    Roost finds none of those GPUs on a machine of the user's own, so there they may stay.
    """
    devices = [
        o for o in container.options if o.name == "device" and _AMD_DEVICE.match(f"{o.value}")
    ]
    if amd_gpus.has_driver():
        if not (under_slurm or container.gpu_vendor == "amd"):
            return container
        if devices and not container.gpus:
            warn("The job has no GPUs, so --device gives it none; ask for one in runs-on.")
    elif any(f"{option.value}".startswith(AMD_DRIVER) for option in devices):
        warn(f"This machine has no AMD driver, so the container gets no {AMD_DRIVER}.")
    else:
        return container
    dropped = (*devices, *_AMD_GROUPS) if devices or container.gpus else ()
    return replace(
        container,
        options=tuple(option for option in container.options if option not in dropped),
        mounts=tuple(mount for mount in container.mounts if not _AMD_DEVICE.match(mount.source)),
    )
