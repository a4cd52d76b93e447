"""The dashboard's pages. They only read; their scripts act through the API."""

from msgspec import Struct, structs
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from roost.server.app_state import find_attempt, find_job, find_run, query_of, state_of
from roost.server.chart import chart
from roost.server.graph import CARD_WIDTH, graphs
from roost.server.readers.artifacts import artifacts_of
from roost.server.readers.run_list import RunFilter
from roost.server.readers.run_row import RunRow
from roost.server.readers.summaries import summaries_of, summary_of
from roost.server.readers.throughput import ThroughputFilter, throughput
from roost.server.rendering import render
from roost.server.streaming import get_route
from roost.store.metrics import metrics_tables
from roost.store.view import RunView

_RUNS_PER_PAGE = 25
_RUNS_FOR_CHOICES = 100  # Filters offer what these newest runs have.
_SEVERITIES = ("error", "warning", "notice")


class _JobQuery(Struct, frozen=True):
    attempt: int = 0


def _choices(request: Request) -> dict[str, list[str]]:
    recent = state_of(request).runs.page(RunFilter(), "", _RUNS_FOR_CHOICES).runs
    return {
        "status": ["running", "success", "failure", "cancelled", "skipped", "interrupted"],
        "workflow": sorted({name for run in recent for name in run.workflows}),
        "event": sorted({run.event for run in recent if not run.direct}),
        "branch": sorted({run.branch for run in recent}),
        "repository": sorted({run.repository for run in recent}),
    }


def _runs(request: Request) -> Response:
    state, wanted = state_of(request), query_of(request, RunFilter)
    before = request.query_params.get("before", "")
    return render(
        request,
        "runs.html",
        page=state.runs.page(wanted, before, _RUNS_PER_PAGE),
        before=before,
        wanted=structs.asdict(wanted),
        choices=_choices(request),
        approvals=state.service.pending_approvals(),
    )


def _row_of(run: RunView) -> RunRow:
    status = run.status
    ended = run.conclusion.time if run.conclusion else None
    return RunRow.of(run.record, status, ended, run.failure_kind)


def _run(request: Request) -> Response:
    run = find_run(request)
    row = _row_of(run)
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


def _job(request: Request) -> Response:
    run, key = find_run(request), request.path_params["job"]
    row = _row_of(run)
    if key in run.by_key and run.by_key[key].children:  # A matrix or a call has no log of its own.
        return RedirectResponse("../" * (key.count("/") + 2) + row.id)
    job, number = find_job(run, key), query_of(request, _JobQuery).attempt
    return render(
        request,
        "job.html",
        run=run,
        row=row,
        job=job,
        attempt=find_attempt(job, number),
        number=number,
        has_summary=bool(summary_of(job)),
    )


def _gpus(request: Request) -> Response:
    return render(request, "gpus.html", resources=state_of(request).resources())


def _throughput(request: Request) -> Response:
    wanted = query_of(request, ThroughputFilter)
    return render(
        request,
        "throughput.html",
        charts=[(series, chart(series)) for series in throughput(state_of(request).runs, wanted)],
        wanted=structs.asdict(wanted),
        choices=_choices(request),
    )


def _dispatch(request: Request) -> Response:
    controls, query = state_of(request).controls, request.query_params
    wanted = (query.get("repository", ""), query.get("workflow"))
    workflows = controls.workflows()
    named = [w for w in workflows if (w.repository, w.path) == wanted]
    return render(
        request,
        "dispatch.html",
        workflows=workflows,
        chosen=next(iter(named or workflows), None),
        folder=controls.folder.name,
    )


ROUTES = [
    get_route("/", _runs),
    get_route("/runs", _runs),
    get_route("/runs/{run}", _run),
    get_route("/runs/{run}/jobs/{job:path}", _job),
    get_route("/gpus", _gpus),
    get_route("/throughput", _throughput),
    get_route("/dispatch", _dispatch),
]
