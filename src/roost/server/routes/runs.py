"""The list of runs."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta, structs
from starlette.requests import Request
from starlette.responses import Response

from roost.errors import RoostError
from roost.server.app_state import query_of, runs_of, state_of
from roost.server.readers.cancels import Cancels
from roost.server.readers.run_row import RunRow
from roost.server.readers.run_search import RunFilter
from roost.server.rendering import render
from roost.server.routes.approvals import pending_approvals, recent_approvals
from roost.server.routes.reviews import waiting_reviews
from roost.server.routing import as_json, get
from roost.store.home import Home
from roost.store.view import RunView

_RUNS_PER_PAGE = 25


class _RunQuery(RunFilter, frozen=True):
    before: str = ""
    limit: Annotated[int, Meta(ge=1, le=500)] = 50


def _list_runs(request: Request) -> Response:
    query = query_of(request, _RunQuery)
    page = runs_of(request).page(query, query.before, query.limit)
    response = as_json(page.runs)
    if page.next:
        following = request.url.include_query_params(before=page.next).query
        response.headers["Link"] = f'<runs?{following}>; rel="next"'
    return response


def _being_cancelled(home: Home, rows: list[RunRow]) -> set[str]:
    ids = set()
    for row in (row for row in rows if row.ended is None):
        with suppress(RoostError):
            if Cancels.of(RunView.read(home.run(row.id))).are_ending_the_run:
                ids.add(row.id)
    return ids


def _runs(request: Request) -> Response:
    runs, wanted = runs_of(request), query_of(request, RunFilter)
    before = request.query_params.get("before", "")
    page = runs.page(wanted, before, _RUNS_PER_PAGE)
    return render(
        request,
        "runs.html",
        page=page,
        cancelling=_being_cancelled(state_of(request).home, page.runs),
        before=before,
        wanted=structs.asdict(wanted),
        choices=runs.choices(),
        approvals=pending_approvals(request),
        approved=recent_approvals(request),
        reviews=waiting_reviews(request),
    )


ROUTES = [
    get("/", "guest", _runs),
    get("/runs", "guest", _runs),
    get("/api/runs", "guest", _list_runs),
]
