"""Keeps a job's files the user's, whoever the container runs as."""

import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.executors.container.base import Runtime

# A default ACL of rwx for owner, group and others. It takes the place of the umask on both sides.
_OPEN_TO_ALL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHI", tag, 0o7, 0xFFFFFFFF) for tag in (0x01, 0x04, 0x20)
)


def open_up(folders: Sequence[Path]) -> None:
    """Lets another user write in them. The job's own folder, above them, keeps others out."""
    for top in folders:
        for _, _, names, fd in os.fwalk(top):
            with suppress(OSError):
                os.chmod(fd, 0o777)
                os.setxattr(fd, "system.posix_acl_default", _OPEN_TO_ALL)
            for name in names:
                with suppress(OSError):
                    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                    with open(os.open(name, flags, dir_fd=fd)) as file:
                        os.chmod(file.fileno(), os.stat(file.fileno()).st_mode | 0o666)


def reclaim(runtime: Runtime, image: str, folders: Sequence[Path]) -> str | None:
    """Gives the user back the files that others own. The result is why that failed."""
    fault = None
    for _ in range(2):  # Twice, since the user could not remove what is left.
        if os.getuid() == 0 or not (foreign := list(filter(_has_foreign_files, folders))):
            return None
        try:
            runtime.reclaim(image, foreign)
            return None
        except RoostError as error:
            fault = f"Some files in {foreign[0]} still belong to the container's user: {error}"
    return fault


def _has_foreign_files(top: Path) -> bool:
    me, pending = os.getuid(), [str(top)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.stat(follow_symlinks=False).st_uid != me:
                    return True
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return top.exists() and top.stat().st_uid != me
