"""Places a series of throughput figures on a chart."""

import math

from msgspec import Struct

from roost.server.readers.throughput import Point, Series

_WIDTH, _HEIGHT = 1080, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 1070, 14, 220
_MOST_LABELS = 12


class Dot(Struct, frozen=True):
    point: Point
    x: float
    y: float
    spread: float  # half the height of its margin
    labelled: bool


class Chart(Struct, frozen=True):
    dots: list[Dot]
    line: str  # through the default branch's dots, or through all if they are of one branch
    ticks: list[tuple[str, float]]  # a label and its height
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    right: int = _RIGHT


def chart(series: Series) -> Chart:
    points = series.points
    low = max(0, min(point.value - (point.margin or 0) for point in points))
    high = max(point.value + (point.margin or 0) for point in points)
    # Without a least range, a tenth of a percent of noise would fill the chart.
    step = _round_step(max(high - low, high / 10, 1e-6) / 4)
    first, last = max(0, math.ceil(low / step) - 1), math.floor(high / step) + 1
    scale = (_BOTTOM - _TOP) / ((last - first) * step)

    def y(value: float) -> float:
        return round(_BOTTOM - (value - first * step) * scale, 1)

    stride, gap = math.ceil(len(points) / _MOST_LABELS), (_RIGHT - _LEFT - 40) / len(points)
    dots = [
        Dot(
            point,
            x=round(_LEFT + 20 + (index + 0.5) * gap, 1),
            y=y(point.value),
            spread=round((point.margin or 0) * scale, 1),
            labelled=(len(points) - 1 - index) % stride == 0,
        )
        for index, point in enumerate(points)
    ]
    one_branch = len({point.branch for point in points}) == 1
    line = " ".join(f"{dot.x},{dot.y}" for dot in dots if dot.point.base or one_branch)
    return Chart(dots, line, [(_label(n * step), y(n * step)) for n in range(first, last + 1)])


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)


def _label(value: float) -> str:
    for least, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if value >= least:
            return f"{value / unit:g}{suffix}"
    return f"{value:,g}"
