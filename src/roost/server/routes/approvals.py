"""The commits of forks that wait for approval."""

from starlette.requests import Request
from starlette.responses import Response

from roost.ci.service import NO_LONGER_WAITS, ApprovalOutcome, PendingApproval
from roost.errors import RoostError
from roost.server.app_state import state_of
from roost.server.principals import principal_of
from roost.server.routing import Body, as_json, get_json, post, require


def pending_approvals(request: Request) -> list[PendingApproval]:
    principal, pending = principal_of(request), state_of(request).service.pending_approvals()
    return [approval for approval in pending if principal.may("viewer", approval.repository)]


def recent_approvals(request: Request) -> list[ApprovalOutcome]:
    """The recent approvals that the list of runs does not explain."""
    principal, recent = principal_of(request), state_of(request).service.recent_approvals()
    return [
        outcome
        for outcome in recent
        if (outcome.reasons or not outcome.is_settled)
        and principal.may("viewer", outcome.commit.repository)
    ]


def _approve(request: Request, _: Body) -> Response:
    wanted = request.path_params["approval"]
    approval = next((each for each in pending_approvals(request) if each.id == wanted), None)
    if approval is None:
        raise RoostError(NO_LONGER_WAITS)
    principal = require(request, "maintainer", approval.repository)
    outcome = state_of(request).service.approve(approval.id, principal.name)
    return as_json({"message": outcome.message, "runs": outcome.runs}, 202)


ROUTES = [
    get_json("/api/approvals", "viewer", pending_approvals),
    post("/api/approvals/{approval:path}/approve", "maintainer", Body, _approve),
]
