"""Translates paths between a container and the host."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from roost.errors import RoostError
from roost.executors.container.base import Mount

_MAX_LINKS = 40


class MountTable:
    """One container's mounts, as a map between its paths and the host's."""

    def __init__(self, mounts: Sequence[Mount]) -> None:
        self._by_target = sorted(mounts, key=lambda mount: -len(mount.target))
        binds = (mount for mount in mounts if mount.is_bind)
        self._by_source = sorted(binds, key=lambda mount: -len(mount.source))

    def translate(self, value: str) -> str:
        """A variable's value, which may start with a path of the host."""
        for mount in self._by_source:
            if value == mount.source or value.startswith(f"{mount.source}/"):
                return mount.target + value[len(mount.source) :]
        return value

    def bind_of(self, path: PurePosixPath) -> Mount | None:
        mount = next((m for m in self._by_target if path.is_relative_to(m.target)), None)
        return mount if mount and mount.is_bind else None

    def outside(self, path: str) -> tuple[Path, Mount]:
        """Follows symlinks as the container would, so the result has none below its mount."""
        reached, pending, links = PurePosixPath("/"), path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                reached = reached.parent
            elif not (target := self._link_at(reached / name)):
                reached /= name
            elif (links := links + 1) > _MAX_LINKS:
                raise RoostError(f"{path} is a loop of symlinks")
            else:
                reached = PurePosixPath("/") if target.startswith("/") else reached
                pending += target.split("/")[::-1]
        if not (mount := self.bind_of(reached)):
            subject = f"{path} leads to {reached}, which" if links else path
            hint = "keep it in the workspace, the home folder or RUNNER_TEMP"
            raise RoostError(f"{subject} exists only inside the container; {hint}")
        return Path(mount.source, reached.relative_to(mount.target)), mount

    def _link_at(self, path: PurePosixPath) -> str:
        if not (mount := self.bind_of(path)) or str(path) == mount.target:
            return ""
        host = Path(mount.source, path.relative_to(mount.target))
        return os.readlink(host) if os.path.islink(host) else ""
