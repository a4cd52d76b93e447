"""What a container is made of, and what Roost asks of a runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from roost.executors.container.client import Launch, Progress
from roost.executors.container.image_lock import ImageLock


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
        return ",".join([*quoted, *["ro"] * self.read_only])


class Port(Struct, frozen=True):
    inside: int
    outside: int | None = None  # None for any free one
    address: str = ""
    protocol: str = "tcp"


class Option(Struct, frozen=True):
    """One of Docker's, under its long name."""

    name: str
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"


class Credentials(Struct, frozen=True):
    """Empty ones mean an anonymous pull, without the user's own logins."""

    username: str = ""
    password: str = ""


class Network(Struct, frozen=True):
    kind: Literal["own", "host", "bridge", "joined"] = "own"
    name: str = ""  # of the bridge, or of the container whose network is joined


class Container(Struct, frozen=True, kw_only=True):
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
    gpus: tuple[str, ...] = ()
    is_service: bool = False
    confined: bool = False  # It runs a fork's code.
    stdin: Literal["none", "pipe", "terminal"] = "none"
    outlives_stop: bool = False
    names_volumes: bool = False  # Its anonymous volumes are left to `remove_extras`.

    @property
    def name(self) -> str:
        return f"{self.group}-{self.role}"

    def option(self, name: str) -> str | None:
        return next((o.value or "" for o in reversed(self.options) if o.name == name), None)


class Health(Struct, frozen=True):
    """The defaults are Docker's."""

    command: tuple[str, ...] = ()
    interval: float = 30
    timeout: float = 30
    start_period: float = 0
    retries: int = 3


class Runtime(Protocol):
    name: str
    version: str
    own_uid: int | None  # who, inside, is the user outside; None if everybody is
    builds: bool
    private_networks: bool
    bridges: bool  # Otherwise a job's containers share one network stack.
    shares_images: bool  # with other nodes, through Roost's cache
    driver_libraries: str  # where the GPU driver is, if only LD_LIBRARY_PATH leads there

    def gpu_variables(self, gpus: Sequence[str]) -> dict[str, str]:
        """Those that differ from the host's, in a container with these GPUs."""

    def unhonoured(self, container: Container) -> list[str]:
        """What `launch` leaves out, each by name."""

    def find(self, reference: str, place: Path) -> str | None:
        """The image, if it is at hand. `place` is its own folder in Roost's cache."""

    def pull(
        self, reference: str, place: Path, credentials: Credentials | None, turn: ImageLock
    ) -> None: ...

    def share(self, reference: str, place: Path, turn: ImageLock) -> None:
        """Leaves in `place` what another node needs in order to have the image."""

    def receive(self, place: Path, progress: Progress) -> None:
        """Takes in what was shared there, if anything was."""

    def build(
        self, dockerfile: Path, context: Path, tag: str, on_host: bool, progress: Progress
    ) -> None: ...

    def image_health(self, image: str) -> Health: ...

    def launch(self, container: Container) -> Launch:
        """A command that lasts as long as the container does, and carries its output."""

    def relaunch(self, container: Container) -> Launch:
        """After `stop`, with the files that it had."""

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        """A command that runs `argv` in a running container."""

    def published(self, container: Container) -> Mapping[int, int] | None:
        """The host's port for each of the container's. None until it is running."""

    def create_bridge(self, group: str) -> None: ...

    def set_frozen(self, container: Container, frozen: bool) -> bool:
        """False if this machine cannot."""

    def stop(self, container: Container) -> None:
        """Ends the container's processes that are not descendants of its `launch`."""

    def remove(self, container: Container) -> None: ...

    def remove_group(self, group: str) -> None:
        """Also the containers that are still being made."""

    def remove_abandoned(self) -> None:
        """What is left of this user's jobs that died with nobody to clear up after them."""

    def remove_extras(self, group: str) -> None:
        """The group's named volumes, its bridge, and any secrets kept for it."""

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        """Makes the user the owner of all that is in the folders."""
