"""Makes an unpacked image's system folders fit for package managers, without root or FUSE.

Apptainer mounts the kernel's overlay without `userxattr`. An ordinary user then cannot rename a new
folder, as dpkg does, or replace one of the image's, as pip does. So Roost mounts one with that
option, in namespaces of its own, and runs Apptainer there with the system folders bound from it.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from roost.executors.container.base import Container, Mount
from roost.executors.container.client import Launch
from roost.executors.container.daemonless import resolver_file

_SYSTEM_FOLDERS = ("bin", "etc", "home", "lib", "lib64", "opt", "root", "sbin", "usr", "var")
_DRIVER_LISTS = {
    "nvidia": ("nvliblist.conf", "nvidia-smi"),
    "amd": ("rocmliblist.conf", "rocm-smi"),
}
# By relative paths, since the list of options has no way to quote a comma. By the name,
# `training/node/changes.py` tells these folders from those of the host.
_MOUNT = """cd "$0" &&
mount -t overlay -o userxattr,lowerdir=image,upperdir=upper,workdir=work roost-image merged &&
cd / && exec "$@"
"""


def namespace_command(env: Mapping[str, str]) -> list[str]:
    """Runs a command as root of new namespaces, with any subordinate ids that the user has."""
    command = ["unshare", "--map-root-user", "--mount"]
    has_more_ids = Launch([*command, "--map-auto", "true"], env).attempt() is not None
    return [*command, "--map-auto"] if has_more_ids else command


def system_overlay(image: Path, folder: Path) -> tuple[list[str], list[Mount]]:
    """A command that mounts it and becomes its further arguments, and what they have to bind."""
    for name in ("upper", "work", "merged"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "image").unlink(missing_ok=True)
    (folder / "image").symlink_to(image)
    names = [n for n in _SYSTEM_FOLDERS if (image / n).is_dir() and not (image / n).is_symlink()]
    binds = [Mount(str(folder / "merged" / name), f"/{name}") for name in names]
    return ["sh", "-c", _MOUNT, str(folder)], binds


def covered_mounts(
    container: Container, folder: Path, apptainer: str, env: Mapping[str, str]
) -> list[Mount]:
    """Apptainer binds these before the system folders, so they have to be bound once more."""
    sources = {"/etc/hosts": "/etc/hosts", "/etc/resolv.conf": resolver_file(container)}
    for name in _driver_files(container.gpu_vendor, apptainer, env) if container.gpus else ():
        if name.startswith("/"):
            sources[name] = name
        else:
            sources[f"/usr/bin/{name}"] = shutil.which(name, path=env.get("PATH")) or ""
    files = [Mount(path, target, True) for target, path in sources.items() if os.path.exists(path)]
    # Apptainer makes the mount points for volumes below /var/tmp in its --workdir.
    (var_tmp := folder / "scratch/var_tmp").mkdir(parents=True, exist_ok=True)
    var_tmp.chmod(0o1777)
    return [*files, Mount(str(var_tmp), "/var/tmp")]


def _driver_files(vendor: str, apptainer: str, env: Mapping[str, str]) -> list[str]:
    """The programs and paths that --nv or --rocm binds. Its libraries go elsewhere."""
    file, usual = _DRIVER_LISTS[vendor]
    settings = Launch([apptainer, "buildcfg"], env).attempt() or ""
    if found := re.search(r"^(?:APPTAINER|SINGULARITY)_CONFDIR=(.+)", settings, re.MULTILINE):
        with suppress(OSError):
            listing = Path(found[1], file).read_text()
            return [name for name in re.sub("#.*", "", listing).split() if ".so" not in name]
    return [usual]


def holds_overlays(folder: Path) -> bool:
    """The kernel takes no upper layer on NFS, Lustre and their like; a disk image goes anywhere."""
    import psutil

    real = folder.resolve()
    mounts = [p for p in psutil.disk_partitions(all=True) if real.is_relative_to(p.mountpoint)]
    kind = max(reversed(mounts), key=lambda partition: len(partition.mountpoint)).fstype
    with suppress(OSError):
        os.setxattr(folder, "user.roost", b"")
        return kind in ("ext4", "xfs", "btrfs", "tmpfs", "f2fs", "zfs")
    return False
