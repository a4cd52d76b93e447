"""Starts a job's service containers, and waits until they are healthy."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container.base import Container, Health, Mount, Network, Option, Runtime
from roost.executors.container.client import Progress, end_family
from roost.executors.container.options import apply_health, is_about_health

_LONGEST_LOG = 1024 * 1024
_PROBE_SECONDS = 0.25
_CANNOT_START = (125, 126, 127)  # the exit codes that are the engine's own


class ServiceNetwork(Struct, frozen=True):
    """How a container comes to reach the job's services by their names."""

    network: Network = Network()
    hosts_file: str = ""  # where they are all on its own loopback

    def admit(self, container: Container) -> Container:
        if not self.hosts_file:
            return replace(container, network=self.network)
        # The file takes the place of the one that the runtime would write, from these options.
        options = [o for o in container.options if o.name not in ("add-host", "hostname")]
        if self.network.kind != "host":
            options.append(Option("hostname", container.group))
        mounts = (*container.mounts, Mount(self.hosts_file, "/etc/hosts", read_only=True))
        return replace(container, network=self.network, mounts=mounts, options=tuple(options))


class _Running(Struct):
    container: Container
    health: Health
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]  # Nothing in it is masked, so it has no name by which to outlast a crash.
    since: float


class Services:
    """The service containers of one job."""

    def __init__(self, runtime: Runtime, progress: Progress) -> None:
        self.ports: dict[str, Mapping[int, int]] = {}
        self._runtime, self._progress = runtime, progress
        self._running: list[_Running] = []

    def start(
        self, services: Sequence[Container], on_host: bool, options: Sequence[Option]
    ) -> ServiceNetwork:
        """`options` are those of the job's own container."""
        if self._runtime.bridges and not on_host:
            self._runtime.create_bridge(services[0].group)
            around = ServiceNetwork(Network("bridge", services[0].group))
        else:
            # The first one's network may be everybody's, so it had better be one that lasts.
            services = sorted(services, key=lambda s: not (s.ports or s.option("health-cmd")))
            network = Network("host") if on_host else Network("joined", services[0].name)
            around = ServiceNetwork(network, _write_hosts(services, options, on_host))
        every_port = tuple(port for service in services for port in service.ports)
        published: Mapping[int, int] = {}
        for service in services:
            container = around.admit(service)
            if around.network.kind == "joined" and service is services[0]:
                container = replace(container, network=Network(), ports=every_port)
            elif around.network.kind != "bridge":
                container = replace(container, ports=())
            own = self._start(container)
            published = own if container.ports else published
            self.ports[service.alias] = {
                port.inside: published.get(port.inside, port.inside) for port in service.ports
            }
        for running in self._running:
            self._await_health(running)
        return around

    def logs(self) -> dict[str, str]:
        return {running.container.alias: _tail(running.log) for running in self._running}

    def close(self) -> None:
        """Ends the clients and drops the logs, once the containers have been removed."""
        for running in self._running:
            end_family(running.process)
            running.log.close()

    def _start(self, container: Container) -> Mapping[int, int]:
        runtime = self._runtime
        self._progress.say(f"Starting the service {container.alias}")
        health = apply_health(runtime.image_health(container.image), container.options)
        options = tuple(option for option in container.options if not is_about_health(option))
        container = replace(container, options=options)
        launch = runtime.launch(container)
        log = tempfile.TemporaryFile(dir=container.folder)  # noqa: SIM115
        running = _Running(container, health, launch.start(log), log, time.monotonic())
        self._running.append(running)
        while (ports := runtime.published(container)) is None:
            if (code := running.process.poll()) is not None:
                if health.command or code in _CANNOT_START:
                    raise self._failure(running, f"ended with exit code {code}")
                self._progress.warn(f"The service {container.alias} ended with exit code {code}.")
                return {}
            self._pause()
        running.since = time.monotonic()  # Unpacking its image does not use up its checks.
        return ports

    def _await_health(self, running: _Running) -> None:
        """Waits for the check to pass. It asks more often than Docker, and gives up no sooner."""
        health, name = running.health, running.container.alias
        give_up = running.since + health.start_period + health.retries * health.interval
        failures = 0
        while health.command:
            try:
                self._runtime.beside(running.container, health.command).ask(health.timeout + 5)
            except RoostError as error:
                failures += 1
                if failures >= health.retries and time.monotonic() > give_up:
                    raise self._failure(running, f"is not healthy: {error}") from None
                if (code := running.process.poll()) is not None:
                    raise self._failure(running, f"ended with exit code {code}") from None
                self._pause()
            else:
                self._progress.say(f"The service {name} is healthy")
                return

    def _pause(self) -> None:
        self._progress.check()
        time.sleep(_PROBE_SECONDS)

    def _failure(self, running: _Running, what: str) -> RoostError:
        for line in _tail(running.log).splitlines()[-50:]:
            self._progress.say(f"{running.container.alias}: {line}")
        return RoostError(f"the service {running.container.alias} {what}")


def _write_hosts(services: Sequence[Container], options: Sequence[Option], on_host: bool) -> str:
    first = services[0]
    names = " ".join([*(service.alias for service in services), first.group])
    lines = ["127.0.0.1 localhost", f"127.0.0.1 {names}"]
    for option in (*options, *(option for service in services for option in service.options)):
        if option.name == "add-host" and option.value:
            name, _, address = option.value.replace("=", ":", 1).partition(":")
            lines.append(f"{address} {name}")
    if on_host and not first.confined and os.path.exists("/etc/hosts"):
        lines.append(Path("/etc/hosts").read_text(errors="replace"))
    file = Path(first.folder, "hosts")
    file.write_text("\n".join([*lines, "::1 localhost", ""]))
    file.chmod(0o644)
    return str(file)


def _tail(log: IO[bytes]) -> str:
    start = max(0, os.fstat(log.fileno()).st_size - _LONGEST_LOG)
    tail = os.pread(log.fileno(), _LONGEST_LOG, start)
    # A cut may go through a secret, whose rest would not be masked.
    return (tail.partition(b"\n")[2] if start else tail).decode(errors="replace")
