"""Starting a workflow by hand."""

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from roost.errors import RoostError
from roost.expressions.values import to_string
from roost.planning.inputs import json_as_typed
from roost.server.app_state import query_of, state_of
from roost.server.principals import LOCAL, principal_of
from roost.server.readers.workflows import Dispatchable, Workflows
from roost.server.rendering import render
from roost.server.routing import Body, as_json, get, get_json, post, require


class _Dispatch(Body, frozen=True):
    workflow: str
    repository: str = ""
    ref: str = ""
    inputs: dict[str, msgspec.Raw] = {}  # as written, since a number may have any digits

    def __post_init__(self) -> None:
        for value in self.inputs.values():
            msgspec.json.decode(value, type=str | bool | float)


class _Choice(Struct, frozen=True):
    """What a link asks for. Any part may be left to the server."""

    repository: str | None = None
    ref: str = ""
    workflow: str = ""


def _readable(request: Request) -> list[str]:
    principal, names = principal_of(request), state_of(request).dispatcher.repositories
    return [name for name in names if principal.may("viewer", name)]


def _named(request: Request, repository: str) -> str:
    """The repository as roost.toml spells it, and for one who may run its workflows, up to date."""
    for name in _readable(request):
        if name.lower() == repository.lower():
            if principal_of(request).may("operator", name):
                state_of(request).dispatcher.fetch(name)
            return name
    what = f'repository "{repository}"' if repository else "local repository"
    raise HTTPException(404, f"there is no {what} here")


def _workflows(request: Request) -> list[Dispatchable]:
    dispatcher, choice = state_of(request).dispatcher, query_of(request, _Choice)
    if choice.repository is None and not choice.ref:
        return [w for name in _readable(request) for w in dispatcher.workflows(name).dispatchable()]
    repository = _named(request, choice.repository or LOCAL)
    return dispatcher.workflows(repository, choice.ref).dispatchable()


def _first_path(workflows: Workflows) -> str:
    paths = [workflow.path for workflow in workflows.dispatchable()] or workflows.broken()
    return paths[0] if paths else ""


def _form(request: Request) -> Response:
    dispatcher, choice = state_of(request).dispatcher, query_of(request, _Choice)
    is_named = choice.repository is not None or choice.workflow
    repository = _named(request, choice.repository or LOCAL) if is_named else None
    everywhere = {name: dispatcher.workflows(name) for name in _readable(request)}
    if repository is None:
        with_any = [name for name, workflows in everywhere.items() if _first_path(workflows)]
        repository = next(iter(with_any or everywhere), LOCAL)
    path, ref, linked_ref = choice.workflow, choice.ref.strip(), ""
    chosen, problem = None, ""
    try:
        if ref:
            everywhere[repository], linked_ref = dispatcher.workflows(repository, ref), ref
        here = everywhere[repository]
        ref, path = ref or here.default_ref, path or _first_path(here)
        chosen = here.find(path) if path else None
    except RoostError as error:
        problem = str(error)
    return render(
        request,
        "dispatch.html",
        everywhere=everywhere.values(),
        repository=repository,
        ref=ref,
        linked_ref=linked_ref,
        refs=dispatcher.refs(repository),
        path=path,
        chosen=chosen,
        problem=problem,
        may_run=principal_of(request).may("operator", repository),
        folder=dispatcher.folder.name,
    )


def _dispatch(request: Request, body: _Dispatch) -> Response:
    actor = require(request, "operator", body.repository).actor
    inputs = {name: to_string(json_as_typed(bytes(raw))) for name, raw in body.inputs.items()}
    dispatcher = state_of(request).dispatcher
    run_id = dispatcher.dispatch(body.repository, body.workflow, body.ref, inputs, actor)
    return as_json({"id": run_id}, 201)


ROUTES = [
    get("/dispatch", "viewer", _form),
    get_json("/api/workflows", "viewer", _workflows),
    post("/api/dispatch", "operator", _Dispatch, _dispatch),
]
