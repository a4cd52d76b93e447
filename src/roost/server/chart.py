"""Places a series of throughput figures on a chart.

Heights are in pixels. Widths are in percent, so that any screen shows all of the chart.
"""

import math
from typing import Literal

from msgspec import Struct

from roost.server.readers.throughput import Point, Series

_WIDTH, _HEIGHT = 100, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 4, 90, 14, 220  # The newest commit's label needs room on a phone.
_MOST_LABELS, _MOST_ON_A_PHONE = 9, 3
_LEAST_X_OF_A_LABEL = 10


class Dot(Struct, frozen=True):
    point: Point
    x: float
    y: float
    spread: float  # half the height of its margin
    label: Literal["always", "wide", ""]  # on which screens it has one


class Chart(Struct, frozen=True):
    dots: list[Dot]
    line: str  # through the default branch's dots, or else through one branch's commits
    ticks: list[tuple[str, float]]  # a label and its height
    width: int = _WIDTH
    height: int = _HEIGHT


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

    dots, gap = [], (_RIGHT - _LEFT) / len(points)
    for index, point in enumerate(points):
        x, spread = round(_LEFT + (index + 0.5) * gap, 2), round((point.margin or 0) * scale, 1)
        dots.append(Dot(point, x, y(point.value), spread, _labelling(index, len(points), x)))
    on_line = [dot for dot in dots if dot.point.base]
    if not on_line and len({point.branch for point in points}) == 1:
        on_line = [dot for dot in dots if not dot.point.uncommitted]
    line = " ".join(f"{dot.x},{dot.y}" for dot in on_line)
    return Chart(dots, line, [(_label(n * step), y(n * step)) for n in range(first, last + 1)])


def _labelling(index: int, count: int, x: float) -> Literal["always", "wide", ""]:
    """Labels are evenly spaced, back from the newest commit."""
    stride, newer = math.ceil(count / _MOST_LABELS), count - 1 - index
    on_a_phone = stride * math.ceil(count / stride / _MOST_ON_A_PHONE)
    if newer % stride:
        return ""
    return "wide" if newer % on_a_phone or x < _LEAST_X_OF_A_LABEL else "always"


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)


def _label(value: float) -> str:
    for least, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if value >= least:
            return f"{value / unit:g}{suffix}"
    return f"{value:,g}"
