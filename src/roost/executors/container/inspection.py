"""Reads what `inspect` prints, in Docker's and in Podman's form."""

import msgspec
from msgspec import Struct

from roost.executors.container.base import Health


class _ImageHealth(Struct, rename="pascal"):
    test: list[str] = []
    interval: int = 0
    timeout: int = 0
    start_period: int = 0
    retries: int = 0


class _ImageConfig(Struct, rename="pascal"):
    healthcheck: _ImageHealth | None = None


class _Image(Struct, rename="pascal"):
    config: _ImageConfig | None = None
    healthcheck: _ImageHealth | None = None  # where Podman has it


class _Binding(Struct, rename="pascal"):
    host_port: str


class _NetworkSettings(Struct, rename="pascal"):
    ports: dict[str, list[_Binding] | None] | None = None


class _State(Struct, rename="pascal"):
    running: bool


class _Inspected(Struct, rename="pascal"):
    state: _State
    network_settings: _NetworkSettings


def read_health(listing: str) -> Health:
    inspected = msgspec.json.decode(listing, type=list[_Image])[0]
    own = inspected.healthcheck or (inspected.config and inspected.config.healthcheck)
    if not own or len(own.test) < 2:
        return Health()
    kind, *words = own.test
    return Health(
        command=("/bin/sh", "-c", " ".join(words)) if kind == "CMD-SHELL" else tuple(words),
        interval=own.interval / 1e9 or Health().interval,
        timeout=own.timeout / 1e9 or Health().timeout,
        start_period=own.start_period / 1e9,
        retries=own.retries or Health().retries,
    )


def read_ports(listing: str) -> dict[int, int] | None:
    """None unless the container is running."""
    inspected = msgspec.json.decode(listing, type=list[_Inspected])[0]
    ports = (inspected.network_settings.ports or {}).items()
    found = {int(port.partition("/")[0]): int(to[0].host_port) for port, to in ports if to}
    return found if inspected.state.running else None
