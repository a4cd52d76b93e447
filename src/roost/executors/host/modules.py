"""Lmod and Environment Modules: their own variables, and which others the loaded modules set.

Neither keeps a list of what it set. So that is found by unloading everything in a throwaway shell,
and looking at what changes.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from roost.executors.environment import select, without

# Which modules are loaded. The last tells a site's profile that its default ones are.
_STATE = """LOADEDMODULES _LMFILES_ _ModuleTable* __LMOD_* __MODULES_* MODULES_LM* *_modshare
    __Init_Default_Modules"""
_SETTINGS = """MODULEPATH* MODULESHOME MODULES_* MODULERCFILE MODULE_VERSION* LMOD_*
    BASH_FUNC_*module* BASH_FUNC_ml%% BASH_FUNC_ml()"""
# Carries to workers, as JSON, what each variable of the user's modules is without them.
UNLOADED = "ROOST_WITHOUT_MODULES"
SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL", "HOME", "SHELLOPTS", "BASHOPTS")
PURGE = "{ module --force purge || module purge; } >/dev/null 2>&1"
_PURGE_SECONDS = 60
_OTHER_SHELL = re.compile(r"(da|z)?sh( -[eux]+)*")
_FOR_SH = """module() { eval "$("${LMOD_CMD:-$MODULES_CMD}" sh "$@")"; }; """
_ML_FOR_SH = """ml() {
  if [ -n "${LMOD_CMD-}" ]; then eval "$("${LMOD_CMD%/*}/ml_cmd" "$@")"; else module ml "$@"; fi
}; """


def own_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """What the `module` command needs, and the function itself."""
    found = select(environ, [*_STATE.split(), *_SETTINGS.split()])
    # It defines the function where a `sh` in between has dropped it. Any other may export tokens.
    if (home := environ.get("MODULESHOME")) and environ.get("BASH_ENV", "").startswith(f"{home}/"):
        found["BASH_ENV"] = environ["BASH_ENV"]
    return found


def parse_variables(listing: str) -> dict[str, str]:
    """Read what `env -0` printed."""
    return dict(entry.partition("=")[::2] for entry in listing.split("\0") if entry)


def for_workers(environ: Mapping[str, str]) -> dict[str, str]:
    """Of the user's whole environment, what belongs to modules, and a note of which that is."""
    found = own_variables(environ)
    if environ.get("LOADEDMODULES") and (unloaded := _unloaded_values(environ)):
        found |= {name: environ[name] for name in unloaded}
        found[UNLOADED] = msgspec.json.encode(unloaded).decode()
    return found


def _unloaded_values(environ: Mapping[str, str]) -> dict[str, str | None]:
    listing = "command -p env -0"
    script = f"declare -F module >/dev/null || {_FOR_SH}{listing}; printf '\\0'; {PURGE}; {listing}"
    with suppress(OSError, subprocess.TimeoutExpired):
        printed = subprocess.run(
            ["bash", "-c", script],
            env=without(environ, ["BASH_ENV"]),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PURGE_SECONDS,
        ).stdout.decode(errors="replace")
        before, after = map(parse_variables, printed.partition("\0\0")[::2])
        names = without(before, SHELL_STATE).keys() & environ.keys() if after else ()
        return {name: after.get(name) for name in names if after.get(name) != before[name]}
    return {}


def _note(environ: Mapping[str, str]) -> dict[str, str | None]:
    unloaded = msgspec.json.decode(environ.get(UNLOADED, "{}"), type=dict[str, str | None])
    return {name: value for name, value in unloaded.items() if name in environ}


def as_loaded(environ: Mapping[str, str]) -> dict[str, str]:
    """What the user's modules set, and their own variables. `environ` is a worker's."""
    return own_variables(environ) | {name: environ[name] for name in _note(environ)}


def unloaded(environ: Mapping[str, str]) -> dict[str, str]:
    """A worker's `environ` as it is before any module is loaded, if that is known."""
    note = _note(environ)
    if environ.get("LOADEDMODULES") and not note:
        return dict(environ)
    known = {name: value for name, value in {**environ, **note}.items() if value is not None}
    return without(known, [UNLOADED, *_STATE.split()])


def with_module_function(argv: list[str], env: Mapping[str, str]) -> list[str]:
    """Give `sh -e SCRIPT` the `module` function, which only bash takes from the environment."""
    words = " ".join([os.path.basename(argv[0]), *argv[1:-1]])
    is_script = _OTHER_SHELL.fullmatch(words) and argv[-1].startswith("/") and len(argv) > 1
    if is_script and (env.get("LMOD_CMD") or env.get("MODULES_CMD")):
        return [*argv[:-1], "-c", f'{_FOR_SH}{_ML_FOR_SH}. "$0"', argv[-1]]
    return argv
