"""The flakiest and slowest tests, and those that fail on the base branch."""

from typing import Annotated

from msgspec import Meta, Struct, structs
from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import query_of, state_of
from roost.server.principals import principal_of
from roost.server.rendering import render
from roost.server.routing import get, get_json
from roost.store.testing.ranking import Ranking, rankings
from roost.store.testing.trials import RunTrials, all_trials


class _Wanted(Struct, frozen=True):
    repository: str = ""
    base: str = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


def _visible(request: Request) -> list[RunTrials]:
    sees = principal_of(request).sees
    return [run for run in all_trials(state_of(request).home) if sees(run.directory)]


def _ranked(request: Request, runs: list[RunTrials]) -> list[Ranking]:
    wanted = query_of(request, _Wanted)
    chosen = (run for run in runs if wanted.repository.lower() in ("", run.repository.lower()))
    return rankings(state_of(request).home, chosen, wanted.limit, wanted.base)


def _tests(request: Request) -> Response:
    runs = _visible(request)
    return render(
        request,
        "tests.html",
        rankings=_ranked(request, runs),
        wanted=structs.asdict(query_of(request, _Wanted)),
        choices={"repository": sorted({run.repository for run in runs})},
    )


ROUTES = [
    get("/tests", "guest", _tests),
    get_json("/api/tests", "guest", lambda request: _ranked(request, _visible(request))),
]
