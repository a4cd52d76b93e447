"""What a container is made of, and what Roost asks of a runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from roost.executors.container.client import Launch, Progress
from roost.executors.container.image_lock import ImageLock

AMD_DRIVER = "/dev/kfd"  # The device that all AMD GPUs share.


class Mount(Struct, frozen=True):
    source: str  # a path of the host, a volume's name, or nothing for an anonymous volume
    target: str
    read_only: bool = False

    @property
    def is_bind(self) -> bool:
        return self.source.startswith("/")

    @property
    def fields(self) -> str:
        """A bind as the value of `--mount`, which is a line of CSV."""
        fields = ("type=bind", f"source={self.source}", f"destination={self.target}")
        quoted = ('"{}"'.format(f.replace('"', '""')) if {*',"'} & {*f} else f for f in fields)
        return ",".join([*quoted, "ro"] if self.read_only else quoted)


class Port(Struct, frozen=True):
    inside: int
    outside: int | None = None  # None for any free one
    address: str = ""
    protocol: str = "tcp"


class Option(Struct, frozen=True):
    """One of Docker's options, under its long name."""

    name: str
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"


class Credentials(Struct, frozen=True):
    """A registry's login. An empty one means an anonymous pull, without the user's own."""

    username: str = ""
    password: str = ""


class Network(Struct, frozen=True):
    kind: Literal["own", "host", "bridge", "joined"] = "own"
    name: str = ""  # of the bridge, or of the container whose network is joined


class Gpu(Struct, frozen=True):
    """One of the job's GPUs, as a runtime outside the job's cgroup can find it."""

    id: str  # its UUID, or else its number
    number: str = ""  # among all of the node's GPUs, if that is known
    render_node: str = ""  # its device file, if it is AMD's


class Container(Struct, frozen=True, kw_only=True):
    """All that a runtime needs in order to launch one container."""

    group: str  # the same for all of one job's containers
    role: str  # what tells it from the others
    image: str  # as `Runtime.find` gave it
    folder: str  # the runtime may keep the container's files below it
    entrypoint: str = ""
    arguments: tuple[str, ...] = ()
    cwd: str = ""
    env: dict[str, str] = {}
    secret_names: tuple[str, ...] = ()  # of the variables that hold a secret
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Port, ...] = ()
    options: tuple[Option, ...] = ()
    network: Network = Network()
    alias: str = ""  # its name on a bridge
    gpus: tuple[Gpu, ...] = ()
    is_service: bool = False
    confined: bool = False  # It runs a fork's code.
    stdin: Literal["none", "pipe", "terminal"] = "none"
    outlives_stop: bool = False
    names_volumes: bool = False  # Its anonymous volumes are left to `remove_extras`.

    @property
    def name(self) -> str:
        return f"{self.group}-{self.role}"

    @property
    def gpu_vendor(self) -> Literal["nvidia", "amd", ""]:
        if not self.gpus:
            return ""
        return "amd" if self.gpus[0].render_node else "nvidia"

    @property
    def amd_devices(self) -> list[str]:
        """The device files that ROCm needs."""
        nodes = [gpu.render_node for gpu in self.gpus if gpu.render_node]
        return [AMD_DRIVER, *nodes] if nodes else []

    def option(self, name: str) -> str | None:
        return next((o.value or "" for o in reversed(self.options) if o.name == name), None)


class Health(Struct, frozen=True):
    """A service's health check. The defaults are Docker's."""

    command: tuple[str, ...] = ()
    interval: float = 30
    timeout: float = 30
    start_period: float = 0
    retries: int = 3


class Runtime(Protocol):
    """A program that runs containers. A method that cannot do its work raises RoostError."""

    name: str
    version: str
    own_uid: int | None  # who, inside, is the user outside; None if everybody is
    builds: bool
    private_networks: bool
    host_network: bool  # Otherwise its `host` is a private network too, which the engine is on.
    bridges: bool  # Otherwise a job's containers share one network stack.
    shares_images: bool  # with other nodes, through Roost's cache
    driver_libraries: str  # where the GPU driver is, if only LD_LIBRARY_PATH leads there
    separators: str  # the characters that it cannot take in the path of a job's folder

    def gpu_variables(self, container: Container) -> dict[str, str]:
        """Return the variables that pick its GPUs, where they differ from the host's in `env`."""

    def has_toolkit(self) -> bool:
        """Return whether it has what it needs in order to give a container NVIDIA's GPUs."""

    def is_meant_for(self, file: str) -> bool:
        """Return whether an image file of this name is of a kind that it runs."""

    def unhonoured(self, container: Container) -> list[str]:
        """Name each option and variable that `launch` will leave out."""

    def find(self, reference: str, folder: Path) -> str | None:
        """Return the image if it is at hand. `folder` is its own, in Roost's cache."""

    def pull(
        self, reference: str, folder: Path, credentials: Credentials | None, lock: ImageLock
    ) -> None:
        """Fetch the image, so that `find` has it. Without credentials, use the user's logins."""

    def share(self, reference: str, folder: Path, lock: ImageLock) -> None:
        """Leave in `folder` what another node needs in order to have the image."""

    def receive(self, folder: Path, progress: Progress) -> None:
        """Take in what `share` left in `folder`, if anything."""

    def build(
        self, dockerfile: Path, context: Path, tag: str, on_host: bool, progress: Progress
    ) -> None:
        """Build the image `tag`; with `on_host`, on the host's network."""

    def image_health(self, image: str) -> Health:
        """Return the image's own check, whose command is empty if it has none."""

    def launch(self, container: Container) -> Launch:
        """Return a command that lasts as long as the container does, and carries its output."""

    def relaunch(self, container: Container) -> Launch:
        """Do as `launch` for a container that was stopped, with the files that it had."""

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        """Return a command that runs `argv` in the running container."""

    def published(self, container: Container) -> Mapping[int, int] | None:
        """Return the host's port for each of the container's, or None until it is running."""

    def create_bridge(self, group: str) -> None:
        """Create a network that is named after the group."""

    def set_frozen(self, container: Container, frozen: bool) -> bool:
        """Pause or resume all of its processes. Return False if this machine cannot."""

    def stop(self, container: Container) -> None:
        """End the container's processes that are not descendants of its `launch`."""

    def remove(self, container: Container) -> None:
        """Remove the container, whether it is running, has ended or was never made."""

    def remove_group(self, group: str) -> None:
        """Remove the group's containers, including those that are still being made."""

    def remove_abandoned(self) -> None:
        """Remove what is left of this user's jobs that died with nobody to clean up after them."""

    def remove_extras(self, group: str) -> None:
        """Remove the group's named volumes, its bridge, and any secrets kept for it."""

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        """Make the user the owner of all that is in the folders. `image` has a chown."""
