"""Reads roost.toml: the site's file, then the user's, and never the tested repository's."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from roost.errors import RoostError, suggest
from roost.planning.adaptations import SKIP
from roost.planning.environments import Protection
from roost.planning.runners import Count, Runner, Size
from roost.workflow.references import parse_reference

ContainerRuntime: TypeAlias = Literal[
    "auto", "host", "docker", "podman", "apptainer", "singularity", "enroot"
]
# Unlike Slurm's other variables, these say where the cluster is, and nothing of an allocation.
FINDS_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET")
_FOLDER_STARTS = ("/", "~", ".", "$")
# An environment's rules, each with the keys that make it up.
_RULES = (("reviewers",), ("prevent-self-review",), ("branches", "tags"))
_Settings = TypeVar("_Settings", bound=Struct)


class Section(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    """A table of roost.toml."""


class _StoredSection(Section, frozen=True, forbid_unknown_fields=False):
    """A table that is also stored with each job, where an unknown key is no error."""


class HostSettings(_StoredSection, frozen=True):
    """How a job on the host is kept apart from the user's own set-up."""

    private_home: bool = True
    virtualenv: bool = True
    package_caches: bool = True
    pass_env: tuple[str, ...] = ()
    allow: tuple[Literal["sudo", "docker"], ...] = ()
    workspace: Literal["auto", "namespace", "slot"] = "auto"  # how it gets its fixed path


class StorageSettings(Section, frozen=True):
    scratch: str = ""
    runs_budget: Size = "20G"
    cache_budget: Size = "20G"


class ContainerSettings(_StoredSection, frozen=True):
    """The `[containers]` table."""

    runtime: ContainerRuntime = "auto"
    images: dict[str, str] = {}
    mounts: dict[str, str] = {}
    node: str = ""
    network: Literal["private", "host"] = "private"
    options: str = ""  # Docker's, for every trusted job's container
    # All that a fork's job is given.
    fork_image: str = ""  # if neither the job nor its runner names one
    fork_mounts: tuple[str, ...] = ()  # HOST or HOST:INSIDE, always read-only
    fork_options: str = ""
    fork_env: dict[str, str] = {}


class GpuSettings(Section, frozen=True):
    devices: tuple[str, ...] | None = None
    leases: str = ""
    share: bool = False  # with processes outside Roost, however much of a GPU they fill
    max_hold_minutes: Annotated[float, Meta(ge=0)] | None = None  # here and on Slurm

    @property
    def lease_folder(self) -> Path:
        return expand_path(self.leases or "/tmp/roost-gpus")


class SlurmSettings(Section, frozen=True):
    max_submitted: Count = 50
    retries: Annotated[int, Meta(ge=0)] = 2
    python: str = ""


class WorkflowSettings(Section, frozen=True):
    accept_keys: tuple[str, ...] = ()  # that Roost does not know, to be ignored with a warning


class ActionSettings(Section, frozen=True):
    replace: dict[str, str] = {}

    def __post_init__(self) -> None:
        for name, target in self.replace.items():
            if not re.fullmatch(r"[\w.-]+(/[\w.-]+)+", name):
                raise ValueError(f'cannot replace "{name}"; write owner/repo, without a version')
            if not (target == SKIP or target.startswith(_FOLDER_STARTS) or parse_reference(target)):
                hint = f'write "{SKIP}", owner/repo@ref, or a folder that starts with /, ~ or ./'
                raise ValueError(f'cannot replace {name} with "{target}"; {hint}')

    def replacements(self, directory: str) -> dict[str, str]:
        """As a run stores them. A relative folder is in the run's `directory`."""
        return {
            name.lower(): os.path.normpath(expand_path(target, directory))
            if target.startswith(_FOLDER_STARTS)
            else target
            for name, target in self.replace.items()
        }


class Environment(Protection, frozen=True):
    """An `[environments.NAME]` table: what its jobs get, and its rules."""

    vars: dict[str, str] = {}
    secrets: dict[str, str] = {}
    secret_file: str = ""


class _HostTable(HostSettings, frozen=True, forbid_unknown_fields=True): ...


class _ContainersTable(ContainerSettings, frozen=True, forbid_unknown_fields=True): ...


class Config(Section, frozen=True):
    """All of roost.toml but the tables that a single command reads."""

    runner: tuple[Runner, ...] = ()
    vars: dict[str, str] = {}
    environments: dict[str, Environment] = {}
    host: _HostTable = _HostTable()
    storage: StorageSettings = StorageSettings()
    containers: _ContainersTable = _ContainersTable()
    gpus: GpuSettings = GpuSettings()
    slurm: SlurmSettings = SlurmSettings()
    workflows: WorkflowSettings = WorkflowSettings()
    actions: ActionSettings = ActionSettings()

    @property
    def environments_by_name(self) -> dict[str, Environment]:
        """The environments by their names in lower case, since a job's may be in any."""
        return {name.lower(): environment for name, environment in self.environments.items()}


# Tables that a single command reads, through `load_section`.
_COMMAND_SECTIONS = ("check", "remotes", "serve")


def user_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "roost", "roost.toml")


def config_files() -> list[Path]:
    """The files that exist, weakest first."""
    named = os.environ.get("ROOST_CONFIG")
    if named and not os.path.exists(named):
        raise RoostError(f"ROOST_CONFIG names {named}, which does not exist")
    return [path for path in (Path(named or "/etc/roost/roost.toml"), user_file()) if path.exists()]


def load_config() -> Config:
    return _load(config_files(), Config, None)


def load_section(name: str, kind: type[_Settings], files: list[Path]) -> _Settings:
    return _load(files, kind, name)


def expand_path(text: str, start: str = "") -> Path:
    return Path(start, os.path.expandvars(os.path.expanduser(text))).absolute()


def _load(files: list[Path], kind: type[_Settings], section: str | None) -> _Settings:
    merged: dict[str, Any] = {}
    settings = None
    for path in files:
        text, table = _read(path)
        if section is None:
            table = {key: value for key, value in table.items() if key not in _COMMAND_SECTIONS}
        elif not isinstance(table := table.get(section, {}), dict):
            raise RoostError(f'{path}:{_line_of(text, [section])}: "{section}" must be a table')
        # Each file is checked alone first, so that an error names the file that has it.
        try:
            msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            raise _located(path, text, str(error), kind, section) from None
        if kind is Config:
            _merge_environments(merged, table.pop("environments", {}), path, text)
        merged = _merge(merged, table)
        settings = msgspec.convert(merged, kind)
    return kind() if settings is None else settings


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    import tomllib

    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except (OSError, UnicodeDecodeError) as error:
        raise RoostError(f"cannot read {path}: {error}") from None
    except (ValueError, RecursionError) as error:  # also a huge number, or endless nesting
        line = re.search(r"line (\d+)", str(error))
        raise RoostError(f"{path}:{line[1] if line else 1}: invalid TOML: {error}") from None


def _merge(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    merged = weaker | stronger
    for key in weaker.keys() & stronger.keys():
        if isinstance(weaker[key], dict):
            merged[key] = _merge(weaker[key], stronger[key])
        elif key == "runner":  # The user's runners are tried first, and replace by name.
            names = {runner["name"] for runner in stronger[key]}
            merged[key] = stronger[key] + [r for r in weaker[key] if r["name"] not in names]
        elif key == "max-hold-minutes":  # A user may only lower the site's.
            merged[key] = min(weaker[key], stronger[key])
    return merged


def _merge_environments(
    merged: dict[str, Any], tables: dict[str, Any], path: Path, text: str
) -> None:
    """Add a file's environments. Their names ignore case, and a rule that is set stays as it is."""
    known = merged.setdefault("environments", {})
    for name, table in tables.items():
        spelled = next((other for other in known if other.lower() == name.lower()), name)
        earlier = known.get(spelled, {})
        for keys in (keys for keys in _RULES if any(map(earlier.get, keys))):
            for key in (key for key in keys if key in table and table[key] != earlier.get(key)):
                fault = f'the environment "{spelled}" has its {" and ".join(keys)} already'
                line = _line_of(text, ["environments", name, key])
                raise RoostError(f"{path}:{line}: {fault}; only the site's roost.toml changes that")
        known[spelled] = _merge(earlier, table)


def _located(
    path: Path, text: str, message: str, kind: type[Struct], section: str | None
) -> RoostError:
    message, _, place = message.partition(" - at `$")
    steps = re.findall(r"\.([\w-]+)|\[(\d+)\]", place)
    trail = [key for name, index in steps for key in ([name] if name else ["[["] * int(index))]
    if unknown := re.search(r"unknown field `(.*)`", message):
        hint = suggest(unknown[1], _known_keys(kind, [name for name, _ in steps if name]))
        message, trail = f'there is no setting "{unknown[1]}"; {hint}', [*trail, unknown[1]]
    elif place:
        message = f"{place.strip('.`')}: {message[0].lower()}{message[1:]}"
    line = _line_of(text, [section, *trail] if section else trail)
    return RoostError(f"{path}:{line}: {message}")


def _known_keys(kind: type[Struct], names: list[str]) -> list[str]:
    from msgspec import inspect

    info: Any = inspect.type_info(kind)
    for name in names:
        info = next(field.type for field in info.fields if field.encode_name == name)
        while not hasattr(info, "fields"):
            inner = getattr(info, "item_type", None) or getattr(info, "value_type", None)
            info = inner or info.types[0]
    return [field.encode_name for field in info.fields]


def _line_of(text: str, trail: list[str]) -> int:
    """The line of a key. tomllib keeps none, so this looks for each key after the one before."""
    offset = 0
    for key in trail:
        pattern = rf"^[^#\n]*?(?<![\w-]){re.escape(key)}\"?\s*[=.\]]"
        if key == "[[":  # the next table of an array
            pattern, offset = r"^[ \t]*\[\[", offset + 1
        if found := re.compile(pattern, re.MULTILINE).search(text, offset):
            offset = found.start()
    return text.count("\n", 0, offset) + 1
