"""Signing in, with a token or through a forge, and signing out."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from roost.forges.base import UnavailableError
from roost.forges.oauth import OAuthApp
from roost.server.access.sessions import SECONDS_SIGNED_IN, cookie_for, cookie_name, new_key
from roost.server.app_state import state_of
from roost.server.rendering import render
from roost.server.routing import open_route

_SECONDS_TO_SIGN_IN = 1800
_LONGEST_PAGE = 2000  # It travels in a cookie.


class _Flow(Struct, frozen=True, array_like=True):
    """What a browser holds in a cookie while its user is away at the forge."""

    forge: str
    state: str
    verifier: str
    page: str  # to go on to, below the dashboard's address


def sign_in_page(request: Request, problem: str = "", page: str = "") -> Response:
    """The form. Afterwards the browser goes to `page`, or else reloads."""
    state = state_of(request)
    apps = state.oauth_apps.values()
    return render(
        request, "sign_in.html", apps=apps, public_url=state.public_url, problem=problem, page=page
    )


def _own_page(wanted: str) -> str:
    """An address that stays on this site when it is put after the dashboard's."""
    page = wanted.lstrip("/\\")
    is_usable = page.isascii() and page.isprintable() and len(page) <= _LONGEST_PAGE
    return page if is_usable and page else "runs"


def _page_asked_for(request: Request) -> str:
    return _own_page(request.query_params.get("next", ""))


def _set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    through_forge = "forge" in request.path_params
    origin = state_of(request).public_url if through_forge else request.headers.get("origin", "")
    is_secure = origin.startswith("https:")
    # Lax, so that a link on the forge opens the log.
    response.set_cookie(name, value, seconds, secure=is_secure, httponly=True, samesite="lax")


def _begin_session(request: Request, response: Response, key: str) -> Response:
    name = cookie_name(request.headers["host"])
    _set_cookie(request, response, name, cookie_for(key), SECONDS_SIGNED_IN)
    return response


def _sign_in_with_token(request: Request) -> Response:
    key = state_of(request).authenticator.sign_in_with_token(request)
    return _begin_session(request, Response(None, 204, {"Roost-Session-Key": key}), key)


def _sign_out(request: Request) -> Response:
    state_of(request).authenticator.sign_out(request)
    response = Response(status_code=204)
    response.delete_cookie(cookie_name(request.headers["host"]))
    return response


def _app(request: Request) -> OAuthApp:
    if not (app := state_of(request).oauth_apps.get(request.path_params["forge"])):
        raise HTTPException(404, "no forge of that name signs people in here")
    return app


def _flow_cookie(request: Request) -> str:
    return f"{cookie_name(request.headers['host'])}-flow"


def _go_to_forge(request: Request) -> Response:
    app = _app(request)
    flow = _Flow(app.settings.name, new_key(), new_key(), _page_asked_for(request))
    response = RedirectResponse(app.authorization_url(flow.state, flow.verifier))
    packed = urlsafe_b64encode(msgspec.json.encode(flow)).decode()
    _set_cookie(request, response, _flow_cookie(request), packed, _SECONDS_TO_SIGN_IN)
    return response


def _flow_of(request: Request) -> _Flow | None:
    """The flow that this browser began, if the forge's answer is for that one."""
    try:
        packed = urlsafe_b64decode(request.cookies.get(_flow_cookie(request), ""))
        flow = msgspec.json.decode(packed, type=_Flow)
    except (msgspec.DecodeError, ValueError):
        return None
    state = request.query_params.get("state", "").encode()
    is_same = hmac.compare_digest(state, flow.state.encode())
    return flow if is_same and flow.forge == request.path_params["forge"] else None


def _come_back(request: Request) -> Response:
    app, flow = _app(request), _flow_of(request)
    page = _own_page(flow.page if flow else "")
    try:
        if not flow:
            raise HTTPException(400, "that sign-in took too long, or began elsewhere; try again")
        if not (code := request.query_params.get("code")):
            raise HTTPException(403, f"you did not allow it at {app.forge.url}")
        try:
            person = app.identify(code, flow.verifier)
        except UnavailableError as error:
            raise HTTPException(502, str(error)) from None
        key = state_of(request).authenticator.sign_in_as(person)
    except HTTPException as refusal:
        response = sign_in_page(request, refusal.detail, page)
        response.status_code = refusal.status_code
        return response
    response = render(request, "signed_in.html", key=key, page=page)
    response.delete_cookie(_flow_cookie(request))
    return _begin_session(request, response, key)


ROUTES = [
    open_route("GET", "/sign-in", lambda r: sign_in_page(r, page=_page_asked_for(r))),
    open_route("GET", "/sign-in/{forge}", _go_to_forge),
    open_route("GET", "/sign-in/{forge}/callback", _come_back),
    open_route("POST", "/api/session", _sign_in_with_token),
    open_route("DELETE", "/api/session", _sign_out),
]
