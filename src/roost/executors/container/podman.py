"""Podman, which is usually rootless."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from roost.executors.container import cdi
from roost.executors.container.base import Container, Credentials, Option
from roost.executors.container.client import SECRET_FILE, Launch
from roost.executors.container.engine import HOST_IPC, NO_GPUS_BY_HOOK, Engine
from roost.executors.container.references import is_on_loopback

_SECRET_TARGET = re.compile(r"[\w.-]+")


class Podman(Engine):
    """The `Runtime` that runs the `podman` command."""

    name = "podman"
    # Rootless bridges share daemons that belong to whichever job came first, and end with it.
    bridges = False
    # Past an empty login, Podman looks on in the user's files. One without a name ends that
    # search, and is not sent with a request for a token.
    anonymous = Credentials("", "anonymous")
    unknown_options = (
        "domainname", "isolation", "kernel-memory", "link", "link-local-ip", "runtime",
        "storage-opt", "use-api-socket", "volume-driver",
    )  # fmt: skip
    common_arguments = ("--log-level=error",)
    build_arguments = ("--format=docker",)  # Its own format ignores SHELL and ONBUILD.
    list_arguments = ("--external",)  # A container that was killed half made is one of those.
    remove_arguments = ("--time=0", "--depend")  # Others may have joined a container's network.
    # Unlike `--group-add keep-groups`, this goes with other groups. Only crun heeds either.
    keeping_groups = ("--annotation=run.oci.keep_original_groups=1",)
    keeping_owners = ("--archive=false",)

    @classmethod
    def open(cls, program: str, env: Mapping[str, str]) -> "Podman":
        # Unlike --version, this sets up the user namespace and the store, and fails if it cannot.
        asked = [program, "--log-level=error", "version", "--format={{.Client.Version}}"]
        return cls(program, env, Launch(asked, env).ask(60), rootless=os.getuid() != 0)

    def launch(self, container: Container) -> Launch:
        """A removed container's variables linger in Podman's database, and its secrets do not."""
        env, options = dict(container.env), list(container.options)
        for number, name in enumerate(filter(_SECRET_TARGET.fullmatch, container.secret_names)):
            secret = f"{container.name}-secret-{number}"
            create = self.command("secret", "create", secret, SECRET_FILE)
            replace(create, secret_data=os.fsencode(env.pop(name))).ask()
            options.append(Option("secret", f"{secret},type=env,target={name}"))
        return super().launch(replace(container, env=env, options=tuple(options)))

    def remove(self, container: Container) -> None:
        super().remove(container)
        if container.secret_names:
            self._remove_secrets(f"{container.name}-secret-")

    def remove_extras(self, group: str) -> None:
        super().remove_extras(group)
        self._remove_secrets(f"{group}-")

    def _remove_secrets(self, prefix: str) -> None:
        names = (self.command("secret", "ls", "--format={{.Name}}").attempt() or "").split()
        if own := [name for name in names if name.startswith(prefix)]:
            self.command("secret", "rm", *own).attempt()

    def own_arguments(self, container: Container) -> list[str]:
        options = [o for o in container.options if o.name not in self.unknown_options]
        arguments = ["--http-proxy=false", "--env-host=false", NO_GPUS_BY_HOOK]
        if container.gpu_vendor == "nvidia":
            arguments += [f"--device={name}" for name in cdi.device_names(container.gpus)]
        if HOST_IPC in options:  # Docker ignores a size then, and Podman refuses it.
            options = [o for o in options if o.name != "shm-size"]
        return arguments + list(map(str, options))

    def has_toolkit(self) -> bool:
        return bool(cdi.nvidia_specs())

    def pull_command(self, reference: str, logins: Path | None) -> Launch:
        arguments = [f"--authfile={logins}"] if logins else []
        arguments += ["--tls-verify=false"] if is_on_loopback(reference) else []
        return self.command("pull", *arguments, reference)

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        if self._rootless:
            self.command("unshare", "chown", "-hR", "0:0", "--", *folders).ask()
