"""Decides how many ranks each node runs, from what the job was given and what the user asked."""

from collections.abc import Sequence

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.slurm.shape import JobShape
from roost.training.request.rank_counts import RankCounts, require_room
from roost.training.request.settings import Settings
from roost.training.supervisor.launchers import Layout


class Given(Struct, frozen=True):
    """What the job has for its ranks."""

    gpus: tuple[int, ...]  # on each node
    shape: JobShape

    @property
    def slots(self) -> list[int]:
        """How many ranks each node can run without sharing a GPU unasked. Empty without GPUs."""
        return [gpus * self.shape.tasks_per_gpu for gpus in self.gpus] if any(self.gpus) else []


def place_ranks(settings: Settings, counts: RankCounts, given: Given) -> tuple[Layout, ...]:
    """A layout for each size of `--scale`, or else the only one."""
    nodes = len(given.gpus)
    per_node = settings.per_node or counts.per_node
    require_room(counts, settings, nodes)
    if counts.total and per_node:
        rounds, rest = divmod(counts.total, per_node * nodes)
        last_round = _filled(rest, [per_node] * nodes)
        return (Layout(tuple(rounds * per_node + ranks for ranks in last_round)),)
    if counts.total:
        return (Layout(_for_total(counts.total, given, counts.by_node or bool(settings.nodes))),)
    room = [per_node] * nodes if per_node else _by_default(given)
    room = room or [-(-max(settings.scale, default=1) // nodes)] * nodes
    return tuple(_for_size(size, room) for size in settings.scale) or (Layout(tuple(room)),)


def _by_default(given: Given) -> Sequence[int]:
    """One rank for each GPU, or for each task if those are fewer. Empty if there is neither."""
    shape, slots = given.shape, given.slots
    # With one task a node, the task is meant to start the ranks, as torchrun would.
    tasks = shape.tasks if shape.names_tasks and max(shape.tasks) > 1 else ()
    if not slots:
        return tasks
    # A job that has whole nodes holds more GPUs than it asked for.
    total = min(sum(slots), (shape.gpus or sum(given.gpus)) * shape.tasks_per_gpu)
    wanted = [number * (shape.gpus_per_task or 1) for number in tasks or shape.tasks]
    if tasks:
        total = min(total, sum(wanted))
    first = list(map(min, wanted, slots))
    return _in_turn(total, first if sum(first) <= total else [0] * len(slots), slots)


def _for_total(total: int, given: Given, uses_every_node: bool) -> tuple[int, ...]:
    """As mpirun does, fill each node's tasks first. The rest go to free GPUs, then anywhere."""
    tasks = given.shape.tasks
    slots = given.slots or tasks
    counts = _filled(0 if uses_every_node else total, list(map(min, tasks, slots)))
    counts = _in_turn(total, counts, slots)
    return tuple(_in_turn(total, counts, [total if number else 0 for number in slots]))


def _for_size(ranks: int, room: Sequence[int]) -> Layout:
    """Use as few nodes as can share the ranks equally. Uneven nodes may have unequal shares."""
    largest_first = sorted(range(len(room)), key=lambda node: -room[node])
    for used, smallest in enumerate(largest_first, 1):
        if ranks % used == 0 and ranks // used <= room[smallest]:
            chosen = set(largest_first[:used])
            return Layout(tuple(ranks // used if n in chosen else 0 for n in range(len(room))))
    if len(set(room)) == 1:
        nodes = f"{count_of(len(room), 'node')} of up to {count_of(room[0], 'rank')}"
        raise RoostError(f"--scale: {ranks} ranks cannot be shared equally among {nodes}")
    if ranks > sum(room):
        raise RoostError(f"--scale: the nodes have room for {sum(room)} ranks, not {ranks}")
    shares = dict(zip(largest_first, _filled(ranks, sorted(room, reverse=True)), strict=True))
    return Layout(tuple(shares[node] for node in range(len(room))))


def _filled(ranks: int, limits: Sequence[int]) -> list[int]:
    """Fill one node after another, as far as the ranks go."""
    counts = []
    for limit in limits:
        counts.append(min(ranks, limit))
        ranks -= counts[-1]
    return counts


def _in_turn(total: int, counts: Sequence[int], limits: Sequence[int]) -> list[int]:
    """Add one rank to each node in turn, until there are `total` or all are at their limits."""
    counts = list(counts)
    while (left := total - sum(counts)) > 0:
        if not (open_nodes := [node for node, limit in enumerate(limits) if counts[node] < limit]):
            break
        for node in open_nodes[:left]:
            counts[node] += 1
    return counts
