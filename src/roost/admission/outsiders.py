"""Who uses the GPUs that no job of Roost's has leased."""

import os
import pwd
import sys
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from roost import process_table
from roost.admission.line import first_few, memory_size
from roost.gpus import GpuProcess, read_conditions


class Outsider(Struct, frozen=True):
    """A process on a GPU. Its arguments are never read, since they may hold a secret."""

    pid: int
    user: str  # empty, as is the program, where this user cannot see the process
    program: str
    memory: int | None  # bytes

    def __str__(self) -> str:
        memory = f", {memory_size(self.memory)}" if self.memory else ""
        name = f"{self.user}'s {self.program}" if self.user else "a hidden process"
        return f"{name} (pid {self.pid}{memory})"


class OutsideUse(Struct, frozen=True):
    """The use of one GPU. Sizes are in bytes, and zero where they are not known."""

    used: int = 0
    total: int = 0
    processes: tuple[Outsider, ...] = ()  # the largest first
    is_broken: bool = False

    @property
    def fills_it(self) -> bool:
        return 0 < self.total < 2 * self.used

    @property
    def rank(self) -> tuple[bool, int]:
        """Lowest for the idlest. A few megabytes, which the driver itself takes, do not count."""
        return bool(self.processes), self.used >> 28

    def __str__(self) -> str:
        holders = first_few(list(map(str, self.processes))) or "a process that NVML does not name"
        return f"has {memory_size(self.used)} of {memory_size(self.total)} in use by {holders}"


def outside_use(gpus: Sequence[str]) -> dict[str, OutsideUse]:
    """The use of each of these unleased GPUs, as NVML has it now."""
    found = dict.fromkeys(gpus, OutsideUse())
    for gpu, condition in read_conditions(gpus).items():
        processes = sorted(condition.processes, key=lambda process: -(process.memory or 0))
        outsiders = tuple(map(_name, processes))
        found[gpu] = OutsideUse(condition.used, condition.total, outsiders, bool(condition.fault))
    return found


def _name(process: GpuProcess) -> Outsider:
    program = process_table.read(process.pid, "comm").decode(errors="replace")
    try:
        user = _user_name(os.stat(f"/proc/{process.pid}").st_uid)
    except OSError:
        user = ""
    return Outsider(process.pid, user, "".join(filter(str.isprintable, program)), process.memory)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user-{uid}"


if __name__ == "__main__":  # for the server, which has threads and so must not fork
    sys.stdout.buffer.write(msgspec.json.encode(outside_use(sys.argv[1:])))
