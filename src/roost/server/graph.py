"""Lays out a run's jobs: a card for each job with its legs, in columns by depth of `needs`."""

import math
import textwrap
from graphlib import TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from roost.server.readers.run_outline import ShownJob, ShownWorkflow, failures_first, rank
from roost.store.view import JobView

_NARROWEST, _WIDEST = 232, 400
_BESIDE_NAME, _CHARACTER = 104, 7.6  # A row's icon and time; a guess at a character's width.
_TALLEST = 414  # A card with more legs scrolls.
_ROW, _LINE, _CAPTION, _LANE = 36, 18, 26, 4
_GAP_X, _GAP_Y, _MARGIN = 52, 18, 6


class Card(Struct, eq=False):
    """A job's box. With no job, a lane that keeps a long edge clear of the cards that it passes."""

    job: JobView | None
    column: int
    legs: list[ShownJob] = []
    sources: "list[Card]" = []
    x: int = 0
    y: float = 0
    width: int = _NARROWEST
    height: int = _LANE

    @property
    def port(self) -> float:
        return self.y + min(self.height, _ROW + 2) / 2

    @property
    def rank(self) -> int:
        return rank(leg.view for leg in self.legs)


class Graph(Struct, frozen=True):
    workflow: ShownWorkflow
    cards: list[Card]  # failures first, and then from left to right
    edges: list[str]  # SVG paths
    width: int
    height: float


def lay_out(workflow: ShownWorkflow) -> Graph:
    cards, shown = _connect(workflow.roots), {job.key: job for job in workflow.jobs}
    columns: dict[int, list[Card]] = {}
    for card in cards:
        card.legs = (
            failures_first(shown[leaf.key] for leaf in card.job.leaves()) if card.job else []
        )
        columns.setdefault(card.column, []).append(card)
    left = _MARGIN
    for _, column in sorted(columns.items()):
        left += _place(column, left) + _GAP_X
    return Graph(
        workflow,
        sorted((card for card in cards if card.job), key=lambda card: (card.rank, card.x, card.y)),
        [_edge(source, card) for card in cards for source in card.sources],
        left - _GAP_X + _MARGIN,
        max(card.y + card.height for card in cards) + _MARGIN,
    )


def _place(column: list[Card], left: int) -> int:
    """Stack a column's cards, with failures at the top. Returns its width."""
    longest = max(len(str(leg.name)) for card in column for leg in card.legs)
    width = min(max(_NARROWEST, math.ceil(_BESIDE_NAME + longest * _CHARACTER)), _WIDEST)
    free: float = _MARGIN
    for card in sorted(column, key=lambda card: (card.rank, _mean_source_port(card))):
        card.x, card.width, card.height = left, width, _height(card, width)
        level = min((source.port for source in card.sources), default=0)
        card.y = max(free, level - (card.port - card.y))
        free = card.y + card.height + _GAP_Y
    return width


def _height(card: Card, width: int) -> int:
    """Names wrap. If they take more lines than is guessed here, the card scrolls."""
    if card.job is None:
        return _LANE
    characters = round((width - _BESIDE_NAME) / _CHARACTER)
    lines = (len(textwrap.wrap(str(leg.name), characters)[1:]) for leg in card.legs)
    rows = sum(_ROW + more * _LINE for more in lines)
    return min(rows, _TALLEST) + (_CAPTION if card.job.children else 0) + 2


def _connect(jobs: list[JobView]) -> list[Card]:
    """Put the jobs in columns and link them, leaving out each edge that a longer path implies."""
    keys = {job.key for job in jobs}
    needs = {job.key: [key for key in job.listing.needs if key in keys] for job in jobs}
    cards = {job.key: Card(job, 0) for job in jobs}
    ancestors: dict[str, set[str]] = {}
    lanes: dict[tuple[str, int], Card] = {}
    for key in TopologicalSorter(needs).static_order():
        implied = {ancestor for need in needs[key] for ancestor in ancestors[need]}
        ancestors[key] = implied.union(needs[key])
        card = cards[key]
        card.column = max((cards[need].column + 1 for need in needs[key]), default=0)
        for need in (need for need in needs[key] if need not in implied):
            passed = range(cards[need].column + 1, card.column)
            way = [cards[need], *(lanes.setdefault((need, c), Card(None, c)) for c in passed), card]
            for source, target in pairwise(way):
                if source not in target.sources:
                    target.sources.append(source)
    return [*cards.values(), *lanes.values()]


def _mean_source_port(card: Card) -> float:
    return sum(source.port for source in card.sources) / max(1, len(card.sources))


def _edge(source: Card, target: Card) -> str:
    start, middle = source.x + source.width, target.x - _GAP_X / 2
    curve = f"M{start} {source.port}C{middle} {source.port} {middle} {target.port}"
    return f"{curve} {target.x} {target.port}" + ("" if target.job else f"h{target.width}")
