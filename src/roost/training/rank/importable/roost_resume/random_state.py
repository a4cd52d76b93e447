"""Saves and restores a rank's random generators, for dropout and the order of its data."""

from __future__ import annotations

import random
import sys
from collections.abc import Sequence
from typing import Any


def capture(generators: Sequence[Any] = ()) -> dict[str, Any]:
    """The state of the global generators, and of these of PyTorch's."""
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    return {
        "python": random.getstate(),
        "numpy": numpy.random.get_state() if numpy else None,
        "cpu": _as_bytes(torch.get_rng_state()),
        "gpu": _as_bytes(torch.cuda.get_rng_state()) if torch.cuda.is_initialized() else None,
        "generators": [_as_bytes(generator.get_state()) for generator in generators],
    }


def restore(state: dict[str, Any], generators: Sequence[Any] = ()) -> None:
    torch = sys.modules["torch"]
    random.setstate(state["python"])
    if state["numpy"]:
        sys.modules["numpy"].random.set_state(state["numpy"])
    torch.set_rng_state(_as_tensor(state["cpu"]))
    if state["gpu"] and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(_as_tensor(state["gpu"]))
    for index, saved in enumerate(state["generators"][: len(generators)]):
        generators[index].set_state(_as_tensor(saved))


def _as_bytes(tensor: Any) -> bytes:
    return bytes(tensor.tolist())


def _as_tensor(data: bytes) -> Any:
    torch = sys.modules["torch"]
    return torch.tensor(list(data), dtype=torch.uint8, device="cpu")
