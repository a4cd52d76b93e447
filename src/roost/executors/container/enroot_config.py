"""Writes the configuration from which Enroot starts one container: mounts, variables and command.

A trusted container also gets the site's own mounts, variables and hooks, such as those for NVIDIA's
driver and InfiniBand. A fork's gets none, since hooks act on its files with the user's rights.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from roost.executors.container import daemonless
from roost.executors.container.base import AMD_DRIVER, Container, Mount
from roost.store.files import write_whole

# `rc` is the container's first command. It may hold secrets, so it comes in parts through the
# environment. `environ` has Docker's defaults for what the image does not set.
_COMMON = """
eval "rc() { $(for part in ${!ROOST_RC_@}; do printf '%s\\n' "${!part}"; done)
}"
environ() {
  for default in HOME=/root NVIDIA_DRIVER_CAPABILITIES=compute,utility \\
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  do grep -q "^${default%%=*}=" "$ENROOT_ENVIRON" || echo "$default"; done
}
"""
_IN_PLACE_OF_HOOKS = """
unset all_proxy no_proxy http_proxy https_proxy
hooks() {
  ln -s /proc/self/fd pts/ptmx "$ENROOT_ROOTFS/dev"
  ln -s fd/0 "$ENROOT_ROOTFS/dev/stdin"
  ln -s fd/1 "$ENROOT_ROOTFS/dev/stdout"
  ln -s fd/2 "$ENROOT_ROOTFS/dev/stderr"
  [ "$NVIDIA_VISIBLE_DEVICES" != void ] || return 0
  PATH=$PATH:/usr/sbin:/sbin
  nvidia-container-cli --user configure --no-cgroups --compute --utility \\
    --ldconfig="@$(command -v ldconfig.real || command -v ldconfig)" \\
    --device="$NVIDIA_VISIBLE_DEVICES" "$ENROOT_ROOTFS"
}
"""
# A site covers these with empty folders in memory. That would hide what the image has there, and
# a service's socket from its health check.
_UNCOVERED = ("/var/lock", "/var/run")
# Lines of an fstab that are mounted before the hooks run.
_AFTER_THE_SITES = [f"none {path} none x-detach,nofail,silent" for path in _UNCOVERED]
_IN_PLACE_OF_THE_SITES = [
    "/proc /proc none x-create=dir,rbind,nosuid,nodev,noexec",
    "/sys /sys none x-create=dir,rbind,ro,nosuid,nodev,noexec",
    "tmpfs /sys/fs/cgroup tmpfs ro,nofail,silent",
    "tmpfs /dev tmpfs x-create=dir,nosuid,mode=755",
    "devpts /dev/pts devpts x-create=dir,nosuid,noexec,newinstance,ptmxmode=0666",
    *(
        f"/dev/{name} /dev/{name} none x-create=file,bind,nosuid"
        for name in ("full", "null", "random", "tty", "urandom", "zero")
    ),
    *(
        f"/etc/{name} /etc/{name} none x-create=file,bind,ro,nofail,silent"
        for name in ("hosts", "resolv.conf")
    ),
]


def write(container: Container, variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Fill `folder`, and return the variables that `enroot start` needs in order to use it."""
    (folder / "mounts.d").mkdir(parents=True, exist_ok=True)
    early = _IN_PLACE_OF_THE_SITES if container.confined else _AFTER_THE_SITES
    write_whole(folder / "mounts.d/roost.fstab", "".join(f"{m} 0 -1\n" for m in early).encode())
    mounts = " ".join(map(quote, _mounts(container)))
    hooks = _IN_PLACE_OF_HOOKS if container.confined else ""
    script = f"{_COMMON}{hooks}mounts() {{ printf '%s\\n' {mounts}; }}\n"
    write_whole(folder / "container.sh", script.encode(errors="surrogateescape"))
    env = {f"ROOST_RC_{n:05}": line for n, line in enumerate(_rc(container, variables))}
    env["ENROOT_CONFIG_PATH"] = str(folder)
    if container.confined:
        env["ENROOT_SYSCONF_PATH"] = str(folder / "none")
    return env


def _rc(container: Container, variables: Mapping[str, str]) -> list[str]:
    """Lines of `sh` that become the command in its arguments, or else the image's own."""
    lines = ['[ "$TERM" != dumb ] || unset TERM']  # It was given only for Enroot's sake.
    lines += [f"export {name}={quote(value)}" for name, value in variables.items()]
    # Enroot makes a mount point that the image lacks with no permissions at all.
    lines += [f"[ -x {path} ] || chmod 755 {path} 2>/dev/null" for path in _UNCOVERED]
    cwd = quote(container.cwd or "/")
    lines.append(f"mkdir -p -- {cwd} 2>/dev/null; cd -- {cwd} || exit 125")
    if not container.entrypoint:
        # The image's /etc/rc changes to its working directory, and becomes its entrypoint.
        lines += ["cd() { :; }"] if container.cwd else []
        lines.append("[ ! -e /etc/rc ] || . /etc/rc")
    return [*lines, 'exec "$@"']


def _mounts(container: Container) -> list[str]:
    """Lines of an fstab."""
    (tmp := daemonless.own_folder(container) / "tmp").mkdir(exist_ok=True)
    tmp.chmod(0o1777)
    lines = ["tmpfs /dev/shm tmpfs x-create=dir,nosuid,nodev,mode=1777"]
    if os.path.exists(AMD_DRIVER):  # ROCm takes each GPU that it finds there.
        lines.append("tmpfs /dev/dri tmpfs x-create=dir,nosuid,mode=755")
    binds = [Mount(str(tmp), "/tmp"), *(Mount(path, path) for path in container.amd_devices)]
    if container.option("dns"):
        binds.append(Mount(daemonless.resolver_file(container), "/etc/resolv.conf", True))
    for mount in (*binds, *daemonless.binds(container)):
        # Mounts below a folder would stay writable, so a fork is given no folder that has any.
        kind = "bind" if container.confined and mount.read_only else "rbind"
        options = f"x-create=auto,{kind}{',ro' if mount.read_only else ''}"
        lines.append(f"{_escaped(mount.source)} {_escaped(mount.target)} none {options}")
    return lines


def _escaped(path: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", path)
