"""`roost serve`: run the dashboard and the pull-request service."""

import argparse
from pathlib import Path

from roost.cli import streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", metavar="ADDRESS", help="what to listen on (default: 127.0.0.1)")
    add("--port", type=_port, metavar="N", help="default: 8400; 0 takes any free one")
    text = "the repository whose workflows the dashboard can start"
    add("-C", dest="folder", type=Path, default=Path(), metavar="DIR", help=text)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f'"{text}" is not a port, from 0 to 65535')
    return int(text)


def main(args: argparse.Namespace) -> int:
    from msgspec.structs import replace

    from roost.ci.settings import ServeSettings
    from roost.config import config_files, load_config, load_section
    from roost.server.serving import serve
    from roost.sources.repository import find_root
    from roost.store.home import Home

    streams.outlive_readers(streams.QueuedOutlet)
    settings = load_section("serve", ServeSettings, config_files())
    port = settings.port if args.port is None else args.port
    settings = replace(settings, host=args.host or settings.host, port=port)
    serve(Home.locate(), load_config(), settings, find_root(args.folder))
    return 0
