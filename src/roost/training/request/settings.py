"""What the user asked `roost train` for."""

import re
import signal
from typing import Literal, TypeAlias

from msgspec import Struct

from roost.errors import RoostError
from roost.slurm.commands import parse_time

Framework: TypeAlias = Literal["horovod", "torch", "mpi"]
LauncherName: TypeAlias = Literal["mpirun", "srun"]

WARN_SIGNALS = ("USR2", "USR1", "TERM", "INT", "HUP", "QUIT", "ALRM", "XCPU")
_NUMBER = r"(\d{1,9}(?:\.\d+)?)"
_UNITS = re.compile("".join(rf"(?:{_NUMBER}{unit})?" for unit in "dhms"))
_SECONDS_IN = (86_400, 3600, 60, 1)


class Program(Struct, frozen=True):
    kind: str
    arguments: tuple[str, ...]  # to Python
    title: str  # also names its measurements, so it leaves out what differs from run to run
    file: str = ""
    framework: Framework | None = None  # if the kind has only one


class Settings(Struct, frozen=True):
    """The options of `roost train`, under the same names. Durations are in seconds."""

    program: Program
    framework: Framework | None = None
    python: str = ""
    nodes: int | None = None
    per_node: int | None = None
    gpus: int | None = None
    launcher: LauncherName | None = None
    mpirun: str = ""
    mpirun_options: tuple[str, ...] = ()
    pre: tuple[str, ...] = ()
    post: tuple[str, ...] = ()
    time: float | None = None
    warn_before: float = 60
    warn_signal: signal.Signals = signal.SIGUSR2
    requeue: int = 0
    max_restarts: int = 0
    hang_timeout: float | None = None
    checkpoint_dir: str = ""
    scale: tuple[int, ...] = ()
    fail_below: float | None = None
    series: str = ""


def parse_duration(text: str, bare_unit: int = 1) -> float:
    """Seconds, from `90s`, `1h30m` or Slurm's `1-12:00:00`. A bare number is in `bare_unit`."""
    if re.fullmatch(_NUMBER, text):
        return float(text) * bare_unit
    if text and (parts := _UNITS.fullmatch(text)):
        amounts = zip(parts.groups("0"), _SECONDS_IN, strict=True)
        return sum(float(amount) * seconds for amount, seconds in amounts)
    if text.count(":") == 2 and (total := parse_time(text)) is not None:  # "5:00" is ambiguous.
        return total
    raise RoostError(f'"{text}" is not a duration; write it like 90s, 30m, 1h30m or 1-12:00:00')


def show_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
