"""Reads the number of ranks from a launcher's options, under the names of every launcher.

Roost must know that number before any rank starts. So it takes these options out, and gives
whichever launcher it finds the same numbers in that launcher's own words.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.training.request.settings import Settings

_TOTAL = ("np", "n", "ntasks")
_PER_NODE = ("npernode", "ntasks-per-node")
_PER_TURN = ("ppn", "perhost", "grr")  # Hydra goes round the nodes again for any ranks left over.
_NOT_OF_SRUN = {"c": "np", "N": "npernode"}  # To srun, these are CPUs and nodes.
# Their values may look like options.
_VALUES = dict.fromkeys(("env", "genv", "mca", "gmca", "pmixmca", "prtemca", "omca"), 2) | {"x": 1}
_PATTERN = re.compile(r"ppr:([^:]*):node(:.*)?", re.IGNORECASE)


class RankCounts(Struct, frozen=True):
    """What a launcher's options say about how many ranks go where."""

    total: int | None = None
    per_node: int | None = None
    wraps: bool = False  # `per_node` is each node's share of a round, and not its limit.
    by_node: bool = False  # The nodes take one rank each in turn.
    pattern: str = ""  # Open MPI's `ppr:N:node`, which may also say how to bind
    others: tuple[str, ...] = ()  # the rest of the options


def read_counts(settings: Settings) -> RankCounts:
    """Raises RoostError if the options contradict each other, or those of `roost train`."""
    total = per_node = None
    wraps, by_node, pattern = False, False, ""
    others: list[str] = []
    words = iter(settings.mpirun_options)
    for word in words:
        name, value = _name_and_value(word, settings.launcher == "srun")
        if name in _TOTAL:
            total = _number(word, value or next(words, ""))
        elif name in (*_PER_NODE, *_PER_TURN):
            per_node, wraps = _number(word, value or next(words, "")), name in _PER_TURN
        elif name in ("pernode", "rr"):
            per_node, wraps = 1, name == "rr"
        elif name in ("map-by", "ppr"):
            written = [word] if value else [word, next(words, "")]
            policy = ("ppr:" if name == "ppr" else "") + (value or written[1])
            if found := _PATTERN.fullmatch(policy):
                per_node, wraps, pattern = _number(word, found[1]), False, policy
            else:
                by_node = policy.lower().partition(":")[0] == "node"
                others += written
        else:
            by_node = by_node or name == "bynode"
            others += [word, *([] if value else _values(name, words))]
    counts = RankCounts(total, per_node, wraps, by_node, pattern, tuple(others))
    _refuse_contradictions(counts, settings)
    return counts


def require_room(counts: RankCounts, settings: Settings, nodes: int) -> None:
    """Raise RoostError if the ranks are more than this many nodes may take."""
    most = settings.per_node or (None if counts.wraps else counts.per_node)
    if counts.total and most and counts.total > most * nodes:
        room = f"{most} per node on {count_of(nodes, 'node')} make {most * nodes}"
        raise RoostError(f"the launcher's options ask for {counts.total} ranks, but {room}")


def _name_and_value(word: str, is_srun: bool) -> tuple[str, str]:
    """An option's name and what is joined to it. The name is empty for any other word."""
    if not (found := re.fullmatch(r"-([ncN])([0-9]+)|--?([\w-]+)(?:=(.*))?", word)):
        return "", ""
    name, value = found[1] or found[3], found[2] or found[4] or ""
    return name if is_srun else _NOT_OF_SRUN.get(name, name), value


def _values(name: str, words: Iterator[str]) -> Iterator[str]:
    for _, word in zip(range(_VALUES.get(name, 0)), words, strict=False):
        yield word
        if "=" in word:  # Hydra also takes NAME=VALUE as one word.
            return


def _number(option: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or not int(text):
        name = option.partition("=")[0]
        raise RoostError(f'{name} in the launcher\'s options needs a number of ranks, not "{text}"')
    return int(text)


def _refuse_contradictions(counts: RankCounts, settings: Settings) -> None:
    if counts.total and settings.scale:
        raise RoostError("--scale sets the number of ranks, so the launcher's options cannot")
    if counts.per_node and settings.per_node not in (None, counts.per_node):
        fault = f"--per-node is {settings.per_node}, but the launcher's options say"
        raise RoostError(f"{fault} {counts.per_node} per node; leave one of them out")
