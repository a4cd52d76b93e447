"""What a job's steps have changed in its container's own files, for the other nodes' containers.

No runtime can show one container's files to another node, and only some can list what changed. So
this runs inside: a file has changed if its inode has since the first step. The files travel as a
tar, and what was deleted follows from the listings of the folders that have changed.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
import sys
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress

_SECOND = 10**9
_OWN_OVERLAY = "roost-image"  # the name of the mount that `executors/container/overlays.py` makes


def main(argv: list[str]) -> int:
    """`pack SINCE OWN...` writes the changes to stdout, and `unpack` stands in for tar."""
    if argv[0] == "pack":
        _pack(int(argv[1]), _foreign_mounts(argv[2:]))
    else:
        _unpack()
    return 0


def remove_deleted(listings: dict[str, list[str]], own: Collection[str]) -> None:
    """Remove from each folder what its listing lacks, but never a file of the host."""
    foreign = _foreign_mounts(own)
    for folder, names in listings.items():
        with suppress(OSError):
            for name in set(os.listdir(folder)).difference(names):
                path = os.path.join(os.path.realpath(folder), name)
                if any(os.path.commonpath([path, mount]) in (path, mount) for mount in foreign):
                    continue
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)


def first_missing(listings: dict[str, list[str]]) -> str:
    """A listed file that is not here. Renaming a folder changes none of the files in it."""
    paths = (os.path.join(folder, name) for folder, names in listings.items() for name in names)
    return next((path for path in paths if not os.path.lexists(path)), "")


def _foreign_mounts(own: Collection[str]) -> set[str]:
    """The mount points whose files are not this container's alone, less those in `own`."""
    sources = {}
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        for line in table:
            fields = line.split(" ")
            point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[4])
            sources[point] = fields[fields.index("-") + 2]
    return {point for point, name in sources.items() if name != _OWN_OVERLAY} - {"/", *own}


def _pack(since: int, foreign: Collection[str]) -> None:
    """Write a line of JSON for the supervisor, a line for each link, an empty one, and the tar."""
    found, listings = {}, {}
    for path, status, names in _walk(foreign):
        if _is_after(status.st_ctime_ns, since):
            found[path] = status
            if names is not None and path != "/tmp":  # The agents keep their own files there.
                listings[path] = names
    sizes = [status.st_size for status in found.values() if not stat.S_ISDIR(status.st_mode)]
    summary = json.dumps({"files": len(sizes), "size": sum(sizes), "listings": listings})
    links = [path for path in found if stat.S_ISLNK(found[path].st_mode) and "\n" not in path]
    output = sys.stdout.buffer
    output.write(os.fsencode("".join(f"{line}\n" for line in (summary, *links, ""))))
    with tarfile.open(fileobj=output, mode="w|", format=tarfile.GNU_FORMAT) as archive:
        for path, status in found.items():
            # tar would fail to set the times of a folder that is another user's, such as /tmp.
            is_open = not stat.S_ISDIR(status.st_mode) or os.geteuid() in (0, status.st_uid)
            if is_open and path != "/":
                with suppress(FileNotFoundError, PermissionError):
                    archive.add(path, recursive=False)


def _walk(foreign: Collection[str]) -> Iterator[tuple[str, os.stat_result, list[str] | None]]:
    """Each file, link and folder, with the names in it. A folder comes before what it holds."""
    pending = ["/"]
    while pending:
        path, names = pending.pop(), None
        with suppress(OSError):
            if stat.S_ISDIR((status := os.lstat(path)).st_mode):
                entries = [e for e in os.scandir(path) if e.path not in foreign and _is_plain(e)]
                pending += [entry.path for entry in entries]
                names = [entry.name for entry in entries]
            yield path, status, names


def _is_plain(entry: os.DirEntry[str]) -> bool:
    """Whether it is no socket, pipe or device."""
    return entry.is_symlink() or entry.is_dir() or entry.is_file()


def _is_after(time: int, since: int) -> bool:
    """Some file systems, such as Lustre, keep only whole seconds."""
    return time >= (since if time % _SECOND else since - since % _SECOND)


def _unpack() -> None:
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
        archive.extraction_filter = lambda member, _: member  # They are the job's own files.
        for member in archive:
            member.uid, member.gid, member.uname, member.gname = os.geteuid(), os.getegid(), "", ""
            if os.path.islink(path := f"/{member.name}") or os.path.isfile(path):
                os.unlink(path)  # Writing over a library would crash the programs that use it.
            archive.extract(member, "/")
