"""Apptainer, which Singularity became. An image is a .sif file, under a writable overlay."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container import daemonless
from roost.executors.container.base import Container, Credentials, Mount
from roost.executors.container.client import Launch
from roost.executors.container.image_lock import ImageLock
from roost.executors.container.logins import login_file
from roost.executors.container.overlays import (
    covered_mounts,
    holds_overlays,
    namespace_command,
    system_overlay,
)
from roost.executors.container.references import is_file, is_on_loopback

_OVERLAY_MEGABYTES = 64 * 1024  # The file is sparse.
# The user's own settings that would add to a container.
_ADDS = re.compile(r"(APPTAINER|SINGULARITY)(ENV_.*|_(BIND|BINDPATH|MOUNT|HOME|OVERLAY|NV|ROCM))")
_LOGS_IN = re.compile(r"\w*DOCKER_(USERNAME|PASSWORD)|\w+_AUTH_?FILE")
_BREAKS_BUILDS = re.compile(r"""['"`()&;|<>]""")  # It gives the path to a shell, unquoted.
_SAME_OPTIONS = ("dns", "hostname")
_GPU_OPTIONS = {"nvidia": "--nv", "amd": "--rocm"}


class Apptainer(daemonless.Daemonless):
    """The `Runtime` that runs the `apptainer` command."""

    name = "apptainer"
    oldest: tuple[int, ...] = (1, 3)
    more_options = ("init",)
    # Without its fakeroot command, which works only where the image's C library suits the host's.
    as_root: tuple[str, ...] = ("--fakeroot", "--ignore-fakeroot-command")
    overlay_for_root: tuple[str, ...] = ("--fakeroot",)
    driver_libraries = "/.singularity.d/libs"
    separators = ':,"'

    def __init__(self, program: str, env: Mapping[str, str], version: str) -> None:
        self.version = version
        self._program, self._prefix = program, self.name.upper()  # of its variables
        self._env = {name: value for name, value in env.items() if not _ADDS.fullmatch(name)}

    @staticmethod
    def open(program: str, env: Mapping[str, str]) -> "Apptainer":
        """Open whichever `program` is. Apptainer also installs itself as `singularity`."""
        product, _, version = Launch([program, "--version"], env).ask(60).rpartition(" ")
        kind = Singularity if product.lower().startswith("singularity") else Apptainer
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < kind.oldest:
            needed = ".".join(map(str, kind.oldest))
            raise RoostError(f"it is version {version}, and Roost needs {needed} or later")
        # A conda environment keeps the tools that Apptainer calls beside it.
        path = f"{env.get('PATH', os.defpath)}:{os.path.dirname(os.path.realpath(program))}"
        return kind(program, {**env, "PATH": path}, version)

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

    def is_meant_for(self, file: str) -> bool:
        return not file.endswith(".sqsh")

    def find(self, reference: str, folder: Path) -> str | None:
        if is_file(reference) and (os.path.isdir(reference) or not self._unpacks_images):
            return reference
        return daemonless.newest_version(folder, self._image_suffix)

    def pull(
        self, reference: str, folder: Path, credentials: Credentials | None, lock: ImageLock
    ) -> None:
        draft = lock.scratch / "image"
        if found := _BREAKS_BUILDS.search(str(draft)):
            fault = f"it cannot convert an image in a folder with {found[0]} in its path"
            raise RoostError(f"{fault}; set scratch under [storage] to another")
        argv = [self._program, "build", "--disable-cache", "--force"]
        argv += ["--sandbox", "--fix-perms"] if self._unpacks_images else []
        argv += ["--no-https"] if is_on_loopback(reference) else []
        argv += [str(draft), reference if is_file(reference) else f"docker://{reference}"]
        # Neither /tmp nor a home with a quota is sure to hold an unpacked CUDA image.
        env = {f"{self._prefix}_TMPDIR": str(lock.scratch), **self._env}
        with login_file(reference, credentials, lock.scratch / "login/docker-config.json") as fds:
            if fds:  # Before 1.4 there is no --authfile.
                env = {k: v for k, v in env.items() if not _LOGS_IN.fullmatch(k)}
                env[f"{self._prefix}_CONFIGDIR"] = str(lock.scratch / "login")
            Launch(argv, env, fds=fds).follow(lock.progress)
        daemonless.add_version(draft, folder, self._image_suffix)

    def launch(self, container: Container) -> Launch:
        overlay, privileges = self._overlay(container), self._privileges(container)
        own = daemonless.own_folder(container)
        if not (privileges == self.as_root and self._unpacks_images and holds_overlays(own)):
            return self._launch(container, [overlay, *privileges])
        mount, binds = system_overlay(Path(container.image), own / "overlay-system")
        binds += covered_mounts(container, own, self._program, self._env)
        launch = self._launch(replace(container, mounts=(*binds, *container.mounts)), [overlay])
        return replace(launch, argv=[*namespace_command(self._env), *mount, *launch.argv])

    def beside(self, container: Container, argv: Sequence[str]) -> Launch:
        """A second container, which shares the first one's network, volumes and /tmp."""
        second = replace(container, entrypoint=argv[0], arguments=tuple(argv[1:]))
        return self._launch(second, ["--writable-tmpfs", *self._privileges(second)])

    def reclaim(self, image: str, folders: Sequence[Path]) -> None:
        mounts = [Mount(str(folder), f"/__roost/{n}") for n, folder in enumerate(folders)]
        argv = [self._program, "--silent", "exec", "--containall", *self.as_root]
        argv += [f"--mount={mount.fields}" for mount in mounts]
        Launch([*argv, image, "chown", "-hR", "0:0", *(m.target for m in mounts)], self._env).ask()

    def _launch(self, container: Container, arguments: Sequence[str]) -> Launch:
        own = daemonless.own_folder(container)
        (own / "scratch").mkdir(exist_ok=True)
        binds = daemonless.binds(container)
        home = next((mount for mount in binds if mount.target == container.env.get("HOME")), None)
        argv = [self._program, "--silent", "exec" if container.entrypoint else "run"]
        argv += ["--contain", "--pid", "--cleanenv", "--no-eval", f"--workdir={own}/scratch"]
        argv += arguments
        argv += [f"--no-mount=home,cwd,hostfs{',bind-paths' if container.confined else ''}"]
        argv += [f"--home={home.source}:{home.target}"] if home else []
        argv += [] if container.option("ipc") == "host" else ["--ipc"]
        argv += [f"--mount={mount.fields}" for mount in binds]
        argv += [f"--pwd={container.cwd or '/'}"]
        argv += [f"--{o.name}={o.value}" for o in container.options if o.name in _SAME_OPTIONS]
        variables = self.variables(container)
        env = {f"{self._prefix}ENV_{k}": v for k, v in variables.items() if k != "HOME"}
        argv += [_GPU_OPTIONS[container.gpu_vendor]] if container.gpus else []
        if container.gpu_vendor == "nvidia":
            env["NVIDIA_VISIBLE_DEVICES"] = "all"  # So a site's nvidia-container-cli does the same.
        argv += [container.image, *filter(None, [container.entrypoint]), *container.arguments]
        # Apptainer lets proxies through, even with --cleanenv.
        own_env = {k: v for k, v in self._env.items() if not k.lower().endswith("_proxy")}
        return Launch(argv, own_env | env)

    def _privileges(self, container: Container) -> Sequence[str]:
        if daemonless.wants_root(container) and self._has_user_namespaces:
            return self.as_root
        return ["--no-privs"]

    def _takes_a_folder_as_overlay(self, container: Container) -> bool:
        return os.getuid() == 0 or self._has_user_namespaces

    def _overlay(self, container: Container) -> str:
        own = daemonless.own_folder(container)
        if self._takes_a_folder_as_overlay(container) and holds_overlays(own):
            (own / "overlay").mkdir(exist_ok=True)
            return f"--overlay={own}/overlay"
        if not (file := own / "overlay.img").exists():
            create = ["overlay", "create", "--sparse", f"--size={_OVERLAY_MEGABYTES}"]
            create += self.overlay_for_root if self._privileges(container) == self.as_root else []
            Launch([self._program, *create, str(file)], self._env).ask()
        return f"--overlay={file}"


class Singularity(Apptainer):
    """SingularityCE or SingularityPRO, whose command line is nearly Apptainer's."""

    name = "singularity"
    oldest = (3, 11, 4)
    as_root = ("--fakeroot",)
    overlay_for_root = ()

    def _privileges(self, container: Container) -> Sequence[str]:
        """Its --fakeroot takes subordinate ids, which few clusters give their users."""
        return super()._privileges(container) if self._has_more_ids else ["--no-privs"]

    def _takes_a_folder_as_overlay(self, container: Container) -> bool:
        """It is usually installed setuid, and then takes one only from root."""
        return (
            os.getuid() == 0 or self._unpacks_images or self._privileges(container) == self.as_root
        )

    @cached_property
    def _has_more_ids(self) -> bool:
        return "--map-auto" in namespace_command(self._env)
