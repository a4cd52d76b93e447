"""Where secrets come from, and the private file that holds them while a run lasts."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.store.files import write_whole
from roost.store.home import Home
from roost.store.record import RunOptions

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_BLANK = re.compile(r"(?:\s|#[^\n]*)*")
_ASSIGNMENT = re.compile(
    rf"""(?:export[ \t]+)?({_NAME.pattern})[ \t]*=[ \t]*
    (?:"((?:[^"\\]|\\.)*)"[ \t]*(?:\#[^\n]*)? | '([^']*)'[ \t]*(?:\#[^\n]*)? | (?!["' \t])([^\n]*))
    (?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\\n": "\n", '\\"': '"', "\\\\": "\\"}


class RunSecrets(Struct, frozen=True):
    """What a run needs but must not keep. Names are in upper case."""

    secrets: dict[str, str] = {}
    # The environment that the run began in. Proxy and mirror addresses often hold passwords.
    environ: dict[str, str] = {}
    actions_url: str = ""


def read_secret_file(path: Path) -> dict[str, str]:
    """Read a file of NAME=value lines. A quoted value may span lines."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RoostError(f"cannot read the secret file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RoostError(f"the secret file {path} is not UTF-8 text") from None
    secrets, offset = {}, 0
    while (blank := _BLANK.match(text, offset)) and (offset := blank.end()) < len(text):
        if not (match := _ASSIGNMENT.match(text, offset)):
            line = text.count("\n", 0, offset) + 1  # The line itself is not shown: it is secret.
            raise RoostError(f"{path}:{line}: expected NAME=value, with any quote closed")
        name, double, single, bare = match.groups()
        if double is not None:
            double = re.sub(r"\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), double)
        secrets[name.upper()] = double or single or (bare or "").rstrip()
        offset = match.end()
    return secrets


def obtain_secrets(given: Iterable[str], files: Iterable[str]) -> dict[str, str]:
    """Read secrets. `given` holds NAME=value, or NAME to take it from the environment or ask."""
    secrets: dict[str, str] = {}
    for file in files:
        secrets |= read_secret_file(Path(file))
    for text in given:
        name, has_value, value = text.partition("=")
        if not _NAME.fullmatch(name):
            raise RoostError(
                "--secret takes NAME or NAME=VALUE, with letters, digits and _ in NAME"
            )
        secrets[name.upper()] = value if has_value else _look_up(name)
    return secrets


def _look_up(name: str) -> str:
    if name in os.environ:
        return os.environ[name]
    if not os.isatty(0):
        raise RoostError(f"the secret {name} is not set; export it, or pass it in a --secret-file")
    from getpass import getpass

    return getpass(f"Secret {name}: ")


def write_private(home: Home, run_id: str, name: str, content: Struct) -> Path:
    folder = home.secrets_of(run_id)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    write_whole(folder / name, msgspec.json.encode(content), 0o600)
    return folder / name


def save_run_secrets(home: Home, run_id: str, secrets: RunSecrets) -> None:
    write_private(home, run_id, "run", secrets)


def job_tokens_file(home: Home, run_id: str) -> Path:
    """Tokens by "WORKFLOW_PATH/JOB_ID", which `serve` keeps fresh until their jobs have started."""
    return home.secrets_of(run_id) / "job-tokens"


def load_run_secrets(home: Home, run_id: str) -> RunSecrets | None:
    try:
        return msgspec.json.decode((home.secrets_of(run_id) / "run").read_bytes(), type=RunSecrets)
    except FileNotFoundError:
        return None


def obtain_secrets_again(
    options: RunOptions, given: Iterable[str], files: Iterable[str]
) -> dict[str, str]:
    """An earlier run's secrets, from where they came then, unless they are given now."""
    secrets = obtain_secrets(given, [*filter(os.path.exists, options.secret_files), *files])
    lacking = [name for name in options.secret_names if name.upper() not in secrets]
    if not files and (gone := [file for file in options.secret_files if not os.path.exists(file)]):
        raise RoostError(f"the secret file {gone[0]} is gone; name another with --secret-file")
    return obtain_secrets(lacking, []) | secrets
