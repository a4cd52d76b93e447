"""Where secrets come from, and the private file that holds them while a run lasts."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec import Struct

from roost.config import Config
from roost.errors import RoostError
from roost.store.files import fresh, write_whole
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.run_folder import job_folder_name

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


class RunSecrets(Struct, frozen=True):
    """What a run needs but must not keep. Names are in upper case."""

    secrets: dict[str, str] = {}
    # The environment that the run began in. Proxy and mirror addresses often hold passwords.
    environ: dict[str, str] = {}
    actions_url: str = ""


class Caller(Protocol):
    """The machine that a command with `--remote` came from. Its secrets come before this one's."""

    def look_up(self, name: str, may_ask: bool) -> str | None:
        """A secret of its environment, or with `may_ask` of its user. None if it gives none."""

    def read_file(self, path: str) -> dict[str, str] | None:
        """The secrets in one of its files. None if it gives none."""

    def hear_of_run(self, run_id: str) -> None:
        """Learn that a run has its source and its secrets, and needs no more of the caller."""


_caller: Caller | None = None


def set_caller(caller: Caller) -> None:
    global _caller
    _caller = caller


def read_secret_file(path: Path) -> dict[str, str]:
    """Read a dotenv file. A `$NAME` in a value stays as it is."""
    from dotenv.parser import parse_stream

    try:
        with open(path, encoding="utf-8-sig") as file:
            bindings = list(parse_stream(file))
    except OSError as error:
        raise RoostError(f"cannot read the secret file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RoostError(f"the secret file {path} is not UTF-8 text") from None
    secrets = {}
    for name, value, original, is_malformed in bindings:
        if name and value is not None and _NAME.fullmatch(name):
            secrets[name.upper()] = value
        elif name or is_malformed:  # The line itself is not shown: it is secret.
            blank = original.string.removesuffix(original.string.lstrip())
            line = original.line + blank.count("\n")
            raise RoostError(f"{path}:{line}: expected NAME=value, with any quote closed")
    return secrets


def obtain_secrets(given: Iterable[str], files: Iterable[str]) -> dict[str, str]:
    """Read secrets. `given` holds NAME=value, or NAME to take it from the environment or ask."""
    secrets: dict[str, str] = {}
    for file in files:
        lent = _lent_file(file)
        secrets |= read_secret_file(Path(file)) if lent is None else lent
    for text in given:
        name, has_value, value = text.partition("=")
        if not _NAME.fullmatch(name):
            raise RoostError(
                "--secret takes NAME or NAME=VALUE, with letters, digits and _ in NAME"
            )
        secrets[name.upper()] = value if has_value else _look_up(name)
    return secrets


def _lent_file(file: str) -> dict[str, str] | None:
    return _caller.read_file(file) if _caller else None


def _is_there(file: str) -> bool:
    return _lent_file(file) is not None or os.path.exists(file)


def _value_of(name: str, may_ask_caller: bool) -> str | None:
    lent = _caller.look_up(name, may_ask_caller) if _caller else None
    return os.environ.get(name) if lent is None else lent


def _look_up(name: str) -> str:
    if (value := _value_of(name, may_ask_caller=True)) is not None:
        return value
    if _caller:
        raise RoostError(f"the run needs the secret {name}; pass it with --secret {name}")
    if not os.isatty(0):
        raise RoostError(f"the secret {name} is not set; export it, or pass it in a --secret-file")
    from getpass import getpass

    return getpass(f"Secret {name}: ")


def write_private(file: Path, content: Struct | dict[str, str]) -> None:
    """Write a file in a run's folder of secrets, which only the user can read."""
    file.parent.parent.mkdir(mode=0o700, exist_ok=True)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    write_whole(file, msgspec.json.encode(content), 0o600)


def save_run_secrets(
    home: Home, run_id: str, secrets: RunSecrets, job_tokens: dict[str, str]
) -> None:
    if job_tokens:
        write_private(job_tokens_file(home, run_id), job_tokens)
    write_private(_run_secrets_file(home, run_id), secrets)
    if _caller:
        _caller.hear_of_run(run_id)


def has_run_secrets(home: Home, run_id: str) -> bool:
    return _run_secrets_file(home, run_id).exists()


def _run_secrets_file(home: Home, run_id: str) -> Path:
    return fresh(home.secrets_of(run_id) / "run")


def save_run_config(home: Home, run_id: str, config: Config) -> None:
    """Store the settings for a run's turns on other nodes. They may hold passwords."""
    write_private(_run_config_file(home, run_id), config)


def has_run_config(home: Home, run_id: str) -> bool:
    return _run_config_file(home, run_id).exists()


def load_run_config(home: Home, run_id: str) -> Config | None:
    try:
        return msgspec.json.decode(_run_config_file(home, run_id).read_bytes(), type=Config)
    except FileNotFoundError:
        return None


def _run_config_file(home: Home, run_id: str) -> Path:
    return fresh(home.secrets_of(run_id) / "config")


def job_secrets_file(home: Home, run_id: str, key: str) -> Path:
    """The file that carries a job's secrets to its Slurm node."""
    return home.secrets_of(run_id) / f"job-{job_folder_name(key)}"


def job_tokens_file(home: Home, run_id: str) -> Path:
    """Tokens by "WORKFLOW_PATH/JOB_ID", which `serve` keeps fresh until their jobs have started."""
    return fresh(home.secrets_of(run_id) / "job-tokens")


def load_run_secrets(home: Home, run_id: str) -> RunSecrets | None:
    try:
        return msgspec.json.decode(_run_secrets_file(home, run_id).read_bytes(), type=RunSecrets)
    except FileNotFoundError:
        return None


def obtain_secrets_again(
    options: RunOptions, given: Iterable[str], files: Iterable[str]
) -> dict[str, str]:
    """An earlier run's secrets, from where they came then, unless they are given now."""
    secrets = obtain_secrets(given, [*filter(_is_there, options.secret_files), *files])
    lacking = [name for name in options.secret_names if name.upper() not in secrets]
    if not files and (gone := [file for file in options.secret_files if not _is_there(file)]):
        raise RoostError(f"the secret file {gone[0]} is gone; name another with --secret-file")
    return obtain_secrets(lacking, []) | secrets


def obtain_secrets_at_hand(
    options: RunOptions, given: Iterable[str], files: Iterable[str]
) -> dict[str, str]:
    """Those of an earlier run's secrets that can be had without asking, and those given now."""
    values = {name: _value_of(name, may_ask_caller=False) for name in options.secret_names}
    at_hand = [f"{name}={value}" for name, value in values.items() if value is not None]
    return obtain_secrets([*at_hand, *given], [*filter(_is_there, options.secret_files), *files])
