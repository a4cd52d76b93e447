"""What Apptainer and Enroot have in common.

Neither has a daemon, a network of its own or a list of its containers. An image is a file in
Roost's cache, and a container is the processes of the command that launched it.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from roost import process_table
from roost.errors import RoostError
from roost.executors.container.base import Container, Health, Mount
from roost.executors.container.client import Launch, Progress, kill_family
from roost.executors.container.groups import abandoned_groups, own_processes
from roost.executors.container.image_lock import ImageLock
from roost.store.files import list_folder, remove_tree

GROUP = "ROOST_CONTAINERS"  # the variable by which a job's containers are found
_MARK = rf'{GROUP}(?:=|":")'  # Apptainer's starter has the container's variables as JSON.
# No /dev/shm has a limit of its own, so any size is met.
_HONOURED = ("device", "dns", "hostname", "ipc", "shm-size", "tmpfs")


class Daemonless:
    """The part of a `Runtime` that needs none of its commands."""

    name: str
    own_uid: int | None = None
    builds = False
    private_networks = False
    host_network = True
    bridges = False
    shares_images = True
    more_options: tuple[str, ...] = ()  # that it honours

    def gpu_variables(self, container: Container) -> dict[str, str]:
        """A container sees the host's GPUs, so without UUIDs the host's variables hold."""
        if not container.gpus or any(gpu.id.isdecimal() for gpu in container.gpus):
            return {}
        return picking_variables(container, [gpu.id for gpu in container.gpus])

    def has_toolkit(self) -> bool:
        return True

    def can_pass(self, variable: str) -> bool:
        return bool(re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII))

    def variables(self, container: Container) -> dict[str, str]:
        """All that the container's first process is given."""
        env = {**container.env, **self.gpu_variables(container), GROUP: container.group}
        return {name: value for name, value in env.items() if self.can_pass(name)}

    def unhonoured(self, container: Container) -> list[str]:
        options = [o.name for o in container.options if not self._honours(o.name, o.value or "")]
        odd_names = [name for name in container.env if not self.can_pass(name)]
        return [f"--{name}" for name in options] + [f"the variable {name}" for name in odd_names]

    def share(self, reference: str, folder: Path, lock: ImageLock) -> None:
        """The cache is where the image is already."""

    def receive(self, folder: Path, progress: Progress) -> None:
        """As for `share`."""

    def build(
        self, dockerfile: Path, context: Path, tag: str, on_host: bool, progress: Progress
    ) -> None:
        raise RoostError(f"{self.name.title()} cannot build a Dockerfile")

    def image_health(self, image: str) -> Health:
        return Health()  # The conversion drops an image's own check.

    def launch(self, container: Container) -> Launch:
        raise NotImplementedError

    def relaunch(self, container: Container) -> Launch:
        return self.launch(container)

    def published(self, container: Container) -> Mapping[int, int] | None:
        return {}

    def create_bridge(self, group: str) -> None:
        raise RoostError(f"{self.name.title()} has no private networks")

    def set_frozen(self, container: Container, frozen: bool) -> bool:
        return False

    def stop(self, container: Container) -> None:
        """Its processes all descend from the command that launched it."""

    def remove(self, container: Container) -> None:
        """Its files go with the job's folder."""

    def remove_group(self, group: str) -> None:
        """A container outlives whoever launched it, so it is found by a variable."""
        for pid, name in _marked_processes():
            if re.match(rf"{group}\b", name):
                kill_family(pid)

    def remove_abandoned(self) -> None:
        for pid, name in _marked_processes():
            if abandoned_groups([name]):
                kill_family(pid)

    def remove_extras(self, group: str) -> None:
        """Volumes are folders of the job's."""

    def _honours(self, name: str, value: str) -> bool:
        if name == "user":
            return _is_root(value) or value.partition(":")[0] == str(os.getuid())
        return name in (*_HONOURED, *self.more_options)


def picking_variables(container: Container, picked: Sequence[str]) -> dict[str, str]:
    """The variables that leave the container these GPUs, of those that it sees."""
    if container.gpu_vendor == "nvidia":
        return {"CUDA_VISIBLE_DEVICES": ",".join(picked)}
    # HIP reads CUDA's variable too, after ROCm's.
    from_zero = ",".join(map(str, range(len(picked))))
    return {"ROCR_VISIBLE_DEVICES": ",".join(picked), "CUDA_VISIBLE_DEVICES": from_zero}


def newest_version(folder: Path, suffix: str) -> str | None:
    """The image that `add_version` last put in its folder of the cache."""
    versions = [name for name in list_folder(folder) if name.endswith(suffix)]
    return str(folder / versions[-1]) if versions else None


def add_version(draft: Path, folder: Path, suffix: str) -> None:
    versions = sorted(folder.glob("[0-9]*"))
    for old in versions[:-1]:  # A job may still be running in the last one.
        remove_tree(old) if old.is_dir() else old.unlink()
    number = int(versions[-1].stem) + 1 if versions else 1
    shutil.move(draft, folder / f"{number:06}{suffix}")


def own_folder(container: Container) -> Path:
    """Where the runtime keeps this container's files."""
    (folder := Path(container.folder, container.role)).mkdir(parents=True, exist_ok=True)
    return folder


def wants_root(container: Container) -> bool:
    """Steps expect to be root. A fork's are not, since root could remount what is read-only."""
    user = container.option("user") or ("" if container.is_service else "0")
    return _is_root(user) and not container.confined


def binds(container: Container) -> list[Mount]:
    """Its volumes, devices and tmpfs folders as paths of the host, each after those above it."""
    found = []
    for option in container.options:
        first, *rest = (option.value or "").split(":")
        if option.name == "device":
            found.append(Mount(first, rest[0] if rest and rest[0].startswith("/") else first))
        elif option.name == "tmpfs":
            found.append(Mount(f"{container.role}{first.replace('/', '+')}", first))
        elif option.name == "ipc" and first == "host":
            found.append(Mount("/dev/shm", "/dev/shm"))
    # The root is an anonymous volume already: writable, with the image's files, and discarded.
    found += [mount for mount in container.mounts if mount.source]
    for index, mount in enumerate(found):
        if not mount.is_bind:
            folder = Path(container.folder, "volumes", mount.source)
            folder.mkdir(parents=True, exist_ok=True)
            found[index] = replace(mount, source=str(folder))
    return sorted({mount.target: mount for mount in found}.values(), key=lambda m: m.target)


def resolver_file(container: Container) -> str:
    """The file of the host that is the container's /etc/resolv.conf."""
    if not (servers := container.option("dns")):
        return "/etc/resolv.conf"
    file = own_folder(container) / "resolv.conf"
    file.write_text("".join(f"nameserver {server}\n" for server in servers.split(",")))
    return str(file)


def _is_root(user: str) -> bool:
    return user.partition(":")[0] in ("0", "root")


def _marked_processes() -> Iterator[tuple[int, str]]:
    """Each of the user's processes that is in a container, with the name of that container."""
    for pid in own_processes():
        for entry in map(os.fsdecode, process_table.environment(pid)):
            if name := re.search(rf"{_MARK}([\w-]+)", entry):
                yield pid, name[1]
