"""Enroot: images are squashfs files in Roost's cache, and a container is an unpacked copy."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container import daemonless, enroot_config, enroot_start
from roost.executors.container.base import Container, Credentials
from roost.executors.container.client import Launch, Progress
from roost.executors.container.enroot_start import UNPACKED
from roost.executors.container.image_lock import ImageLock
from roost.executors.container.logins import memory_file
from roost.executors.container.overlays import holds_overlays
from roost.executors.container.references import is_file, is_on_loopback
from roost.executors.container.scripts import is_exportable
from roost.executors.environment import select

_SUFFIX = ".sqsh"
# Every call makes these folders. The site's may be in a home with a quota, or on other nodes only.
_FOLDERS = ("ENROOT_CACHE_PATH", "ENROOT_DATA_PATH", "ENROOT_RUNTIME_PATH")
# An image can copy any variable of the command that starts it, so that command has few.
_FOR_ENROOT = ("PATH", "LD_LIBRARY_PATH", "ENROOT_LIBRARY_PATH")
_FOR_HOOKS = ("HOME", "USER", "ENROOT_*", "MELLANOX_*", "NVIDIA_*")
# Whatever the site's defaults are.
_OFF = "ALLOW_SUPERUSER LOGIN_SHELL MOUNT_HOME UNSHARE_IPC UNSHARE_NET UNSHARE_PID UNSHARE_UTS"
_SETTINGS = {f"ENROOT_{name}": "n" for name in _OFF.split()} | {"ENROOT_ROOTFS_WRITABLE": "y"}


class Enroot(daemonless.Daemonless):
    """The `Runtime` that runs the `enroot` command."""

    name = "enroot"
    driver_libraries = ""
    separators = " \t\n\\"  # It writes the path of a container into an fstab, as it is.

    def __init__(self, program: str, env: Mapping[str, str], version: str) -> None:
        self.version = version
        self._program, self._env = program, env
        self._tools = Path(os.path.realpath(program)).parent

    @classmethod
    def open(cls, program: str, env: Mapping[str, str]) -> "Enroot":
        version = Launch([program, "version"], {**env, **dict.fromkeys(_FOLDERS, "/")}).ask(60)
        if [int(number) for number in re.findall(r"\d+", version)[:2]] < [3, 4]:
            raise RoostError(f"it is version {version}, and Roost needs 3.4 or later")
        # It calls its own tools by name.
        path = f"{env.get('PATH', os.defpath)}:{os.path.dirname(os.path.realpath(program))}"
        env = {**env, "PATH": path}
        Launch(["enroot-nsenter", "--user", "--mount", "true"], env).ask(60)
        return cls(program, env, version)

    def gpu_variables(self, container: Container) -> dict[str, str]:
        if container.gpu_vendor != "amd":
            return super().gpu_variables(container)
        # Its /dev/dri has only its own GPUs.
        numbers = [str(number) for number in range(len(container.gpus))]
        return daemonless.picking_variables(container, numbers)

    def has_toolkit(self) -> bool:
        path = f"{self._env['PATH']}:/usr/sbin:/sbin"
        return bool(shutil.which("nvidia-container-cli", path=path))

    def can_pass(self, variable: str) -> bool:
        return is_exportable(variable)

    def is_meant_for(self, file: str) -> bool:
        return not file.endswith(".sif")

    def find(self, reference: str, folder: Path) -> str | None:
        return reference if is_file(reference) else daemonless.newest_version(folder, _SUFFIX)

    def pull(
        self, reference: str, folder: Path, credentials: Credentials | None, lock: ImageLock
    ) -> None:
        draft = lock.scratch / "image"
        if "'" in str(draft):
            fault = "Enroot cannot import an image in a folder with ' in its path"
            raise RoostError(f"{fault}; set scratch under [storage] to another")
        registry, _, name = reference.partition("/")
        registry = "registry-1.docker.io" if registry == "docker.io" else registry
        argv = [*self._privileges(), self._program, "import", "--output", str(draft)]
        argv.append(f"docker://{registry}#{name.replace('@', ':')}")
        env = {**self._env, **dict.fromkeys(_FOLDERS, str(lock.scratch))}
        env["TAR_OPTIONS"] = "--no-same-owner"  # Root of a user namespace has no other ids.
        if is_on_loopback(reference):
            env["ENROOT_ALLOW_HTTP"] = "y"
        if holds_overlays(lock.scratch):  # Otherwise the layers go where the site has them go.
            env["ENROOT_TEMP_PATH"] = str(lock.scratch)
        if credentials is not None:
            env["ENROOT_CONFIG_PATH"] = str(lock.scratch / "login")
        netrc = _netrc(registry, credentials)
        with (
            memory_file(netrc, lock.scratch / "login/.credentials") as fd,
            tempfile.TemporaryDirectory(prefix="roost-", dir="/dev/shm") as in_memory,
        ):
            # It keeps a token in a file, and with some registries the token is the password.
            for uid in {0, os.getuid()}:
                (lock.scratch / f".tokens.{uid}").unlink(missing_ok=True)
                (lock.scratch / f".tokens.{uid}").symlink_to(in_memory)
            draft.unlink(missing_ok=True)
            _follow_import(Launch(argv, env, fds=[fd]), lock.progress)
        daemonless.add_version(draft, folder, _SUFFIX)

    def launch(self, container: Container) -> Launch:
        return self._launch(container, _copies(container) / "root")

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        """A second container on the first one's files. A fork's shares only volumes and /tmp."""
        second = replace(container, entrypoint=argv[0], arguments=tuple(argv[1:]))
        # Enroot reads a container's files as it starts, so a fork must not be running in them.
        name = "second" if container.confined else "root"
        return self._launch(second, _copies(container) / name)

    def published(self, container: Container) -> Mapping[int, int] | None:
        return {} if (_copies(container) / "root").is_dir() else None

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        raise RoostError("Enroot has no user but you")

    def _privileges(self) -> list[str]:
        """Importing takes the capabilities of the package enroot+caps, or else a user namespace."""
        with suppress(OSError):
            os.getxattr(self._tools / "enroot-mksquashovlfs", "security.capability")
            return []
        return ["unshare", "--map-root-user"] if os.getuid() else []

    def _launch(self, container: Container, root: Path) -> Launch:
        if container.confined and os.getuid() == 0:
            raise RoostError("Enroot cannot confine a fork's job when Roost runs as root")
        own = daemonless.own_folder(container)
        env = select(self._env, _FOR_ENROOT if container.confined else _FOR_ENROOT + _FOR_HOOKS)
        env |= _SETTINGS | dict.fromkeys(_FOLDERS, str(own / "run"))
        env["TERM"] = "dumb"  # Without one it complains at a terminal.
        env["ENROOT_DATA_PATH"] = str(root.parent)
        env["ENROOT_REMAP_ROOT"] = "y" if daemonless.wants_root(container) else "n"
        env["NVIDIA_VISIBLE_DEVICES"] = self._nvidia_devices(container)
        env[daemonless.GROUP] = container.group
        env |= enroot_config.write(container, self.variables(container), own / "config")
        start = [sys.executable, "-I", "-S", enroot_start.__file__, container.image, root.name]
        start += [container.option("hostname") or "", container.option("ipc") or ""]
        start += ["confined" if container.confined else "", self._program]
        command = [*filter(None, [container.entrypoint]), *container.arguments]
        return Launch(["enroot-nsenter", "--user", *start, *command], env)

    def _nvidia_devices(self, container: Container) -> str:
        """What NVIDIA's hook is to add. Left to itself, a CUDA image asks it for every GPU."""
        if container.gpu_vendor != "nvidia":
            return "void"
        if not self.has_toolkit():
            hint = "it is in the package libnvidia-container-tools"
            raise RoostError(f"Enroot needs nvidia-container-cli for a job with GPUs; {hint}")
        # A site may hide the other GPUs or not, so the host's numbers hold only with all of them.
        uuids = self.gpu_variables(container)
        return uuids["CUDA_VISIBLE_DEVICES"] if uuids else "all"


def _copies(container: Container) -> Path:
    """The folder of the container's unpacked images."""
    return daemonless.own_folder(container) / UNPACKED


def _follow_import(command: Launch, progress: Progress) -> None:
    """Run `enroot import`, without the statistics of mksquashfs, and say plainly why it fails."""
    lines = []

    def say(line: str) -> None:
        lines.append(line)
        if line.startswith("[") or ": " in line:
            progress.say(line)

    try:
        command.follow(replace(progress, say=say))
    except RoostError as error:
        fault = str(error).removeprefix("[ERROR] ")
        if re.search(r"Authenticating with|Using credentials|error code: 401", fault):
            fault = "the registry wants a login, or refused this one"
        elif any("ovlfs whiteout" in line for line in lines):
            fault = "Enroot cannot join its layers without the package enroot+caps"
        raise RoostError(fault) from None


def _netrc(registry: str, credentials: Credentials | None) -> bytes:
    """The login for the registry, and for whichever host issues its tokens."""
    if not (credentials and credentials.username):
        return b""
    user, password = credentials.username, credentials.password
    if re.search(r"[\s\\[]", user):
        raise RoostError("Enroot cannot log in with a space, \\ or [ in the username")
    # Enroot gives a word that starts with $ to a shell. Only curl 7.84 and later read quotes.
    if re.search(r'^["$#]|^$|\s', password):
        escaped = re.sub(r'["\\$]', r"\\\g<0>", password)
        password = '"{}"'.format(escaped.replace("\n", r"\n").replace("\r", r"\r"))
    login = f"login {user} password {password}"
    return f"machine {registry.partition(':')[0]} {login}\ndefault {login}\n".encode()
