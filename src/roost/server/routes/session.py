"""Signing in and out."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from roost.server.app_state import state_of
from roost.server.auth import cookie_name

_COOKIE_SECONDS = 30 * 24 * 3600


def _sign_in(request: Request) -> Response:
    response = Response(status_code=204)
    response.set_cookie(
        cookie_name(request.headers["host"]),
        state_of(request).token.cookie,
        max_age=_COOKIE_SECONDS,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",  # so that a link on the forge opens the log
    )
    return response


def _sign_out(request: Request) -> Response:
    response = Response(status_code=204)
    response.delete_cookie(cookie_name(request.headers["host"]))
    return response


ROUTES = [
    Route("/api/session", _sign_in, methods=["POST"]),
    Route("/api/session", _sign_out, methods=["DELETE"]),
]
