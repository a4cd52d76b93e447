"""Puts the routes behind the middleware, and is the one place that turns errors into responses."""

from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from roost.ci import log
from roost.ci.settings import ServeSettings
from roost.errors import RoostError
from roost.server.access.sessions import cookie_name
from roost.server.app_state import AppState, state_of
from roost.server.middleware import MAX_WEBHOOK_BYTES, Hosts, SecurityMiddleware, read_body
from roost.server.principals import principal_of
from roost.server.rendering import make_templates, render
from roost.server.routes import (
    approvals,
    artifacts,
    dispatch,
    gpus,
    logs,
    reviews,
    run,
    runs,
    session,
    tests,
    throughput,
    usage,
)
from roost.server.routing import as_json
from roost.server.streaming import SpoolMiddleware

_TOPICS = (
    runs,
    run,
    logs,
    artifacts,
    dispatch,
    approvals,
    reviews,
    gpus,
    tests,
    throughput,
    usage,
    session,
)
ROUTES = [route for topic in _TOPICS for route in topic.ROUTES]


def make_app(state: AppState, settings: ServeSettings) -> Starlette:
    hosts = Hosts(settings.host, settings.url, settings.allowed_hosts)
    prefix = urlsplit(settings.url).path.rstrip("/")
    app = Starlette(
        routes=[
            *ROUTES,
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            Route("/webhooks/{forge}", _webhook, methods=["POST"]),
        ],
        middleware=[
            Middleware(
                SecurityMiddleware, state.authenticator.identify, hosts, prefix, _error_response
            ),
            Middleware(SpoolMiddleware),
        ],
        exception_handlers={
            HTTPException: _error_response,
            RoostError: _error_response,
            OSError: _error_response,
        },
    )
    app.state.roost, app.state.templates = state, make_templates(prefix)
    return app


async def _webhook(request: Request) -> Response:
    body = await read_body(request, MAX_WEBHOOK_BYTES)
    service, forge = state_of(request).service, request.path_params["forge"]
    status, text = await run_in_threadpool(service.receive_webhook, forge, request.headers, body)
    return PlainTextResponse(text, status)


def _error_response(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(request, error)
    path, status, message = request.scope["path"], refusal.status_code, refusal.detail
    if path.startswith(("/api/", "/webhooks/")):
        response = as_json({"error": message})
    elif status == 401:
        response = session.sign_in_page(request)
    elif status == 400 or path.startswith("/static/"):  # At a wrong host, styles do not load.
        response = PlainTextResponse(message)
    else:
        response = render(request, "error.html", status=status, message=message)
    cookie = cookie_name(request.headers.get("host", ""))
    if status == 401 and cookie in request.cookies:
        response.delete_cookie(cookie)  # A browser that has lost its key must sign in again.
    response.status_code = status
    response.headers.update(refusal.headers or {})
    return response


def _as_refusal(request: Request, error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RoostError):
        return HTTPException(422, error.report().removeprefix("roost: "))
    if principal_of(request).role:
        return HTTPException(500, str(error))
    log.warning("cannot answer a request: %s", error)  # It may name another repository's file.
    return HTTPException(500, "the server cannot read or write a file; its log says which")
