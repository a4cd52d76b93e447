"""A job's page, and its log."""

from collections.abc import Generator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from roost.server.app_state import find_attempt, find_job, find_run, query_of
from roost.server.readers import BLOCK_BYTES
from roost.server.readers.job_log import JobLog
from roost.server.readers.log_file import LogFile, log_file
from roost.server.readers.run_outline import RunOutline
from roost.server.readers.run_row import RunRow
from roost.server.readers.summaries import summary_of
from roost.server.rendering import render
from roost.server.routing import as_json, get
from roost.server.streaming import BlockResponse, download


class _JobQuery(Struct, frozen=True):
    attempt: int = 0


class _LogQuery(Struct, frozen=True):
    job: str
    attempt: int = 0
    step: str = ""
    start: Annotated[int, Meta(ge=1)] = 1
    count: Annotated[int, Meta(ge=1, le=2000)] = 500
    end: Annotated[int, Meta(ge=1)] | None = None
    q: str = ""
    within: Annotated[str, Meta(pattern=r"^([^ :]+:[1-9][0-9]{0,17}( |\Z))*\Z")] = ""


def _job(request: Request) -> Response:
    run, key = find_run(request), request.path_params["job"]
    row = RunRow.of_view(run)
    if key in run.by_key and run.by_key[key].children:  # A matrix or a call has no log of its own.
        return RedirectResponse("../" * (key.count("/") + 2) + row.id)
    job, number = find_job(run, key), query_of(request, _JobQuery).attempt
    return render(
        request,
        "job.html",
        run=run,
        row=row,
        outline=RunOutline(run),
        job=job,
        attempt=find_attempt(job, number),
        number=number,
        has_summary=bool(summary_of(job)),
    )


def _job_log(request: Request) -> tuple[_LogQuery, JobLog]:
    query = query_of(request, _LogQuery)
    log = JobLog(find_attempt(find_job(find_run(request), query.job), query.attempt))
    if query.step and query.step not in log.files:
        raise HTTPException(404, f'the job "{query.job}" has no step "{query.step}"')
    return query, log


def _log_outline(request: Request) -> Response:
    query = query_of(request, _LogQuery)
    job = find_job(find_run(request), query.job)
    sections = JobLog(find_attempt(job, query.attempt)).sections()
    return as_json({"status": job.status, "attempts": len(job.attempts), "sections": sections})


def _step_log(request: Request) -> tuple[_LogQuery, LogFile]:
    query, log = _job_log(request)
    if not query.step:
        raise HTTPException(400, "the query needs a step")
    return query, log_file(log.files[query.step])


def _log_lines(request: Request) -> Response:
    query, file = _step_log(request)
    return BlockResponse(_lines_as_json(file, query.start, query.count), "application/json")


def _log_plain(request: Request) -> Response:
    query, file = _step_log(request)
    return BlockResponse(
        (text.encode() for text in file.shown(query.start, query.end)), "text/plain"
    )


def _lines_as_json(file: LogFile, start: int, count: int) -> Generator[bytes, None, None]:
    end, separator = start + count, b""
    yield b"["
    while lines := file.lines(start, end - start, BLOCK_BYTES):
        start, text = start + len(lines), separator + msgspec.json.encode(lines)[1:-1]
        del lines  # The client may stall here.
        yield text
        separator = b","
    yield b"]"


def _log_search(request: Request) -> Response:
    query, log = _job_log(request)
    if not query.q or "\n" in query.q:
        raise HTTPException(400, "the query needs q, as one line of text")
    places = (place.split(":") for place in query.within.split())
    return as_json(log.search(query.q, {step: int(line) for step, line in places}))


def _log_text(request: Request) -> Response:
    query, log = _job_log(request)
    name = "-".join(filter(None, (query.job, query.step)))
    return download(log.text(query.step), f"{name}.log", "text/plain")


ROUTES = [
    get("/runs/{run}/jobs/{job:path}", "guest", _job),
    get("/api/runs/{run}/log", "guest", _log_outline),
    get("/api/runs/{run}/log/lines", "guest", _log_lines),
    get("/api/runs/{run}/log/plain", "guest", _log_plain),
    get("/api/runs/{run}/log/search", "guest", _log_search),
    get("/api/runs/{run}/log/text", "guest", _log_text),
]
