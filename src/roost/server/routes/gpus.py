"""Who holds the GPUs, and what waits."""

from functools import cache

from starlette.requests import Request
from starlette.responses import Response

from roost.errors import RoostError
from roost.server.app_state import state_of
from roost.server.principals import principal_of
from roost.server.readers.resources import Resources, seen_by
from roost.server.rendering import render
from roost.server.routing import get, get_json
from roost.store.files import safe_name


def _resources(request: Request) -> Resources:
    state, principal = state_of(request), principal_of(request)

    @cache
    def sees(run_id: str) -> bool:
        try:  # Anybody on this machine may have written the ticket that has the id.
            return principal.sees(state.home.run(safe_name(run_id)).read_record().directory)
        except RoostError:
            return False

    return state.resources() if principal.role else seen_by(state.resources(), sees)


def _gpus(request: Request) -> Response:
    return render(request, "gpus.html", resources=_resources(request))


ROUTES = [get("/gpus", "viewer", _gpus), get_json("/api/gpus", "viewer", _resources)]
