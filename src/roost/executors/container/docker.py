"""Docker, with its engine on this machine."""

import os
import re
import shutil
import socket
import struct
from collections.abc import Mapping
from pathlib import Path

from roost.errors import RoostError
from roost.executors.container.base import Container
from roost.executors.container.client import Launch
from roost.executors.container.engine import NO_GPUS_BY_HOOK, Engine

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")


class Docker(Engine):
    """The `Runtime` that runs the `docker` command."""

    name = "docker"
    bridges = True

    @classmethod
    def open(cls, program: str, env: Mapping[str, str]) -> "Docker":
        context = [program, "context", "inspect", "--format={{.Endpoints.docker.Host}}"]
        address = env.get("DOCKER_HOST") or Launch(context, env).attempt() or ""
        if address and not address.startswith("unix://"):
            raise RoostError(f"its engine is at {address}, where it cannot mount a job's folders")
        # A pull with logins of its own has another config folder, and so no contexts.
        env = {**env, "DOCKER_HOST": address} if address else env
        asked = [program, "info", "--format={{.ServerVersion}} {{.SecurityOptions}}"]
        try:
            version, _, security = Launch(asked, env).ask(60).partition(" ")
            if not version[:1].isdigit():
                raise RoostError("it is not running")
        except RoostError as error:
            raise RoostError(f"the client reaches no engine: {error}") from None
        docker = cls(program, env, version, rootless="rootless" in security)
        docker.host_network = "rootless" not in security or _is_on_our_network(address)
        return docker

    def own_arguments(self, container: Container) -> list[str]:
        ids = ",".join(gpu.id for gpu in container.gpus)
        # The inner quotes keep Docker from splitting the list at its commas.
        gpus = f'--gpus="device={ids}"' if container.gpu_vendor == "nvidia" else NO_GPUS_BY_HOOK
        # This overrides the proxies that the client adds from the user's own settings.
        proxies = (*_PROXIES, *map(str.upper, _PROXIES)) if container.confined else ()
        emptied = [f"--env={name}=" for name in proxies if name not in container.env]
        return [gpus, *emptied, *map(str, container.options)]

    def shares_host_ipc(self) -> bool:
        """An older Docker mounts a new /dev/mqueue instead, which only root may."""
        is_recent = int(re.split(r"\D", self.version)[0]) >= 24
        return not self._rootless or (is_recent and super().shares_host_ipc())

    def has_toolkit(self) -> bool:
        return bool(shutil.which("nvidia-container-runtime-hook", path=self._env.get("PATH")))

    def pull_command(self, reference: str, logins: Path | None) -> Launch:
        return self.command(*([f"--config={logins.parent}"] if logins else []), "pull", reference)


def _is_on_our_network(address: str) -> bool:
    """Whether the engine shares this process's network namespace. Few rootless ones do."""
    try:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(5)
            link.connect(address.removeprefix("unix://"))
            pid, _, _ = struct.unpack(
                "3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
        return os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
    except OSError:
        return False
