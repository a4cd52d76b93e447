"""Apptainer: no daemon, no network of its own, and images that are files in Roost's cache."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from roost import process_table
from roost.errors import RoostError
from roost.executors.container.base import Container, Credentials, Health, Mount
from roost.executors.container.client import Launch, Progress, kill_family
from roost.executors.container.groups import abandoned_groups, own_processes
from roost.executors.container.image_lock import ImageLock
from roost.executors.container.logins import login_file
from roost.executors.container.overlays import (
    covered_mounts,
    holds_overlays,
    namespace_command,
    system_overlay,
)
from roost.executors.container.references import is_file, is_on_loopback
from roost.store.files import list_folder, remove_tree

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_GROUP = "ROOST_CONTAINERS"  # the variable by which a job's containers are found
_MARK = rf'{_GROUP}(?:=|":")'  # Apptainer's starter has the container's variables as JSON.
_OVERLAY_MEGABYTES = 64 * 1024  # The file is sparse.
# The user's own settings that would add to a container.
_ADDS = re.compile(r"(APPTAINER|SINGULARITY)(ENV_.*|_(BIND|BINDPATH|MOUNT|HOME|OVERLAY|NV))")
_LOGS_IN = re.compile(r"\w*DOCKER_(USERNAME|PASSWORD)|\w+_AUTH_?FILE")
_BREAKS_BUILDS = re.compile(r"""['"`()&;|<>]""")  # It gives the path to a shell, unquoted.
_SAME_OPTIONS = ("dns", "hostname")
# Without its fakeroot command, which works only where the image's C library suits the host's.
_AS_ROOT = ("--fakeroot", "--ignore-fakeroot-command")


class Apptainer:
    """The `Runtime` that runs the `apptainer` command."""

    name = "apptainer"
    own_uid: int | None = None
    builds = False
    private_networks = False
    host_network = True
    bridges = False
    shares_images = True
    driver_libraries = "/.singularity.d/libs"
    separators = ':,"'

    def __init__(self, program: str, env: Mapping[str, str], version: str) -> None:
        self.version = version
        self._program = program
        self._env = {name: value for name, value in env.items() if not _ADDS.fullmatch(name)}

    @classmethod
    def open(cls, program: str, env: Mapping[str, str]) -> "Apptainer":
        version = Launch([program, "--version"], env).ask(60).rpartition(" ")[2]
        if [int(number) for number in re.findall(r"\d+", version)[:2]] < [1, 3]:
            raise RoostError(f"it is version {version}, and Roost needs 1.3 or later")
        # A conda environment keeps the tools that Apptainer calls beside it.
        path = f"{env.get('PATH', os.defpath)}:{os.path.dirname(os.path.realpath(program))}"
        return cls(program, {**env, "PATH": path}, version)

    @cached_property
    def _has_user_namespaces(self) -> bool:
        asked = Launch(["unshare", "--map-root-user", "true"], self._env)
        return os.getuid() != 0 and asked.attempt() is not None

    @cached_property
    def _unpacks_images(self) -> bool:
        """An ordinary user mounts a .sif file through FUSE, which some sites close."""
        return not os.access("/dev/fuse", os.R_OK | os.W_OK) and self._has_user_namespaces

    @property
    def _image_suffix(self) -> str:
        return ".folder" if self._unpacks_images else ".sif"

    def gpu_variables(self, container: Container) -> dict[str, str]:
        """--nv shows a container every GPU, so the job's own are numbered as on the host."""
        return {}

    def unhonoured(self, container: Container) -> list[str]:
        options = [f"--{o.name}" for o in container.options if not _honours(o.name, o.value or "")]
        odd_names = [name for name in container.env if not _NAME.fullmatch(name)]
        return options + [f"the variable {name}" for name in odd_names]

    def find(self, reference: str, folder: Path) -> str | None:
        if is_file(reference) and (os.path.isdir(reference) or not self._unpacks_images):
            return reference
        versions = [name for name in list_folder(folder) if name.endswith(self._image_suffix)]
        return str(folder / versions[-1]) if versions else None

    def pull(
        self, reference: str, folder: Path, credentials: Credentials | None, lock: ImageLock
    ) -> None:
        draft = lock.scratch / "image"
        if found := _BREAKS_BUILDS.search(str(draft)):
            fault = f"Apptainer cannot convert an image in a folder with {found[0]} in its path"
            raise RoostError(f"{fault}; set ROOST_HOME to another")
        argv = [self._program, "build", "--disable-cache", "--force"]
        argv += ["--sandbox", "--fix-perms"] if self._unpacks_images else []
        argv += ["--no-https"] if is_on_loopback(reference) else []
        argv += [str(draft), reference if is_file(reference) else f"docker://{reference}"]
        # Neither /tmp nor a home with a quota is sure to hold an unpacked CUDA image.
        env = {"APPTAINER_TMPDIR": str(lock.scratch), **self._env}
        with login_file(reference, credentials, lock.scratch / "login/docker-config.json") as fds:
            if fds:  # Before 1.4 there is no --authfile.
                env = {k: v for k, v in env.items() if not _LOGS_IN.fullmatch(k)}
                env["APPTAINER_CONFIGDIR"] = str(lock.scratch / "login")
            Launch(argv, env, fds=fds).follow(lock.progress)
        versions = sorted(folder.glob("[0-9]*"))
        for old in versions[:-1]:  # A job may still be running in the last one.
            remove_tree(old) if old.is_dir() else old.unlink()
        number = int(versions[-1].stem) + 1 if versions else 1
        shutil.move(draft, folder / f"{number:06}{self._image_suffix}")

    def share(self, reference: str, folder: Path, lock: ImageLock) -> None:
        """The cache is where the image is already."""

    def receive(self, folder: Path, progress: Progress) -> None:
        """As for `share`."""

    def build(
        self, dockerfile: Path, context: Path, tag: str, on_host: bool, progress: Progress
    ) -> None:
        raise RoostError("Apptainer cannot build a Dockerfile")

    def image_health(self, image: str) -> Health:
        return Health()  # The conversion drops an image's own check.

    def launch(self, container: Container) -> Launch:
        overlay, privileges = self._overlay(container), self._privileges(container)
        own = Path(container.folder, container.role)
        if not (privileges == _AS_ROOT and self._unpacks_images and holds_overlays(own)):
            return self._launch(container, [overlay, *privileges])
        mount, binds = system_overlay(Path(container.image), own / "overlay-system")
        binds += covered_mounts(container, own, self._program, self._env)
        launch = self._launch(replace(container, mounts=(*binds, *container.mounts)), [overlay])
        return replace(launch, argv=[*namespace_command(self._env), *mount, *launch.argv])

    def relaunch(self, container: Container) -> Launch:
        return self.launch(container)

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        """A second container, which shares the first one's network, volumes and /tmp."""
        second = replace(container, entrypoint=argv[0], arguments=tuple(argv[1:]))
        return self._launch(second, ["--writable-tmpfs", *self._privileges(second)])

    def published(self, container: Container) -> Mapping[int, int] | None:
        return {}

    def create_bridge(self, group: str) -> None:
        raise RoostError("Apptainer has no private networks")

    def set_frozen(self, container: Container, frozen: bool) -> bool:
        return False

    def stop(self, container: Container) -> None:
        """Its processes all descend from the command that launched it."""

    def remove(self, container: Container) -> None:
        """Its files go with the job's folder, so `roost shell` finds what the job installed."""

    def remove_group(self, group: str) -> None:
        """A container outlives whoever launched it, and Apptainer keeps no list of them."""
        for pid, name in _marked_processes():
            if re.match(rf"{group}\b", name):
                kill_family(pid)

    def remove_abandoned(self) -> None:
        for pid, name in _marked_processes():
            if abandoned_groups([name]):
                kill_family(pid)

    def remove_extras(self, group: str) -> None:
        """Volumes are folders of the job's."""

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        mounts = [Mount(str(folder), f"/__roost/{n}") for n, folder in enumerate(folders)]
        argv = [self._program, "--silent", "exec", "--containall", *_AS_ROOT]
        argv += [f"--mount={mount.fields}" for mount in mounts]
        Launch([*argv, image, "chown", "-hR", "0:0", *(m.target for m in mounts)], self._env).ask()

    def _launch(self, container: Container, arguments: Sequence[str]) -> Launch:
        own = Path(container.folder, container.role)
        (own / "scratch").mkdir(parents=True, exist_ok=True)
        binds = _binds(container)
        home = next((mount for mount in binds if mount.target == container.env.get("HOME")), None)
        argv = [self._program, "--silent", "exec" if container.entrypoint else "run"]
        argv += ["--contain", "--pid", "--cleanenv", "--no-eval", f"--workdir={own}/scratch"]
        argv += arguments
        argv += [f"--no-mount=home,cwd,hostfs{',bind-paths' if container.confined else ''}"]
        argv += [f"--home={home.source}:{home.target}"] if home else []
        argv += [] if container.option("ipc") == "host" else ["--ipc"]
        argv += [f"--mount={mount.fields}" for mount in binds]
        argv += [f"--cwd={container.cwd or '/'}"]
        argv += [f"--{o.name}={o.value}" for o in container.options if o.name in _SAME_OPTIONS]
        env = {f"APPTAINERENV_{k}": v for k, v in container.env.items() if _NAME.fullmatch(k)}
        env.pop("APPTAINERENV_HOME", None)
        env[f"APPTAINERENV_{_GROUP}"] = container.group
        if container.gpus:
            argv.append("--nv")
            env["NVIDIA_VISIBLE_DEVICES"] = "all"  # So a site's nvidia-container-cli does the same.
        argv += [container.image, *filter(None, [container.entrypoint]), *container.arguments]
        # Apptainer lets proxies through, even with --cleanenv.
        own_env = {k: v for k, v in self._env.items() if not k.lower().endswith("_proxy")}
        return Launch(argv, own_env | env)

    def _privileges(self, container: Container) -> Sequence[str]:
        """Steps expect to be root. A fork's are not, since root could remount what is read-only."""
        wants_root = _is_root(container.option("user") or ("" if container.is_service else "0"))
        if wants_root and not container.confined and self._has_user_namespaces:
            return _AS_ROOT
        return ["--no-privs"]

    def _overlay(self, container: Container) -> str:
        own = Path(container.folder, container.role)
        own.mkdir(parents=True, exist_ok=True)
        if (os.getuid() == 0 or self._has_user_namespaces) and holds_overlays(own):
            (own / "overlay").mkdir(exist_ok=True)
            return f"--overlay={own}/overlay"
        if not (file := own / "overlay.img").exists():
            create = ["overlay", "create", "--sparse", f"--size={_OVERLAY_MEGABYTES}"]
            create += ["--fakeroot"] if self._privileges(container) == _AS_ROOT else []
            Launch([self._program, *create, str(file)], self._env).ask()
        return f"--overlay={file}"


def _honours(name: str, value: str) -> bool:
    if name == "user":
        return _is_root(value) or value.partition(":")[0] == str(os.getuid())
    # It has an init, and its /dev/shm is as large as the host's.
    return name in ("device", "init", "ipc", "shm-size", "tmpfs", *_SAME_OPTIONS)


def _is_root(user: str) -> bool:
    return user.partition(":")[0] in ("0", "root")


def _binds(container: Container) -> list[Mount]:
    binds = []
    for option in container.options:
        first, *rest = (option.value or "").split(":")
        if option.name == "device":
            binds.append(Mount(first, rest[0] if rest and rest[0].startswith("/") else first))
        elif option.name == "tmpfs":
            binds.append(Mount(f"{container.role}{first.replace('/', '+')}", first))
        elif option.name == "ipc" and first == "host":
            binds.append(Mount("/dev/shm", "/dev/shm"))
    # The overlay is an anonymous volume already: writable, with the image's files, and discarded.
    binds += [mount for mount in container.mounts if mount.source]
    for index, mount in enumerate(binds):
        if not mount.is_bind:
            folder = Path(container.folder, "volumes", mount.source)
            folder.mkdir(parents=True, exist_ok=True)
            binds[index] = replace(mount, source=str(folder))
    return sorted({mount.target: mount for mount in binds}.values(), key=lambda m: m.target)


def _marked_processes() -> Iterator[tuple[int, str]]:
    """Each of the user's processes that is in a container, with the name of that container."""
    for pid in own_processes():
        for entry in map(os.fsdecode, process_table.environment(pid)):
            if name := re.search(rf"{_MARK}([\w-]+)", entry):
                yield pid, name[1]
