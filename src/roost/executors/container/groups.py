"""Names all of a job's containers after a process, so that any other can tell what is left."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from roost import process_table
from roost.processes import ProcessId


def group_of(owner: ProcessId) -> str:
    """The owner is the job's worker, or its keeper if the containers are to outlast that."""
    return f"{_prefix()}-{owner.pid}-{owner.started}"


def abandoned_groups(names: Iterable[str]) -> set[str]:
    """Of these containers or groups, the groups whose owner is known to be dead."""
    me, pattern = ProcessId.current(), re.compile(rf"{_prefix()}-(\d+)-(\d+)\b")
    return {
        match[0]
        for match in map(pattern.match, names)
        if match and not replace(me, pid=int(match[1]), started=match[2]).is_alive()
    }


def processes_handling(name: str) -> list[int]:
    """An engine's clients and monitors that are at work on this container or group."""
    pattern = rf"[^\0]*(podman|conmon|docker)[^\0/]*\0.*{name}\b"
    handles = re.compile(pattern.encode(), re.DOTALL).match
    return [pid for pid in own_processes() if handles(process_table.read(pid, "cmdline"))]


def own_processes() -> Iterator[int]:
    """The PIDs of this user's processes."""
    for pid in process_table.all_pids():
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                yield pid


def kill_unlisted(handlers: Iterable[int]) -> None:
    """Kills containers that Podman never learnt of, as their client died while starting them."""
    import psutil

    for pid in handlers:
        with suppress(psutil.Error):
            if (monitor := psutil.Process(pid)).name() == "conmon":
                for child in monitor.children():
                    if "cleanup" not in child.cmdline():
                        child.kill()


def _prefix() -> str:
    """Docker's engine serves many users, and a pid means something only where it was given."""
    where = f"{os.getuid()} {os.uname().nodename} {os.readlink('/proc/self/ns/pid')}"
    return f"roost-{zlib.crc32(where.encode()):08x}"
