"""Where `--remote` leads: a table of `[remotes]` in roost.toml, or else a host as ssh knows it."""

import os
import shlex
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from roost.config import Section, config_files, load_section
from roost.errors import RoostError


class Remote(Section, frozen=True):
    """A `[remotes.NAME]` table."""

    host: str = ""  # by default, NAME
    roost: str = ""  # by default, the one on the far PATH or in ~/.local/bin
    reconnect_seconds: Annotated[int, Meta(ge=0, le=86400)] = 300


def find_remote(name: str) -> Remote:
    # Only the table that is asked for is checked, and as a field, so that errors name its keys.
    tables = msgspec.defstruct("Remotes", [("one", Remote, Remote())], rename={"one": name})
    is_plain = name.isprintable() and not set(name) & set('\\"')
    remote: Remote = Remote()
    if is_plain:
        (remote,) = msgspec.structs.astuple(load_section("remotes", tables, config_files()))
    host = remote.host or name
    if not host or host.startswith("-") or not host.isprintable() or " " in host:
        hint = "give a host or user@host, and put ssh's options in ~/.ssh/config or ROOST_SSH"
        raise RoostError(f"{host!r} is no host for --remote; {hint}")
    if not remote.roost.isprintable():
        raise RoostError(f"roost under [remotes.{name}] must be a path, not {remote.roost!r}")
    return replace(remote, host=host)


def ssh_command() -> list[str]:
    named = os.environ.get("ROOST_SSH", "")
    if os.path.isfile(named):  # Its path may have spaces.
        return [named]
    try:
        return list(map(os.path.expanduser, shlex.split(named))) or ["ssh"]
    except ValueError as error:
        raise RoostError(f"ROOST_SSH is not a command: {str(error).lower()}") from None
