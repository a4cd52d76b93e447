"""Lays out a run's jobs: a card for each job with its legs, in columns by depth of `needs`."""

from graphlib import TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from roost.store.view import JobView, RunView

CARD_WIDTH = 232
MAX_ROWS = 8  # A card with more legs scrolls.
_ROW, _CAPTION, _LANE = 36, 26, 4
_GAP_X, _GAP_Y, _MARGIN = 52, 18, 6


class Card(Struct, eq=False):
    """A job's box. With no job, a lane that keeps a long edge clear of the cards that it passes."""

    job: JobView | None
    column: int
    sources: "list[Card]" = []
    y: float = 0

    @property
    def x(self) -> int:
        return _MARGIN + self.column * (CARD_WIDTH + _GAP_X)

    @property
    def height(self) -> int:
        if self.job is None:
            return _LANE
        rows = min(len(self.job.leaves()), MAX_ROWS + 0.5)
        caption = _CAPTION if self.job.children else 0
        return int(rows * _ROW) + caption + 2

    @property
    def port(self) -> float:
        return self.y + min(self.height, _ROW + 2) / 2


class Graph(Struct, frozen=True):
    workflow: str
    cards: list[Card]
    edges: list[str]  # SVG paths
    width: int
    height: float


def graphs(run: RunView) -> list[Graph]:
    """Lay out a graph for each of the run's workflows."""
    names = {workflow.path: workflow.name for workflow in run.record.workflows}
    jobs: dict[str, list[JobView]] = {}
    for job in run.by_key.values():
        if not job.listing.parent:
            jobs.setdefault(job.listing.workflow, []).append(job)
    return [_lay_out(names.get(path, path), own) for path, own in jobs.items()]


def _lay_out(workflow: str, jobs: list[JobView]) -> Graph:
    cards = _connect(jobs)
    columns: dict[int, list[Card]] = {}
    for card in cards:
        columns.setdefault(card.column, []).append(card)
    for _, column in sorted(columns.items()):
        free: float = _MARGIN
        for card in sorted(column, key=_mean_source_port):
            level = min((source.port for source in card.sources), default=0)
            card.y = max(free, level - (card.port - card.y))
            free = card.y + card.height + _GAP_Y
    return Graph(
        workflow,
        [card for card in cards if card.job],
        [_edge(source, card) for card in cards for source in card.sources],
        max(card.x for card in cards) + CARD_WIDTH + _MARGIN,
        max(card.y + card.height for card in cards) + _MARGIN,
    )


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
    start, middle = source.x + CARD_WIDTH, target.x - _GAP_X / 2
    curve = f"M{start} {source.port}C{middle} {source.port} {middle} {target.port}"
    return f"{curve} {target.x} {target.port}" + ("" if target.job else f"h{CARD_WIDTH}")
