"""Training throughput over commits."""

from zlib import crc32

from msgspec import structs
from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import query_of, state_of
from roost.server.chart import chart
from roost.server.principals import principal_of
from roost.server.readers.throughput import Series, ThroughputFilter, throughput
from roost.server.rendering import render
from roost.server.routing import get, get_json
from roost.training.measure.figures import MeasuredRun, measured_runs


def _runs(request: Request) -> list[MeasuredRun]:
    sees = principal_of(request).sees
    return [run for run in measured_runs(state_of(request).home) if sees(run.directory)]


def _series(request: Request, runs: list[MeasuredRun]) -> list[Series]:
    return throughput(state_of(request).home, runs, query_of(request, ThroughputFilter))


def _throughput(request: Request) -> Response:
    runs = _runs(request)
    # By name, so that legs stand together and no chart moves while it is being read.
    named = {(s.repository, s.name, s.leg, s.unit): s for s in _series(request, runs)}
    return render(
        request,
        "throughput.html",
        charts=[(crc32(ascii(n).encode()), named[n], chart(named[n])) for n in sorted(named)],
        wanted=structs.asdict(query_of(request, ThroughputFilter)),
        choices={
            "repository": sorted({run.repository for run in runs}),
            "branch": sorted({run.branch for run in runs}),
        },
    )


ROUTES = [
    get("/throughput", "guest", _throughput),
    get_json("/api/throughput", "guest", lambda request: _series(request, _runs(request))),
]
