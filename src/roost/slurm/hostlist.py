"""Slurm's short way to name several nodes, such as `gpu[01-03,07],login`."""

import itertools
import re

_HOST = re.compile(r"(?:\[[^]]*\]|[^,\s])+")
_NUMBERS = re.compile(r"\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]")


def expand_hostlist(hostlist: str) -> list[str]:
    """The nodes' names in Slurm's own order, as `scontrol show hostnames` would give them."""
    names: list[str] = []
    for host in _HOST.findall(hostlist):
        # Splitting puts the plain text at even places, and what the brackets held at odd ones.
        parts = enumerate(_NUMBERS.split(host))
        choices = [_numbers(part) if place % 2 else [part] for place, part in parts]
        names += map("".join, itertools.product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for span in ranges.split(","):
        first, _, last = span.partition("-")
        numbers += (f"{n:0{len(first)}}" for n in range(int(first), int(last or first) + 1))
    return numbers
