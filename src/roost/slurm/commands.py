"""Slurm's own commands, with only the options and formats that 22.05 to 25 share."""

import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from roost.config import FINDS_SLURM
from roost.errors import RoostError
from roost.planning.runners import Placement

# All that a submission inherits. Slurm stores a job's environment, so nothing else may be in it,
# and SLURM_* or SBATCH_* of an enclosing allocation would change the request.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LD_LIBRARY_PATH", "KRB5CCNAME")
_COMMAND_SECONDS = 40
_PASSING = re.compile(
    r"timed out|unable to contact|connection (refused|reset)|zero bytes|socket error"
    r"|(connect|connection|send|receive|shutdown) failure|temporarily|try again|please retry"
    r"|standby mode|nodes are busy|ports are in use|submissions disabled|maxjobcount"
    r"|(max|grp)submit",
    re.IGNORECASE,
)


class SlurmError(RoostError):
    """Slurm refused, and would again."""


class SlurmBusyError(SlurmError):
    """The controller is down or a limit is reached. The request may have taken effect."""


class QueueEntry(Struct, frozen=True):
    id: str
    state: str
    reason: str
    partitions: list[str]
    nodes: int
    name: str


class Partition(Struct, frozen=True):
    name: str
    is_default: bool
    max_minutes: int | None
    gres: str
    cpus: int
    nodes: int
    job_nodes: range  # how many one job may have


def clean_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in (*_INHERITED, *FINDS_SLURM) if name in os.environ}


def _run(command: Sequence[str], stdin: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            input=stdin,
            env=clean_environment(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            start_new_session=True,  # Ctrl-C must not cut a submission short.
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} is not installed, so Slurm cannot be used here") from None
    except subprocess.TimeoutExpired:
        raise SlurmBusyError(f"{command[0]} got no answer in {_COMMAND_SECONDS} s") from None
    if done.returncode < 0:
        raise SlurmBusyError(f"{command[0]} was killed by signal {-done.returncode}")
    if done.returncode:
        lines = dict.fromkeys(
            re.split("error: |fatal: ", line)[-1] for line in done.stderr.strip().splitlines()
        )
        message = f"{command[0]}: {'; '.join(lines)}"
        raise SlurmBusyError(message) if _PASSING.search(message) else SlurmError(message)
    return done.stdout


def resource_options(runner: Placement) -> list[str]:
    gres = ":".join(filter(None, ("gpu", runner.gpu_type, str(runner.gpus)))) if runner.gpus else ""
    wishes = {
        "nodes": runner.nodes,
        "gres": gres,
        "cpus-per-task": runner.cpus,
        "mem": runner.memory,
        "partition": runner.partition,
        "account": runner.account,
        "qos": runner.qos,
        "constraint": runner.constraint,
    }
    return [f"--{option}={value}" for option, value in wishes.items() if value]


def sbatch_options(runner: Placement, name: str, minutes: int, output: Path) -> list[str]:
    # Roost's own come last, so that the runner's extra arguments cannot undo them.
    return [
        *resource_options(runner),
        f"--time={minutes}",
        *runner.sbatch,
        *("--parsable", "--no-requeue", "--export=ALL", "--open-mode=append"),
        f"--job-name={name}",
        f"--chdir={output.parent}",
        f"--output={_literal_file_name(output)}",
    ]


def _literal_file_name(path: Path) -> str:
    """Slurm expands % in a name, unless it has a backslash; then it drops single backslashes."""
    name = str(path)
    return name.replace("\\", "\\\\") if "\\" in name else name.replace("%", "%%")


def submit(options: Sequence[str], command: Sequence[str]) -> str:
    """The job's id. `exec` makes the command the batch process, which signals then reach."""
    printed = _run(["sbatch", *options], f"#!/bin/sh\nexec {shlex.join(command)}\n")
    if not (job := re.search(r"(?m)^(\d+)(?:;\S+)?$", printed)):
        raise SlurmBusyError("sbatch printed no job id")
    return job[1]


def list_queue() -> list[QueueEntry]:
    """All this user's jobs, in one request. Slurm lists ended ones for a few minutes."""
    columns = "%i|%T|%r|%P|%D|%j"
    printed = _run(["squeue", "--me", "--all", "--noheader", "--states=all", "-o", columns])
    return [
        QueueEntry(id, state, reason, partitions.split(","), _count(nodes), name)
        for id, state, reason, partitions, nodes, name in _rows(printed, 6)
    ]


def recorded_state(job_id: str) -> str:
    """Empty where the site keeps no accounts."""
    try:
        printed = _run(["sacct", "-j", job_id, "-X", "--noheader", "--parsable2", "-o", "State"])
    except SlurmError:
        return ""
    return next(iter(printed.split()), "")


def cancel(job_ids: Sequence[str], signal_name: str = "") -> None:
    """With a signal, only the batch process gets it, and the job goes on."""
    _run(["scancel", *(("--batch", f"--signal={signal_name}") if signal_name else ()), *job_ids])


def list_partitions() -> list[Partition]:
    """One entry for each kind of node in each partition."""
    printed = _run(["sinfo", "--noheader", "--exact", "-o", "%P|%l|%G|%c|%D|%s"])
    return [
        Partition(
            name=name.rstrip("*"),
            is_default="*" in name,
            max_minutes=_minutes(limit),
            gres=gres,
            cpus=_count(cpus),
            nodes=_count(nodes),
            job_nodes=_span(sizes),
        )
        for name, limit, gres, cpus, nodes, sizes in _rows(printed, 6)
    ]


def _rows(printed: str, columns: int) -> list[list[str]]:
    rows = (line.split("|", columns - 1) for line in printed.splitlines())
    return [row for row in rows if len(row) == columns]


def _span(text: str) -> range:
    """Of "4", "1-16", "1-2K" or "1-infinite"."""
    least, most = text.split("-")[0], text.split("-")[-1]
    return range(_count(least), int(most) + 1 if most.isdigit() else sys.maxsize)


def _count(text: str) -> int:
    return int(digits[0]) if (digits := re.match(r"\d+", text)) else 0


def _minutes(limit: str) -> int | None:
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)
