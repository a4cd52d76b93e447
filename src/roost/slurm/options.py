"""Reads sbatch's options from a runner's extra arguments, and from the user's SBATCH_ variables."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from roost.planning.runners import Placement

# Each of these groups says one thing in several ways.
MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
CPUS = ("cpus-per-task", "cpus-per-gpu")
GPUS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "tres-per-task")
# These settle the number of CPUs too.
TASKS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "mincpus", "tres-per-task")

_SHORT = {
    "A": "account",
    "q": "qos",
    "p": "partition",
    "C": "constraint",
    "t": "time",
    "c": "cpus-per-task",
    "n": "ntasks",
    "N": "nodes",
    "G": "gpus",
    "x": "exclude",
    "w": "nodelist",
    "M": "clusters",
    "a": "array",
    "W": "wait",
}
_WITHOUT_VALUE = ("exclusive", "wait", "test-only")
_KNOWN = {*_SHORT.values(), *MEMORY, *CPUS, *TASKS, *_WITHOUT_VALUE}
_KNOWN |= {*GPUS, "reservation", "wckey", "network", "wrap"}
_KNOWN |= {"gres-flags", "hint", "threads-per-core"}
# Where a job goes and who pays, which sites tell their users to export.
_PLACE_VARIABLES = {
    f"SBATCH_{name.upper()}": name
    for name in ("account", "qos", "partition", "reservation", "constraint", "wckey", "network")
}
_SIZE_VARIABLES = {
    "SBATCH_TIMELIMIT": "time",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "mem-per-gpu",
    "SBATCH_CPUS_PER_GPU": "cpus-per-gpu",
    "SBATCH_EXCLUSIVE": "exclusive",
    "SBATCH_GRES_FLAGS": "gres-flags",
    "SBATCH_HINT": "hint",
    "SBATCH_THREADS_PER_CORE": "threads-per-core",
}
_ROOSTS_OWN = {
    ("job-name", "J"): "Roost finds its jobs by their names; give --name",
    ("output", "o"): "Roost keeps the output, and roost logs shows it",
    ("open-mode", ""): "Roost keeps the output, and roost logs shows it",
    ("chdir", "D"): "the training runs in the folder that you submit it from",
    ("export", ""): "the training gets the variables that you submit it with",
    ("requeue", ""): "Roost requeues by itself; give --requeue N",
    ("no-requeue", ""): "Roost requeues only with --requeue N",
    ("array", "a"): "give --sweep NAME=A,B",
    ("test-only", ""): "give --dry-run",
    ("wait", "W"): "roost train waits, unless you give --detach",
    ("wrap", ""): "the job runs Roost's own script",
    **dict.fromkeys(
        [("help", "h"), ("usage", ""), ("version", "V"), ("quiet", "Q")],
        "sbatch would print no job id",
    ),
}


def roosts_own(argument: str) -> str:
    """Why a user cannot have this argument passed to sbatch, or "" if they can."""
    written = argument.partition("=")[0]
    for (name, letter), reason in _ROOSTS_OWN.items():
        is_long = len(written) > len("--x") and f"--{name}".startswith(written)
        if is_long or (letter and argument.startswith(f"-{letter}")):
            return reason
    return ""


def parse_arguments(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The options that bear on Roost's own, by their long names, and the other arguments."""
    options, others, words = {}, [], iter(arguments)
    for word in words:
        if word.startswith("--"):
            written, _, value = word[2:].partition("=")
            name = _long_name(written)
        else:
            name, value = _SHORT.get(word[1:2], "") if word.startswith("-") else "", word[2:]
        if not name:
            others.append(word)
        elif value or "=" in word or name in _WITHOUT_VALUE:
            options[name] = value
        else:
            options[name] = next(words, "")
    return options, others


def _long_name(written: str) -> str:
    """The known option that is meant. sbatch takes any start of a name that only one has."""
    if written in _KNOWN:
        return written
    names = [name for name in _KNOWN if name.startswith(written)]
    return names[0] if len(names) == 1 else ""


def as_arguments(options: Mapping[str, str]) -> list[str]:
    return [
        f"--{name}" if name in _WITHOUT_VALUE and not value else f"--{name}={value}"
        for name, value in options.items()
    ]


def has_any(options: Mapping[str, str], names: Iterable[str]) -> bool:
    return any(name in options for name in names)


def sbatch_defaults(environ: Mapping[str, str]) -> dict[str, str]:
    """The options that the user's variables stand for. Inside a job, the sizes were that job's."""
    variables = _PLACE_VARIABLES | ({} if environ.get("SLURM_JOB_ID") else _SIZE_VARIABLES)
    values = {variables[key]: value for key, value in environ.items() if key in variables}
    return {
        name: value
        for name, value in values.items()
        if value.isprintable() and (value or name in _WITHOUT_VALUE)
    }


def with_defaults(
    runner: Placement, defaults: Mapping[str, str], has_timeout: bool = False
) -> Placement:
    """The placement, with those of the `sbatch_defaults` about which it and the job are silent."""
    if runner.backend != "slurm" or not defaults:
        return runner
    named = set(parse_arguments(runner.sbatch)[0])
    if runner.memory or named.intersection(MEMORY):
        named.update(MEMORY)
    if runner.cpus or named.intersection(CPUS):
        named.update(CPUS)
    if has_timeout:
        named.add("time")
    unsaid = {name: value for name, value in defaults.items() if name not in named}
    minutes = _minutes(unsaid.pop("time", ""))
    fields = {name: unsaid.pop(name, "") for name in ("account", "qos", "partition", "constraint")}
    return replace(
        runner,
        **{name: getattr(runner, name) or value for name, value in fields.items()},
        max_minutes=runner.max_minutes or minutes,
        sbatch=(*as_arguments(unsaid), *runner.sbatch),
    )


def _minutes(time: str) -> int | None:
    """From any of sbatch's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. None for no limit."""
    if not (match := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d\d?){0,2})", time)):
        return None
    parts = [int(part) for part in match[2].split(":")]
    starts_with_hours = match[1] or len(parts) == 3
    hours, minutes, seconds = [*([] if starts_with_hours else [0]), *parts, 0, 0][:3]
    return (int(match[1] or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60) or None
