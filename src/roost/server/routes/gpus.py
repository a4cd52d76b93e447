"""Who holds the GPUs, and what waits."""

from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import state_of
from roost.server.rendering import render
from roost.server.routing import get, get_json


def _gpus(request: Request) -> Response:
    return render(request, "gpus.html", resources=state_of(request).resources())


ROUTES = [
    get("/gpus", "viewer", _gpus),
    get_json("/api/gpus", "viewer", lambda r: state_of(r).resources()),
]
