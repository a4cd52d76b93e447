"""Where the GPU hours go."""

from datetime import date, timedelta

from msgspec import Struct, structs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from roost.accounting import wording
from roost.accounting.charges import RunCharges
from roost.accounting.ledger import all_charges
from roost.accounting.period import Period
from roost.accounting.totals import NAMED_BY, Account, add_up
from roost.errors import RoostError
from roost.server.app_state import query_of, state_of
from roost.server.principals import principal_of
from roost.server.rendering import render
from roost.server.routing import get, get_json

_ROWS = 50  # of each of the page's tables


class _UsageQuery(Struct, frozen=True):
    since: str = ""
    until: str = ""
    repository: str = ""
    person: str = ""


def _charges(request: Request) -> list[RunCharges]:
    sees = principal_of(request).sees
    return [run for run in all_charges(state_of(request).home) if sees(run.directory)]


def _account(runs: list[RunCharges], query: _UsageQuery) -> Account:
    period = Period.parse(query.since, query.until)
    return add_up(runs, period, repository=query.repository, person=query.person)


def _as_data(request: Request) -> Account:
    try:
        return _account(_charges(request), query_of(request, _UsageQuery))
    except RoostError as error:
        raise HTTPException(400, f"the query is not valid: {error}") from None


def _usual_periods(today: date) -> dict[str, tuple[str, str]]:
    first = today.replace(day=1)
    last_month = first - timedelta(1)
    return {
        "7 days": (str(today - timedelta(6)), ""),
        "30 days": (str(today - timedelta(29)), ""),
        "This month": (str(first), ""),
        "Last month": (str(last_month.replace(day=1)), str(last_month)),
        "All time": ("", ""),
    }


def _usage(request: Request) -> Response:
    query, runs = query_of(request, _UsageQuery), _charges(request)
    try:
        account, problem = _account(runs, query), ""
    except RoostError as error:  # A date is invalid while it is half typed.
        account, problem = None, str(error)
    return render(
        request,
        "usage.html",
        account=account,
        problem=problem,
        wanted=structs.asdict(query),
        choices={
            "repository": sorted({run.repository for run in runs}),
            "person": sorted({run.person for run in runs}),
        },
        periods=_usual_periods(date.today()),
        named_by=NAMED_BY,
        most_rows=_ROWS,
        wording=wording,
    )


ROUTES = [get("/usage", "viewer", _usage), get_json("/api/usage", "viewer", _as_data)]
