"""What the routes work with, and how they find what a request names."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from roost.ci.service import Service
from roost.errors import RoostError
from roost.forges.oauth import OAuthApp
from roost.server.access.authentication import Authenticator
from roost.server.controls import Controls
from roost.server.dispatcher import Dispatcher
from roost.server.principals import must_sign_in, principal_of
from roost.server.readers.occupants import RedactedRun
from roost.server.readers.resources import Resources
from roost.server.readers.run_list import RunList
from roost.store.files import safe_name
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.store.reruns import as_it_ran
from roost.store.view import AttemptView, JobView, RunView

_Query = TypeVar("_Query", bound=Struct)


class AppState(Struct, frozen=True):
    """The server's long-lived objects, which all requests share."""

    home: Home
    public_url: str
    authenticator: Authenticator
    oauth_apps: dict[str, OAuthApp]  # by the name of the forge
    service: Service
    controls: Controls
    dispatcher: Dispatcher
    runs: RunList
    resources: Callable[[], Resources]


def state_of(request: Request) -> AppState:
    state: AppState = request.app.state.roost
    return state


def query_of(request: Request, kind: type[_Query]) -> _Query:
    try:
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"the query is not valid: {error}") from None


def runs_of(request: Request) -> RunList:
    """The runs that the request's principal may read."""
    if "runs" not in request.scope:  # One list reads the runs' folder once.
        request.scope["runs"] = state_of(request).runs.seen_by(principal_of(request).sees)
    runs: RunList = request.scope["runs"]
    return runs


def find_record(request: Request) -> RunRecord:
    run_id = request.path_params["run"]
    folder = state_of(request).home.run(run_id)
    principal, record = principal_of(request), None
    if run_id == safe_name(run_id) and folder.path.is_dir():
        try:
            record = folder.read_record()
        except RoostError:
            if principal.role:  # Nothing tells whose run it is.
                raise
    if record and principal.sees(record.directory):
        return record
    if not principal.name:
        raise must_sign_in()
    why = "it may have been pruned" if principal.role else "it is pruned, or not yours to read"
    raise HTTPException(404, f'there is no run "{run_id}"; {why}')


def find_run(request: Request) -> RunView:
    record = find_record(request)
    view = RunView if principal_of(request).role else RedactedRun
    run = view(state_of(request).home.run(request.path_params["run"]), record)
    run.refresh(wait=False)
    return run


def find_job(run: RunView, key: str) -> JobView:
    """The run's job. For a kept one, the earlier run's job that has its logs."""
    if key not in run.by_key:
        raise HTTPException(404, f'run {run.record.id} has no job "{key}"')
    return as_it_ran(run, run.by_key[key])


def find_attempt(job: JobView, number: int) -> AttemptView | None:
    """The attempt of that number, where 0 is the latest. None if the job has not started."""
    if not 0 <= number <= len(job.attempts):
        raise HTTPException(404, f'the job "{job.key}" has no attempt {number}')
    return job.attempts[number - 1] if number else job.attempt
