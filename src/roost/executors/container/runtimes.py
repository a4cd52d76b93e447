"""Finds the container runtimes that work on this machine."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from msgspec import Struct

from roost.errors import RoostError
from roost.executors.container.apptainer import Apptainer
from roost.executors.container.base import Runtime
from roost.executors.container.docker import Docker
from roost.executors.container.enroot import Enroot
from roost.executors.container.podman import Podman

# In the order of preference.
_OPENERS: dict[str, Callable[[str, Mapping[str, str]], Runtime]] = {
    "podman": Podman.open,
    "docker": Docker.open,
    "apptainer": Apptainer.open,
    "enroot": Enroot.open,
}
# One runtime under two names, each of which finds the other's program if its own is missing.
_SYNONYMS = {"apptainer": "singularity", "singularity": "apptainer"}


class Availability(Struct, frozen=True):
    name: str
    version: str = ""  # if it works
    reason: str = ""  # if it does not


def available_runtimes(env: Mapping[str, str]) -> list[Availability]:
    """Each runtime, in the order in which `auto` tries them."""
    return [
        Availability(name, reason=found)
        if isinstance(found, str)
        else Availability(found.name, found.version)
        for name, found in _probe_each("auto", env)
    ]


def choose_runtime(
    wanted: str,
    env: Mapping[str, str],
    objection: Callable[[Runtime], str | None] = lambda _: None,
    spans_nodes: bool = False,
) -> Runtime:
    """The first that works and meets no objection. Raises RoostError with every reason.

    For a job that `spans_nodes`, an engine with a network of its own is the last resort.
    """
    reasons, last_resort = [], None
    for name, found in _probe_each(wanted, env):
        if isinstance(found, str):
            reasons.append(f"{name}: {found}")
        elif reason := objection(found):
            reasons.append(f"{name}: {reason}")
        elif spans_nodes and not found.host_network:
            last_resort = found
        else:
            return found
    if last_resort:
        return last_resort
    raise RoostError("; ".join(reasons))


def _probe_each(wanted: str, env: Mapping[str, str]) -> Iterator[tuple[str, Runtime | str]]:
    for name in _OPENERS if wanted == "auto" else [wanted]:
        yield name, _probe(name, frozenset(env.items()))


@cache
def _probe(name: str, variables: frozenset[tuple[str, str]]) -> Runtime | str:
    env = dict(variables)
    programs = (shutil.which(n, path=env.get("PATH")) for n in (name, _SYNONYMS.get(name, name)))
    if not (program := next(filter(None, programs), None)):
        return "not installed"
    if sys.platform != "linux":  # Steps are reached through named pipes, which no VM passes on.
        return "Roost runs containers on Linux only"
    try:
        return _OPENERS["apptainer" if name == "singularity" else name](program, env)
    except RoostError as error:
        return str(error)
