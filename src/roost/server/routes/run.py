"""One run: its page, its report, and cancelling and rerunning it."""

from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import find_run, state_of
from roost.server.graph import CARD_WIDTH, graphs
from roost.server.principals import principal_of
from roost.server.readers.artifacts import artifacts_of
from roost.server.readers.run_row import RunRow
from roost.server.readers.summaries import summaries_of
from roost.server.rendering import render
from roost.server.routing import Body, as_json, get, get_json, post
from roost.store.metrics import metrics_tables
from roost.store.report import run_report

_SEVERITIES = ("error", "warning", "notice")


class _Cancel(Body, frozen=True):
    force: bool = False


class _Rerun(Body, frozen=True):
    failed_only: bool = False


def _run(request: Request) -> Response:
    run = find_run(request)
    row = RunRow.of_view(run)
    notes = [(job, note) for job in run.jobs if job.attempt for note in job.attempt.annotations]
    return render(
        request,
        "run.html",
        run=run,
        row=row,
        graphs=[] if row.direct else graphs(run),
        card_width=CARD_WIDTH,
        notes=sorted(notes, key=lambda pair: _SEVERITIES.index(pair[1].level)),
        tables=metrics_tables(run),
        summaries=summaries_of(run),
        artifacts=artifacts_of(run.folder),
    )


def _cancel(request: Request, body: _Cancel) -> Response:
    run = find_run(request)
    state_of(request).controls.cancel(run, body.force, principal_of(request).name)
    return as_json({"id": run.record.id}, 202)


def _rerun(request: Request, body: _Rerun) -> Response:
    run, actor = find_run(request), principal_of(request).name
    run_id = state_of(request).controls.rerun(run, body.failed_only, actor)
    return as_json({"id": run_id}, 201)


ROUTES = [
    get("/runs/{run}", "guest", _run),
    get_json("/api/runs/{run}", "guest", lambda r: run_report(find_run(r))),
    get_json("/api/runs/{run}/summaries", "guest", lambda r: summaries_of(find_run(r))),
    post("/api/runs/{run}/cancel", "operator", _Cancel, _cancel),
    post("/api/runs/{run}/rerun", "operator", _Rerun, _rerun),
]
