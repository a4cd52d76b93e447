"""Declares routes. Each names the least role that may use it.

For a path with `{run}`, that is the role for the run's repository. For any other it is the role for
some repository, and the endpoint shows or does only what `principal_of(request)` allows.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from roost.server.app_state import find_record
from roost.server.middleware import read_body
from roost.server.principals import Principal, Role, must_sign_in, principal_of

_REPLIES_MADE_AT_ONCE = 4  # for each route
_Body = TypeVar("_Body", bound=Struct)


class Body(Struct, frozen=True, forbid_unknown_fields=True):
    """A request's body with no fields. The other bodies add theirs."""


class RoleRoute(Route):
    """A route that turns away whoever lacks its role. With none, it is open to anybody."""

    def __init__(
        self,
        method: str,
        path: str,
        role: Role | None,
        endpoint: Callable[[Request], Awaitable[Response]],
    ) -> None:
        async def guarded(request: Request) -> Response:
            if role:
                await run_in_threadpool(_admit, request, role)
            return await endpoint(request)

        super().__init__(path, guarded, methods=[method])
        self.role = role


def _admit(request: Request, role: Role) -> None:
    principal = principal_of(request)
    if "run" in request.path_params and not principal.role:
        require(request, role, principal.repository_at(find_record(request).directory))
    elif not principal.may_somewhere(role):
        raise _refusal(principal, role)


def require(request: Request, role: Role, repository: str) -> Principal:
    """Return the request's principal, if they have that role for the repository."""
    if not (principal := principal_of(request)).may(role, repository):
        raise _refusal(principal, role)
    return principal


def _refusal(principal: Principal, role: Role) -> HTTPException:
    if not principal.name:
        return must_sign_in()
    if not principal.may_somewhere("guest"):
        return HTTPException(403, f"{principal.name} can read no repository that is served here")
    return HTTPException(403, f"that takes the role of {role}, which {principal.name} lacks here")


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def get(path: str, role: Role, endpoint: Callable[[Request], Response]) -> RoleRoute:
    """A route whose requests take turns, since a reply is whole in memory while it is made."""
    turns = asyncio.Semaphore(_REPLIES_MADE_AT_ONCE)

    async def in_turn(request: Request) -> Response:
        async with turns:
            return await run_in_threadpool(endpoint, request)

    return RoleRoute("GET", path, role, in_turn)


def open_route(method: str, path: str, endpoint: Callable[[Request], Response]) -> RoleRoute:
    """A route for signing in or out. The middleware must list its path as well."""
    return RoleRoute(method, path, None, lambda request: run_in_threadpool(endpoint, request))


def get_json(path: str, role: Role, read: Callable[[Request], object]) -> RoleRoute:
    return get(path, role, lambda request: as_json(read(request)))


def post(
    path: str, role: Role, kind: type[_Body], act: Callable[[Request, _Body], Response]
) -> RoleRoute:
    async def endpoint(request: Request) -> Response:
        try:
            body = msgspec.json.decode(await read_body(request) or b"{}", type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HTTPException(400, f"the body is not valid: {error}") from None
        return await run_in_threadpool(act, request, body)

    return RoleRoute("POST", path, role, endpoint)
