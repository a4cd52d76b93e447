"""What Docker and Podman have in common, which is most of their command line."""

import os
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container.base import Container, Credentials, Health, Mount, Option, Port
from roost.executors.container.client import SECRET_FILE, Launch, Progress
from roost.executors.container.groups import abandoned_groups, kill_unlisted, processes_handling
from roost.executors.container.image_lock import ImageLock
from roost.executors.container.inspection import read_health, read_ports
from roost.executors.container.logins import login_file
from roost.executors.container.references import is_file
from roost.store.files import write_whole

# Where NVIDIA's runtime or hook is the default, a CUDA image asks it for every GPU.
NO_GPUS_BY_HOOK = "--env=NVIDIA_VISIBLE_DEVICES=void"
HOST_IPC = Option("ipc", "host")
_LABEL = "roost.job"
_ARCHIVE = "image.tar"
_REMOVAL_SECONDS = 60
_CONFINING = ("--security-opt=no-new-privileges", "--cap-drop=NET_RAW", "--cap-drop=MKNOD")
# A value of several lines has to travel in the client's own environment, where these would act.
_STEERS_CLIENT = re.compile(
    r"(LD_|XDG_|DOCKER_|_?CONTAINER|PODMAN_|BUILDAH_|STORAGE_|REGISTRY_|GO[A-Z]+$|SSL_CERT)"
    r"|(PATH|HOME|TMPDIR|\w+_PROXY)$",
    re.IGNORECASE,
)


class Engine(ABC):
    """A runtime with the command line of Docker."""

    name: str
    builds = True
    private_networks = True
    host_network = True
    shares_images = False
    driver_libraries = ""
    separators = ""
    anonymous = Credentials()  # the login that keeps a pull from using the user's own
    unknown_options: tuple[str, ...] = ()
    common_arguments: tuple[str, ...] = ()
    build_arguments: tuple[str, ...] = ()
    list_arguments: tuple[str, ...] = ()
    remove_arguments: tuple[str, ...] = ()
    keeping_groups: tuple[str, ...] = ()  # the arguments that leave a container the user's groups
    keeping_owners: tuple[str, ...] = ()  # those with which `cp` leaves a tar's files their owners

    def __init__(self, program: str, env: Mapping[str, str], version: str, rootless: bool) -> None:
        self.version = version
        self.own_uid: int | None = 0 if rootless else os.getuid()
        self._program, self._env, self._rootless = program, env, rootless

    @abstractmethod
    def own_arguments(self, container: Container) -> list[str]:
        """Return the arguments for NVIDIA's GPUs, the options, and what only this engine needs."""

    @abstractmethod
    def has_toolkit(self) -> bool:
        """Return whether the NVIDIA Container Toolkit is set up for it, in the usual places."""

    @abstractmethod
    def pull_command(self, reference: str, logins: Path | None) -> Launch:
        """Return the command that pulls. `logins` is a config.json to use instead of the user's."""

    def command(self, *arguments: str | Path) -> Launch:
        return Launch([self._program, *self.common_arguments, *map(str, arguments)], self._env)

    def shares_host_ipc(self) -> bool:
        """Whether `--ipc=host` works, for which the engine insists on the host's /dev/mqueue."""
        return os.path.isdir("/dev/mqueue")

    def gpu_variables(self, container: Container) -> dict[str, str]:
        """A container has only its own GPUs, and counts them from 0, unless it has every device."""
        if not container.gpus:
            return {}
        picked = from_zero = ",".join(map(str, range(len(container.gpus))))
        mounts_dev = any(mount.source == "/dev" for mount in container.mounts)
        if mounts_dev or container.option("privileged") is not None:
            picked = ",".join(gpu.id for gpu in container.gpus)
        if container.gpu_vendor == "amd":  # HIP reads CUDA's variable too, after ROCm's.
            return {"ROCR_VISIBLE_DEVICES": picked, "CUDA_VISIBLE_DEVICES": from_zero}
        return {"CUDA_VISIBLE_DEVICES": picked}

    def is_meant_for(self, file: str) -> bool:
        return False

    def unhonoured(self, container: Container) -> list[str]:
        options = [f"--{o.name}" for o in container.options if o.name in self.unknown_options]
        return options + [f"the variable {name}" for name in _split_env(container)[2]]

    def find(self, reference: str, folder: Path) -> str | None:
        if is_file(reference):
            hint = "use --containers apptainer or enroot, or map the name to an image in a registry"
            raise RoostError(f"{self.name} cannot run the file {reference}; {hint}")
        identity, sharer = _shared(folder)
        # An archive keeps no digest, and this node's own image of that name may be an older one.
        name = identity if sharer not in ("", os.uname().nodename) else reference
        if self._identity(name):
            return name
        return identity if identity and self._identity(identity) else None

    def pull(
        self, reference: str, folder: Path, credentials: Credentials | None, lock: ImageLock
    ) -> None:
        logins = lock.scratch / "login/config.json"
        if credentials == Credentials():
            credentials = self.anonymous
        with login_file(reference, credentials, logins) as fds:
            command = self.pull_command(reference, logins if fds else None)
            replace(command, fds=fds).follow(lock.progress)
        (folder / "shared").unlink(missing_ok=True)

    def share(self, reference: str, folder: Path, lock: ImageLock) -> None:
        identity = self._identity(self.find(reference, folder) or reference)
        if identity == _shared(folder)[0]:
            return
        folder.mkdir(parents=True, exist_ok=True)
        self.command("save", "--output", lock.scratch / _ARCHIVE, reference).follow(lock.progress)
        shutil.move(lock.scratch / _ARCHIVE, folder / _ARCHIVE)
        write_whole(folder / "shared", f"{identity} {os.uname().nodename}".encode())

    def receive(self, folder: Path, progress: Progress) -> None:
        if _shared(folder)[0]:
            self.command("load", "--input", folder / _ARCHIVE).follow(progress)

    def build(
        self, dockerfile: Path, context: Path, tag: str, on_host: bool, progress: Progress
    ) -> None:
        options = ["--force-rm", *self.build_arguments, *(["--network=host"] if on_host else [])]
        self.command("build", *options, "-f", dockerfile, "-t", tag, context).follow(progress)

    def image_health(self, image: str) -> Health:
        return read_health(self.command("image", "inspect", image).ask())

    def launch(self, container: Container) -> Launch:
        container = replace(container, env=container.env | self.gpu_variables(container))
        if HOST_IPC in container.options and not self.shares_host_ipc():
            container = _with_hosts_shared_memory(container)
        in_file, in_client, _ = _split_env(container)
        arguments = [
            "run",
            f"--name={container.name}",
            f"--label={_LABEL}={container.group}",
            "--pull=never",
            "--log-driver=none",  # Its log would hold what the job prints, unmasked.
            "--no-healthcheck",  # Podman's need systemd, so Roost runs the checks itself.
            "--security-opt=label=disable",  # SELinux would deny the job its own folders.
            *([] if container.outlives_stop else ["--rm"]),
            *{"none": [], "pipe": ["-i"], "terminal": ["-i", "-t"]}[container.stdin],
            *_network_arguments(container),
            *map(_mount_argument, _with_volume_names(container)),
            *map(_port_argument, container.ports),
            *self._amd_arguments(container.amd_devices),
            *self.own_arguments(container),
            *([f"--workdir={container.cwd}"] if container.cwd else []),
            *([f"--entrypoint={container.entrypoint}"] if container.entrypoint else []),
            *(["--env-file", SECRET_FILE] if in_file else []),
            *(f"--env={name}" for name in in_client),
        ]
        if container.confined:
            arguments += _CONFINING
        argv = self.command(*arguments, container.image, *container.arguments).argv
        lines = "".join(f"{name}={value}\n" for name, value in in_file.items())
        return Launch(argv, {**self._env, **in_client}, os.fsencode(lines))

    def relaunch(self, container: Container) -> Launch:
        return self.command("start", "--attach", "--interactive", container.name)

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        return self.command("exec", container.name, *argv)

    def enter(self, container: Container) -> Launch:
        """Do as `launch`, in the container of that name that is running already."""
        terminal = ["-t"] if container.stdin == "terminal" else []
        command = [container.entrypoint, *container.arguments]
        return self.command("exec", "-i", *terminal, container.name, *command)

    def published(self, container: Container) -> Mapping[int, int] | None:
        listing = self.command("container", "inspect", container.name).attempt()
        return read_ports(listing) if listing else None

    def create_bridge(self, group: str) -> None:
        self.command("network", "create", f"--label={_LABEL}={group}", group).ask()

    def set_frozen(self, container: Container, frozen: bool) -> bool:
        return self.command("pause" if frozen else "unpause", container.name).attempt() is not None

    def stop(self, container: Container) -> None:
        self.command("stop", "-t", "0", container.name).ask()

    def remove(self, container: Container) -> None:
        self.remove_group(container.name)  # It matches containers by the start of their names.

    def remove_group(self, group: str) -> None:
        """Keeps looking, since a client that has lost its worker may yet make a container."""
        give_up = time.monotonic() + _REMOVAL_SECONDS
        while time.monotonic() < give_up:
            handlers, names = processes_handling(group), self._names(group)
            for name in names:
                self.command("rm", "--force", "--volumes", *self.remove_arguments, name).attempt()
            if not names:
                if not handlers:
                    return
                kill_unlisted(handlers)
            time.sleep(0.02)

    def remove_abandoned(self) -> None:
        for group in abandoned_groups(self._names("roost")):
            self.remove_group(group)
            self.remove_extras(group)

    def remove_extras(self, group: str) -> None:
        if volumes := self._list("volume", "ls", f"--filter=name={group}-"):
            self.command("volume", "rm", "--force", *volumes).attempt()
        if bridges := self._list("network", "ls", f"--filter=label={_LABEL}={group}"):
            self.command("network", "rm", *bridges).attempt()

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        owner = "0:0" if self._rootless else f"{os.getuid()}:{os.getgid()}"
        mounts = [Mount(str(folder), f"/__roost/{n}") for n, folder in enumerate(folders)]
        self.command(
            *("run", "--rm", "--pull=never", "--network=none", "--user=0:0", "--entrypoint=chown"),
            "--security-opt=label=disable",
            *map(_mount_argument, mounts),
            *(image, "-hR", owner, *(mount.target for mount in mounts)),
        ).ask()

    def _amd_arguments(self, devices: Sequence[str]) -> list[str]:
        """The devices, and their groups by number, since an image has other names or none."""
        arguments = [f"--device={device}" for device in devices]
        if groups := sorted({s.st_gid for s in map(os.stat, devices) if s.st_mode & 6 != 6}):
            by_number = [f"--group-add={group}" for group in groups]
            arguments += self.keeping_groups if self._rootless else by_number
        return arguments

    def _identity(self, image: str) -> str | None:
        return self.command("image", "inspect", "--format={{.Id}}", image).attempt()

    def _names(self, prefix: str) -> list[str]:
        """Of the containers that have this name, or start with it and a dash."""
        arguments = ("--all", *self.list_arguments, f"--filter=name={prefix}")
        listing = self.command("ps", *arguments, "--format={{.Names}}").attempt() or ""
        return [name for name in listing.split() if f"{name}-".startswith(f"{prefix}-")]

    def _list(self, *arguments: str) -> list[str]:
        return (self.command(*arguments, "--quiet").attempt() or "").split()


def _shared(folder: Path) -> tuple[str, str]:
    """The id of the image in the archive, and the host that saved it."""
    with suppress(FileNotFoundError):
        return (folder / "shared").read_text().partition(" ")[::2]
    return "", ""


def _split_env(container: Container) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """The variables that fit an env file, those that do not, and those that cannot be passed."""
    in_file, in_client, impossible = {}, {}, []
    for name, value in container.env.items():
        if not re.fullmatch(r"[^\s#=\0*][^\s=\0*]*", name) or "\0" in value:
            impossible.append(name)
        elif not re.search(r"[\r\n\ud800-\udfff]", value) and len(value) < 15_000:
            in_file[name] = value
        elif name.startswith(("INPUT_", "STATE_")) or not (
            container.confined or _STEERS_CLIENT.match(name)
        ):
            in_client[name] = value
        else:
            impossible.append(name)
    return in_file, in_client, impossible


def _with_hosts_shared_memory(container: Container) -> Container:
    """In place of `--ipc=host`, which is used for that."""
    options = tuple(o for o in container.options if o.name not in ("ipc", "shm-size"))
    has_own = any(mount.target == "/dev/shm" for mount in container.mounts)
    added = () if has_own else (Mount("/dev/shm", "/dev/shm"),)
    return replace(container, options=options, mounts=(*container.mounts, *added))


def _network_arguments(container: Container) -> list[str]:
    network = container.network
    if network.kind == "bridge":
        aliases = [f"--network-alias={container.alias}"] if container.alias else []
        return [f"--network={network.name}", *aliases]
    if network.kind == "joined":
        return [f"--network=container:{network.name}"]
    return ["--network=host"] if network.kind == "host" else []


def _with_volume_names(container: Container) -> Iterator[Mount]:
    """An anonymous volume can be found only through its container, which a crash may lose."""
    for number, mount in enumerate(container.mounts):
        if mount.source and not mount.is_bind:
            yield replace(mount, source=f"{container.group}-volume-{mount.source}")
        elif not mount.source and container.names_volumes:
            yield replace(mount, source=f"{container.name}-{number}")
        else:
            yield mount


def _mount_argument(mount: Mount) -> str:
    if not mount.source:
        return f"--volume={mount.target}"
    if ":" in mount.source + mount.target:
        return f"--mount={mount.fields}"
    return f"--volume={mount.source}:{mount.target}{':ro' if mount.read_only else ''}"


def _port_argument(port: Port) -> str:
    # Other people share the machine's network, so a port is on loopback unless it says otherwise.
    address = port.address or "127.0.0.1"
    return f"--publish={address}:{port.outside or ''}:{port.inside}/{port.protocol}"
