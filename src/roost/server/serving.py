"""Listens, and runs the web app and pull-request CI until a signal stops them."""

import logging
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn
from msgspec.structs import replace

from roost.ci.service import Service
from roost.ci.settings import ServeSettings
from roost.config import Config
from roost.errors import RoostError
from roost.forges.base import read_credential
from roost.forges.oauth import OAuthApp
from roost.gpus import find_gpus
from roost.server.access.authentication import Authenticator
from roost.server.access.tokens import ServerToken
from roost.server.app import make_app
from roost.server.app_state import AppState
from roost.server.controls import Controls
from roost.server.dispatcher import Dispatcher
from roost.server.readers import BLOCK_BYTES
from roost.server.readers.resources import ResourceReader
from roost.server.readers.run_list import RunList
from roost.store.home import Home

# Longer than clients and proxies keep a connection, so none is closed just as they reuse it.
_SECONDS_IDLE = 120
_SECONDS_BETWEEN_NEWS = 2
_SECONDS_STALLED = 600


def serve(home: Home, config: Config, settings: ServeSettings, folder: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("roost").setLevel(logging.INFO)
    home.prepare()
    token = ServerToken.obtain(home)
    with _listen(settings.host, settings.port) as listener:
        settings = replace(settings, port=listener.getsockname()[1])
        service = Service(home, config, settings)
        runs = RunList(home)
        gpus, leases = find_gpus(config.gpus.devices), config.gpus.lease_folder
        read_resources = ResourceReader(home, runs, gpus, leases).read
        state = AppState(
            home=home,
            public_url=settings.public_url,
            authenticator=Authenticator(home, token, service.repositories),
            oauth_apps=_oauth_apps(settings, service),
            service=service,
            controls=Controls(home, service),
            dispatcher=Dispatcher(home, service, folder),
            runs=runs,
            resources=read_resources,
        )
        options = uvicorn.Config(
            make_app(state, settings),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_SECONDS_IDLE,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(options)
        # For before uvicorn has its own handler, and for after, when it raises the signal again.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        service.start()
        threading.Thread(target=_log_prunes, args=(home,), daemon=True).start()
        try:
            print(_greeting(settings, token), flush=True)
            server.run([listener])
        finally:
            service.stop()


def _oauth_apps(settings: ServeSettings, service: Service) -> dict[str, OAuthApp]:
    apps = {}
    for repo in service.repositories:
        if (forge := repo.forge_settings).oauth_client_id:
            read_credential(forge.oauth_secret_file)  # A wrong path stops the server early.
            callback = f"{settings.public_url}/sign-in/{forge.name}/callback"
            apps[forge.name] = OAuthApp(forge, repo.forge, callback)
    return apps


def _log_prunes(home: Home) -> None:
    """Log what the automatic prunes say, since they come after runs that have no terminal."""
    while True:
        for line in home.prune_log.take_news():
            logging.getLogger("roost").info("%s", line)
        time.sleep(_SECONDS_BETWEEN_NEWS)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        hint = "choose another with --host or --port"
        raise RoostError(f"cannot listen on {host}, port {port}: {reason}; {hint}") from None
    # Connections inherit this. Without it, each reply on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(AttributeError, OSError):  # Not every kernel has these.
        # Otherwise the kernel takes megabytes for each client that does not read, and keeps them.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, BLOCK_BYTES)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SECONDS_STALLED * 1000)
    return listener


def _greeting(settings: ServeSettings, token: ServerToken) -> str:
    """Say where to sign in. The token goes only to a terminal, never to a log."""
    lines = [f"Roost is listening on {replace(settings, url='').public_url}"]
    if token.file is None:
        lines.append("Sign in with the token in ROOST_TOKEN")
    elif sys.stdout.isatty():
        lines.append(f"Sign in at {settings.public_url}/#token={quote(token.text)}")
    else:
        lines.append(f"Sign in with the token in {token.file}")
    return "\n".join(lines)
