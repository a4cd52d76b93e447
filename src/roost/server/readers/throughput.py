"""Training throughput over commits."""

from statistics import median
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from roost.server.readers.run_list import RunList

MAX_POINTS = 60
MAX_SERIES = 40
_BASELINE_POINTS = 10
_Rate = Annotated[float, Meta(ge=0, le=1e30)]


class _Recorded(Struct, frozen=True):
    value: _Rate
    unit: str
    series: str
    margin: _Rate | None = None


class Point(Struct, frozen=True):
    run: str
    job: str
    sha: str
    branch: str
    subject: str
    base: bool  # whether it is of the default branch
    time: float
    value: float
    margin: float | None


class Series(Struct, frozen=True):
    repository: str
    name: str
    unit: str
    points: list[Point]  # oldest first

    def change(self) -> float | None:
        """The newest point's relative change from the median of the default branch before it."""
        earlier = [point.value for point in self.points[:-1] if point.base][-_BASELINE_POINTS:]
        usual = median(earlier) if earlier else 0
        return self.points[-1].value / usual - 1 if usual else None


class ThroughputFilter(Struct, frozen=True):
    repository: str = ""
    branch: str = ""


def throughput(runs: RunList, wanted: ThroughputFilter) -> list[Series]:
    """The series, most recently measured first. A commit measured again keeps its newest figure."""
    found: dict[tuple[str, str, str], dict[tuple[str, str], Point]] = {}
    for run, is_base, measurement in runs.measurements("throughput"):
        if wanted.repository not in ("", run.repository) or wanted.branch not in ("", run.branch):
            continue
        try:
            data = msgspec.convert(measurement.data, _Recorded)
        except msgspec.ValidationError:
            continue
        key = (run.repository, data.series, data.unit)
        if key not in found and len(found) < MAX_SERIES:
            found[key] = {}
        if (points := found.get(key)) is not None and len(points) < MAX_POINTS:
            point = Point(
                run=run.id,
                job=measurement.job,
                sha=run.sha,
                branch=run.branch,
                subject=run.subject,
                base=is_base,
                time=measurement.time,
                value=data.value,
                margin=data.margin,
            )
            # Outside a repository, every run has the same empty commit.
            points.setdefault((run.ref, run.sha.strip("0") or run.id), point)
    return [Series(*key, list(points.values())[::-1]) for key, points in found.items()]
