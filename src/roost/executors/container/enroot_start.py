"""Runs one Enroot container: `IMAGE NAME HOSTNAME IPC CONFINED ENROOT COMMAND...`.

Enroot leaves a container among the host's processes, where it could signal them and outlive its
job. So this program, which starts with the capabilities of a new user namespace, forks the first
process of a PID namespace. That one unpacks the image and becomes `enroot start`.

It is started by its path, and so imports nothing of Roost's.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

UNPACKED = "unpacked"  # the folder of a container's that holds its copies of the image
_CANNOT_START = 125  # as Docker has it
_NEW_MOUNTS, _NEW_UTS, _NEW_IPC, _NEW_PIDS = 0x20000, 0x4000000, 0x8000000, 0x20000000
_NOSUID_NODEV_NOEXEC, _PR_SET_PDEATHSIG = 0xE, 1
_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def main(
    image: str, name: str, hostname: str, ipc: str, confined: str, enroot: str, *command: str
) -> None:
    _call("unshare", _NEW_MOUNTS | _NEW_UTS | _NEW_PIDS | (0 if ipc == "host" else _NEW_IPC))
    if first := os.fork():
        for number in _PASSED_ON:
            signal.signal(number, lambda number, _: os.kill(first, number))
        code = os.waitstatus_to_exitcode(os.waitpid(first, 0)[1])
        _take_terminal()
        sys.exit(code if code >= 0 else 128 - code)
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has changed these.
        signal.signal(number, signal.SIG_DFL)
    if os.isatty(0):  # A shell must be able to name the process group that it starts in.
        os.setpgid(0, 0)
        _take_terminal()
    _call("mount", b"proc", b"/proc", b"proc", _NOSUID_NODEV_NOEXEC, None)
    if hostname:
        _call("sethostname", os.fsencode(hostname), len(os.fsencode(hostname)))
    root = Path(os.environ["ENROOT_DATA_PATH"], name)
    is_new = not root.is_dir()
    if is_new:
        _unpack(enroot, image, root)
    if confined:
        _disarm(root)
    if confined and is_new:
        _add_user(root)
    config = Path(os.environ["ENROOT_CONFIG_PATH"], "container.sh")
    os.execv(enroot, [enroot, "start", "--conf", str(config), name, *command])


def _call(function: str, *arguments: object) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


def _take_terminal() -> None:
    """Put this process's group in the foreground, if stdin is its terminal."""
    previous = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with suppress(OSError):
        os.tcsetpgrp(0, os.getpgrp())
    signal.signal(signal.SIGTTOU, previous)


def _unpack(enroot: str, image: str, root: Path) -> None:
    draft = root.with_suffix(".draft")
    create = [enroot, "create", "--force", "--name", draft.name, image]
    done = subprocess.run(create, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise OSError(" ".join(done.stderr.decode(errors="replace").strip().splitlines()[-2:]))
    draft.rename(root)


def _disarm(root: Path) -> None:
    """Remove what would have Enroot mount, read or write a path of the host for a fork."""
    for name in ("dev", "etc", "etc/environment", "etc/passwd"):
        if (root / name).is_symlink():
            (root / name).unlink()
    for name in (".enroot", ".lock", "etc/fstab"):
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).unlink(missing_ok=True)


def _add_user(root: Path) -> None:
    """Give the user a name in the container, as one of the site's hooks would."""
    (root / "etc").mkdir(exist_ok=True)
    with open(root / "etc/passwd", "a") as users:
        users.write(f"runner:x:{os.getuid()}:{os.getgid()}::/github/home:/bin/sh\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        print(f"roost: cannot start the container: {error}", file=sys.stderr)
        sys.exit(_CANNOT_START)
