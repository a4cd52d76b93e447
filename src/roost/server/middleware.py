"""The checks that every request must pass. A new route is closed unless listed here."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile
from urllib.parse import urlsplit

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roost.server.principals import Principal
from roost.server.readers import BLOCK_BYTES

MAX_REQUEST_BYTES = 1024**2
MAX_WEBHOOK_BYTES = 25 * 1024**2  # GitHub sends none larger.
_BODY_SECONDS = 60
_FROM_ANY_ORIGIN = ("/static/", "/webhooks/")  # A webhook has its signature instead.
_WITHOUT_PRINCIPAL = (*_FROM_ANY_ORIGIN, "/sign-in/", "/api/session/")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Hosts:
    """The names that the server answers to. Any other may be a stranger's, pointed here by DNS."""

    def __init__(self, bound: str, public_url: str, allowed: Iterable[str]) -> None:
        public = urlsplit(public_url)
        self._public_origin = f"{public.scheme}://{public.netloc}".lower() if public_url else None
        self._every_address = bound in ("", "0.0.0.0", "::")
        own = [socket.gethostname()] if self._every_address else [bound]
        names = ["localhost", "127.0.0.1", "::1", *own, public.hostname or "", *allowed]
        self._names = {_name_in(name) or name.lower() for name in names if name}

    def has(self, host: str) -> bool:
        """Whether the server answers to this Host header. Any port will do: tunnels change it."""
        name = _name_in(host)
        return name in self._names or (self._every_address and _is_address(name))

    def is_own_origin(self, origin: str, host: str) -> bool:
        own = (f"http://{host}".lower(), f"https://{host}".lower(), self._public_origin)
        return origin.lower() in own


def _name_in(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return (match[1] or match[2]) if match else ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class SecurityMiddleware(Struct, frozen=True):
    """Checks each request's host and origin, finds its principal, and adds security headers."""

    app: ASGIApp
    identify: Callable[[Request], Principal]
    hosts: Hosts
    prefix: str  # the path of the public address
    refuse: Callable[[Request, HTTPException], Response]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                is_static = scope["path"].startswith("/static/")
                headers["Cache-Control"] = "no-cache" if is_static else "no-store"
            await send(message)

        if f"{scope['path']}/".startswith(f"{self.prefix}/"):  # A proxy may have taken it off.
            scope["path"] = scope["path"].removeprefix(self.prefix) or "/"
        app, request = self.app, Request(scope)
        try:
            self._check(request)
            if not f"{scope['path']}/".startswith(_WITHOUT_PRINCIPAL):
                scope["user"] = await run_in_threadpool(self.identify, request)
        except HTTPException as refusal:
            app = self.refuse(request, refusal)
        await app(scope, receive, send_with_headers)

    def _check(self, request: Request) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self.hosts.has(host):
            hint = "add it to allowed-hosts under [serve] in roost.toml"
            raise HTTPException(400, f"this server does not answer to that host name; {hint}")
        if request.scope["path"].startswith(_FROM_ANY_ORIGIN):
            return
        only_reads = request.method in ("GET", "HEAD")
        if not only_reads and origin is not None and not self.hosts.is_own_origin(origin, host):
            raise HTTPException(403, "the request came from a page of another site")


async def read_body(request: Request, limit: int = MAX_REQUEST_BYTES) -> bytes:
    too_large = HTTPException(413, f"the body is larger than {limit // 1024**2} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    # Anyone may send a webhook's body, and stall halfway.
    with SpooledTemporaryFile(BLOCK_BYTES) as body:
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body.write(chunk)
                    if body.tell() > limit:
                        raise too_large
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not arrive") from None
        body.seek(0)
        return body.read()
