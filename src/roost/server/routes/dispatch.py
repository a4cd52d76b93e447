"""Starting a workflow by hand."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from roost.ci.service import Dispatchable
from roost.expressions.values import to_string
from roost.planning.inputs import json_as_typed
from roost.server.app_state import state_of
from roost.server.principals import principal_of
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


def _workflows(request: Request) -> list[Dispatchable]:
    principal, workflows = principal_of(request), state_of(request).dispatcher.workflows()
    return [workflow for workflow in workflows if principal.may("viewer", workflow.repository)]


def _form(request: Request) -> Response:
    dispatcher, query = state_of(request).dispatcher, request.query_params
    wanted = (query.get("repository", ""), query.get("workflow"))
    workflows = _workflows(request)
    named = [w for w in workflows if (w.repository, w.path) == wanted]
    return render(
        request,
        "dispatch.html",
        workflows=workflows,
        chosen=next(iter(named or workflows), None),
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
