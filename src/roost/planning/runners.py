"""Matches a job to a runner, and works out the resources that it asks for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from roost.errors import RoostError

BackendName: TypeAlias = Literal["local", "slurm"]
Count: TypeAlias = Annotated[int, Meta(ge=1)]
Size: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9]+[KMGT]$")]
Script: TypeAlias = Annotated[str, Meta(pattern=r"^[^\0]*$")]  # No argument can hold a NUL.

_RESOURCE_LABEL = re.compile(r"(gpus|gpu-type|nodes|cpus|mem)=(.*)", re.IGNORECASE)
_GPUS_OPTION = re.compile(r"""(?:^|\s)--gpus[=\s]+(\S+)""")
_OTHER_SYSTEM = re.compile(r"(?:^|[^a-z])(windows|macos)(?![a-z])")
_SYSTEM_NAMES = {"macos": "macOS", "windows": "Windows"}
_SERVED_BY_DEFAULT = re.compile(r"self-hosted|linux|ubuntu|^gpu$|^group:")


class Placement(Struct, frozen=True, rename="kebab", omit_defaults=True):
    """Where a job runs, and what it gets there. GPUs, CPUs and memory are per node.

    Runs store it, so it checks no ranges and passes over keys that it does not know.
    """

    name: str  # the runner's
    backend: BackendName = "local"
    gpus: int = 0
    gpu_type: str = ""
    cpus: int | None = None
    memory: str | None = None
    nodes: int = 1
    # Slurm.
    partition: str = ""
    account: str = ""
    qos: str = ""
    constraint: str = ""
    max_minutes: int | None = None
    sbatch: tuple[str, ...] = ()
    # The job's environment.
    setup: str = ""
    env: dict[str, str] = {}
    image: str = ""
    health: str = ""  # a script that fails on a bad node
    health_seconds: int = 60
    # The runner that does the job's first steps, and a pattern for the last of those.
    prepare_on: str = ""
    prepare_until: str = ""


class Runner(Placement, frozen=True, forbid_unknown_fields=True):
    """A `[[runner]]` of roost.toml: a placement, and the jobs that may have it."""

    gpus: Annotated[int, Meta(ge=0)] = 0
    cpus: Count | None = None
    memory: Size | None = None
    nodes: Count = 1
    max_minutes: Count | None = None
    setup: Script = ""
    health: Script = ""
    health_seconds: Count = 60
    # Which jobs it serves. Each list holds shell patterns.
    labels: tuple[str, ...] = ("*",)
    workflows: tuple[str, ...] = ("*",)
    jobs: tuple[str, ...] = ("*",)
    container_gpus: bool | None = None
    # The most that a job's labels may ask for.
    max_gpus: Annotated[int, Meta(ge=0)] | None = None
    max_cpus: Count | None = None
    max_memory: Size | None = None
    max_nodes: Count | None = None

    def __post_init__(self) -> None:
        if bool(self.prepare_on) != bool(self.prepare_until):
            raise ValueError("set both prepare-on and prepare-until, or neither")
        if self.prepare_on and self.prepare_on == self.name:
            raise ValueError("prepare-on must name another runner")

    def placement(self) -> Placement:
        return Placement(*(getattr(self, name) for name in Placement.__struct_fields__))


class RunnerRequest(Struct, frozen=True):
    """All that a runner is chosen by."""

    labels: tuple[str, ...]  # a runner group appears as "group:NAME"
    workflow: str
    job: str
    container_options: str = ""

    @property
    def container_gpus(self) -> int | None:
        """How many GPUs Docker's `--gpus` asks for: 0 for `all`, None without the option."""
        if not (option := _GPUS_OPTION.search(self.container_options)):
            return None
        value = option[1].replace('"', "").replace("'", "")
        if devices := re.search(r"device=([^=]*?)(?:,\w+=|$)", value):
            return len(devices[1].split(","))
        count = re.search(r"(?:^|count=)(\d{1,6})", value)
        return int(count[1]) if count else 0


class OtherSystemError(RoostError):
    """The job is for Windows or macOS, and this machine is neither."""


class NoRunnerError(RoostError):
    """Nothing can serve the job."""


def size_in_bytes(size: str) -> int:
    return int(size[:-1]) << 10 * (1 + "KMGT".index(size[-1]))


class Placer(Struct, frozen=True):
    """The configured runners, and what the command line changes about them."""

    runners: tuple[Runner, ...]
    system: str
    backend: BackendName | None = None
    no_gpu: bool = False

    def place(self, request: RunnerRequest) -> tuple[Placement, str]:
        """The job's runner, and a note if it gets less than it asked for."""
        runner, note = choose_runner(request, self.runners, self.system), ""
        if self.backend == "local" and runner.backend != "local":
            if all(other.backend != "local" for other in self.runners):
                raise NoRunnerError("roost.toml has no local runner, so nothing may run here")
            runner = replace(runner, nodes=1, cpus=None, memory=None, gpu_type="")
            runner = replace(runner, setup="", health="", prepare_on="", prepare_until="")
        runner = replace(runner, backend=self.backend or runner.backend)
        if self.no_gpu and runner.gpus:
            note = f"--no-gpu: it asks for {count_of(runner.gpus, 'GPU')}, and gets none"
            runner = _without_gpus(runner)
        if runner.backend == "local" and runner.nodes > 1:
            raise NoRunnerError(f"it asks for {runner.nodes} nodes, which takes a Slurm runner")
        return runner.placement(), note


def describe_runner(runner: Placement) -> str:
    gpu = f"{runner.gpu_type} GPU".lstrip()
    parts = [
        "this machine" if runner.backend == "local" else f"Slurm {runner.partition}".rstrip(),
        runner.nodes > 1 and f"{runner.nodes} nodes",
        runner.gpus and count_of(runner.gpus, gpu),
        runner.cpus and count_of(runner.cpus, "CPU"),
        runner.memory,
    ]
    where = ", ".join(part for part in parts if isinstance(part, str))
    return where if runner.name == "local" else f"{runner.name} ({where})"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def choose_runner(request: RunnerRequest, runners: Sequence[Runner], system: str) -> Runner:
    """The first runner that serves the job, with the job's own resource labels applied."""
    labels = [label.lower() for label in request.labels if not _RESOURCE_LABEL.fullmatch(label)]
    named = {match[1] for label in labels if (match := _OTHER_SYSTEM.search(label))}
    if named and system not in named:
        raise OtherSystemError(f"not run here: it needs {_SYSTEM_NAMES[min(named)]}")
    listing = ", ".join(request.labels)
    if not runners:
        if labels and not named and not any(map(_SERVED_BY_DEFAULT.search, labels)):
            raise NoRunnerError(f"no runner has the labels {listing}; add one to roost.toml")
        wants_gpu = "gpu" in labels or request.container_gpus is not None
        return _with_resources(Runner("local", gpus=int(wants_gpu)), request)
    refusals = []
    for runner in runners:
        if _serves(runner, labels, request):
            try:
                return _within_limits(_with_resources(runner, request))
            except NoRunnerError as refusal:
                refusals.append(str(refusal))
    offered = "; ".join(f"{runner.name} has {', '.join(runner.labels)}" for runner in runners)
    unmatched = f"no runner in roost.toml serves this job with the labels {listing} ({offered})"
    raise NoRunnerError("; ".join(dict.fromkeys(refusals)) or unmatched)


def _serves(runner: Runner, labels: list[str], request: RunnerRequest) -> bool:
    def matches(name: str, patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

    file_name = request.workflow.partition("@")[0].rpartition("/")[2]
    return (
        all(matches(label, runner.labels) for label in labels)
        and matches(file_name, runner.workflows)
        and matches(request.job, runner.jobs)
        and runner.container_gpus in (None, request.container_gpus is not None)
    )


def _with_resources(runner: Runner, request: RunnerRequest) -> Runner:
    if request.container_gpus and runner.gpus:
        runner = replace(runner, gpus=request.container_gpus)
    for match in filter(None, map(_RESOURCE_LABEL.fullmatch, request.labels)):
        name, value = match[1].lower(), match[2]
        if name == "gpu-type" and re.fullmatch(r"[\w.-]+", value):
            runner = replace(runner, gpu_type=value)
        elif name == "mem" and (size := re.fullmatch(r"([0-9]{1,9}[KMGT])I?B?", value.upper())):
            runner = replace(runner, memory=size[1])
        elif name not in ("mem", "gpu-type") and re.fullmatch(r"[0-9]{1,6}", value):
            if name != "gpus" and not int(value):
                raise NoRunnerError(f"the label {match[0]} must ask for at least 1")
            if not int(value):
                runner = _without_gpus(runner)
            runner = replace(runner, **{name: int(value)})
        else:
            examples = "gpus=2, gpu-type=a100, nodes=4, cpus=8 or mem=32G"
            raise NoRunnerError(f"the label {match[0]} is not valid; write it like {examples}")
    return runner


def _without_gpus(runner: Runner) -> Runner:
    """A GPU runner's health script would find no GPU, and call a sound node bad."""
    return replace(runner, gpus=0, health="") if runner.gpus else runner


def _within_limits(runner: Runner) -> Runner:
    counts = {
        "GPUs": (runner.gpus, runner.max_gpus),
        "CPUs": (runner.cpus, runner.max_cpus),
        "nodes": (runner.nodes, runner.max_nodes),
    }
    for noun, (wanted, most) in counts.items():
        if wanted and most is not None and wanted > most:
            raise NoRunnerError(f"it asks for {wanted} {noun}; {runner.name} allows {most}")
    memory, limit = runner.memory, runner.max_memory
    if memory and limit and size_in_bytes(memory) > size_in_bytes(limit):
        raise NoRunnerError(f"it asks for {memory} of memory; {runner.name} allows {limit}")
    return runner
