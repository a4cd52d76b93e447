"""Slurm's own commands, with only the options and formats that 22.05 to 25 share."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from roost.config import FINDS_SLURM
from roost.errors import RoostError

# All that a submission inherits. Slurm stores a job's environment, so nothing else may be in it,
# and SLURM_* or SBATCH_* of an enclosing allocation would change the request.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LD_LIBRARY_PATH", "KRB5CCNAME")
_COMMAND_SECONDS = 40
# Slurm's own words, to the letter: a submit plugin may say "try again" of a refusal that stands.
_PASSING = re.compile(
    r"(socket|connection) timed out|unable to contact slurm|connection (refused|reset)|zero bytes"
    r"|socket error|(connect|connection|send|receive|shutdown) failure|rate limit exceeded"
    r"|temporarily (unavailable|unable to accept|disabled, retrying)|now, try again later"
    r"|standby mode|nodes are busy|ports are in use|submissions disabled|maxjobcount",
    re.IGNORECASE,
)
_FULL = re.compile(r"(?m)(^|failed: )(QOS|Assoc)?(Max|Grp)SubmitJob\w+$")
ENDED_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"),
)
_TIME = re.compile(r"(?:(\d{1,4})-)?(\d{1,6}):(\d\d):(\d\d)")


class SlurmError(RoostError):
    """Slurm refused, and would again."""


class SlurmBusyError(SlurmError):
    """The controller is down or a limit is reached. The request may have taken effect."""


class SlurmFullError(SlurmBusyError):
    """The user or the account has as many jobs in the queue as it may, which can be none."""


class QueueEntry(Struct, frozen=True):
    id: str
    state: str
    reason: str
    partitions: list[str]
    nodes: int
    name: str
    account: str = ""
    qos: str = ""
    resources: dict[str, int] = {}  # over all its nodes

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED_STATES


def clean_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in (*_INHERITED, *FINDS_SLURM) if name in os.environ}


def run(
    command: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None, seconds: int = 0
) -> subprocess.CompletedProcess[str]:
    """Run a Slurm command, by default in a clean environment and within the usual time limit."""
    seconds = seconds or _COMMAND_SECONDS
    try:
        return subprocess.run(
            command,
            input=stdin,
            env=env or clean_environment(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            # Ctrl-C must not cut a submission short, but srun needs it to give up its job.
            start_new_session=command[0] != "srun",
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} is not installed, so Slurm cannot be used here") from None
    except OSError as error:
        raise _failure(command[0], str(error.strerror)) from None
    except subprocess.TimeoutExpired:
        raise SlurmBusyError(f"{command[0]} got no answer in {seconds} s") from None


def output_of(
    command: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None, seconds: int = 0
) -> str:
    """What a Slurm command prints. Raises SlurmError if it fails."""
    done = run(command, stdin, env, seconds)
    if done.returncode < 0:
        raise SlurmBusyError(f"{command[0]} was killed by signal {-done.returncode}")
    if done.returncode:
        raise _failure(command[0], done.stderr or done.stdout)  # scontrol may complain on either.
    return done.stdout


def _failure(program: str, complaint: str) -> SlurmError:
    prefix = rf"^({re.escape(program)}: )?(error: |fatal: )?"
    lines = [text for line in complaint.splitlines() if (text := re.sub(prefix, "", line).strip())]
    message = f"{program}: {'; '.join(dict.fromkeys(lines))}"
    if _FULL.search("\n".join(lines)):
        return SlurmFullError(message)
    is_passing = _PASSING.search(message.rpartition("submission failed: ")[2])
    return SlurmBusyError(message) if is_passing else SlurmError(message)


def batch_options(name: str, output: Path) -> list[str]:
    """Roost's own options. They go last, so that a runner's extra arguments cannot undo them."""
    return [
        *("--parsable", "--no-requeue", "--export=ALL", "--open-mode=append"),
        f"--job-name={name}",
        f"--chdir={output.parent}",
        f"--output={_literal_file_name(output)}",
    ]


def _literal_file_name(path: Path) -> str:
    """Escape a name. Slurm expands %, unless there is a backslash; then it drops single ones."""
    name = str(path)
    return name.replace("\\", "\\\\") if "\\" in name else name.replace("%", "%%")


def submit(options: Sequence[str], command: Sequence[str]) -> str:
    """Submit a job, and return its id. By `exec`, signals to the batch process reach `command`."""
    printed = output_of(["sbatch", *options], f"#!/bin/sh\nexec {shlex.join(command)}\n")
    if not (job := re.search(r"(?m)^(\d+)(?:;\S+)?$", printed)):
        raise SlurmBusyError("sbatch printed no job id")
    return job[1]


def objection_to(options: Sequence[str]) -> str:
    """Why Slurm could not start such a job on the nodes that are up. Nothing is submitted."""
    try:
        output_of(["sbatch", *options, "--test-only", "--wrap=true"])
    except SlurmBusyError:
        raise
    except SlurmError as error:
        return str(error)
    return ""


def set_excluded(job_id: str, nodes: str) -> None:
    """Replace the list of nodes that a pending job must not get."""
    output_of(["scontrol", "update", f"JobId={job_id}", f"ExcNodeList={nodes}"])


def exclude_also(job_id: str, nodes: Sequence[str]) -> None:
    """Add to the nodes that a pending job must not get."""
    earlier = output_of(["squeue", "--noheader", f"--jobs={job_id}", "--format=%x"])
    set_excluded(job_id, ",".join([*earlier.split()[:1], *nodes]))


def list_queue() -> list[QueueEntry]:
    """All this user's jobs, in one request. Slurm lists ended ones for a few minutes."""
    fields = "JobID:|,State:|,Reason:|,Partition:|,NumNodes:|,Account:|,QOS:|,tres-alloc:|,Name:"
    printed = output_of(["squeue", "--me", "--all", "--noheader", "--states=all", "-O", fields])
    return [
        QueueEntry(
            id=id,
            state=state,
            reason=reason,
            partitions=partitions.split(","),
            nodes=leading_number(nodes),
            name=name,
            account=account,
            qos=qos,
            resources=parse_resources(resources),
        )
        for id, state, reason, partitions, nodes, account, qos, resources, name in rows(printed, 9)
    ]


def recorded_state(job_id: str) -> str:
    """A job's state in Slurm's accounts. Empty where the cluster keeps none."""
    command = ["sacct", "-j", job_id, "-X", "--noheader", "--parsable2", "-o", "State"]
    try:
        return next(iter(output_of(command).split()), "")
    except SlurmError:
        return ""


def cancel(job_ids: Sequence[str], signal_name: str = "") -> None:
    """Cancel jobs, or only send their batch processes a signal."""
    options = ["--batch", f"--signal={signal_name}"] if signal_name else []
    output_of(["scancel", *options, *job_ids])


def withdraw(*job_ids: str) -> None:
    """Cancel jobs, unless they have started."""
    output_of(["scancel", "--state=PENDING", *job_ids])


def rows(printed: str, columns: int) -> list[list[str]]:
    rows = (line.split("|", columns - 1) for line in printed.splitlines())
    return [row for row in rows if len(row) == columns]


def leading_number(text: str) -> int:
    return int(digits[0]) if (digits := re.match(r"\d+", text)) else 0


def parse_minutes(limit: str) -> int | None:
    seconds = parse_time(limit)
    return None if seconds is None else math.ceil(seconds / 60)


def parse_time(text: str) -> int | None:
    """Seconds, from `1-12:00:00` or `5:00`. None for UNLIMITED, or INVALID (more than a year)."""
    if not (match := _TIME.fullmatch(text) or _TIME.fullmatch(f"0:{text:0>5}")):
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_resources(text: str) -> dict[str, int]:
    """Amounts by name, from such as "cpu=4,mem=1.50G,gres/gpu=2". Memory is in MB."""
    amounts = {}
    for name, number, unit in re.findall(r"([^,=]+)=(\d+(?:\.\d+)?)([KMGTP]?)", text):
        power = " KMGTP".index(unit) - 2 * (name == "mem") if unit else 0
        amounts[name] = int(float(number) * 1024**power)
    return amounts
