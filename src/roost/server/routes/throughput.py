"""Training throughput over commits."""

from msgspec import structs
from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import query_of, runs_of
from roost.server.chart import chart
from roost.server.readers.throughput import ThroughputFilter, throughput
from roost.server.rendering import render
from roost.server.routing import get, get_json


def _throughput(request: Request) -> Response:
    wanted = query_of(request, ThroughputFilter)
    return render(
        request,
        "throughput.html",
        charts=[(series, chart(series)) for series in throughput(runs_of(request), wanted)],
        wanted=structs.asdict(wanted),
        choices=runs_of(request).choices(),
    )


ROUTES = [
    get("/throughput", "guest", _throughput),
    get_json(
        "/api/throughput", "guest", lambda r: throughput(runs_of(r), query_of(r, ThroughputFilter))
    ),
]
