"""One run: its page, its report, and cancelling and rerunning it."""

from starlette.requests import Request
from starlette.responses import Response

from roost.expressions.values import Object
from roost.server.app_state import find_run, state_of
from roost.server.graph import lay_out
from roost.server.principals import principal_of
from roost.server.readers.artifacts import artifacts_of
from roost.server.readers.run_outline import RunOutline
from roost.server.readers.run_row import RunRow
from roost.server.readers.summaries import Summary, shown_summaries, summaries_of
from roost.server.rendering import render
from roost.server.routes.reviews import reviews_of
from roost.server.routing import Body, as_json, get, get_json, post
from roost.store.metrics import metrics_tables
from roost.store.report import run_report
from roost.store.testing.verdicts import grouped_failures

_SEVERITIES = ("error", "warning", "notice")


class _Cancel(Body, frozen=True):
    force: bool = False


class _Rerun(Body, frozen=True):
    failed_only: bool = False


def _run(request: Request) -> Response:
    run = find_run(request)
    row, outline = RunRow.of_view(run), RunOutline(run)
    notes = [(job, note) for job in outline.jobs for note in job.annotations]
    return render(
        request,
        "run.html",
        run=run,
        row=row,
        outline=outline,
        graphs=[] if row.direct else [lay_out(workflow) for workflow in outline.workflows],
        notes=sorted(notes, key=lambda pair: _SEVERITIES.index(pair[1].level)),
        tables=metrics_tables(run),
        summaries=shown_summaries(outline.jobs),
        failed_tests=grouped_failures(run, run.jobs),
        reviews=reviews_of(request, run),
        artifacts=artifacts_of(run.folder),
    )


def _report(request: Request) -> Object:
    run = find_run(request)
    report, principal = run_report(run), principal_of(request)
    if not principal.may("viewer", principal.repository_at(run.record.directory)):
        # Each names a file of the server's.
        report["unreadable"] = ["a stored line cannot be read" for _ in run.unreadable]
    return report


def _summaries(request: Request) -> list[Summary]:
    return summaries_of(RunOutline(find_run(request)))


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
    get_json("/api/runs/{run}", "guest", _report),
    get_json("/api/runs/{run}/summaries", "guest", _summaries),
    post("/api/runs/{run}/cancel", "operator", _Cancel, _cancel),
    post("/api/runs/{run}/rerun", "operator", _Rerun, _rerun),
]
