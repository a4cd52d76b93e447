"""Names NVIDIA's GPUs for the Container Device Interface, by which Podman finds devices."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from roost.executors.container.base import Gpu

_KIND = "nvidia.com/gpu"
_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def device_names(gpus: Sequence[Gpu]) -> list[str]:
    """By UUID, unless the machine's specs lack it: `nvidia-ctk` before 1.15 writes only numbers."""
    specs = nvidia_specs()
    return [
        f"{_KIND}={gpu.number if specs and gpu.number and gpu.id not in specs else gpu.id}"
        for gpu in gpus
    ]


def nvidia_specs() -> str:
    """The text of the machine's specs that describe NVIDIA's GPUs."""
    return "".join(text for text in _specs() if _KIND in text)


def _specs() -> Iterator[str]:
    for folder in _FOLDERS:
        for file in (*Path(folder).glob("*.yaml"), *Path(folder).glob("*.json")):
            with suppress(OSError):
                yield file.read_text(errors="replace")
