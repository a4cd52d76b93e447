"""Runs the login profile and a runner's `setup`, and tells apart what each of them set.

One bash reads the profile, loads the modules that the user had loaded, and runs `setup`. It lists
its variables three times: in a subshell with all modules unloaded, before `setup`, and after it.
What differs between the lists is the modules' and `setup`'s. An export that changes no value shows
in no list, so the shell also notes the names that are exported.
"""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import takewhile

from msgspec import Struct

from roost.errors import InfrastructureError
from roost.executors.environment import without
from roost.executors.host import modules

PROFILE_SECONDS = 60
_QUIET_SECONDS, _GRACE_SECONDS = 5, 1
_SYSTEM_FOLDER = re.compile(r"(/usr(/local)?)?/s?bin/?")
_NOT_VARIABLES = (*modules.SHELL_STATE, "_roost_*", "BASH_FUNC__roost_*", "BASH_FUNC_export*")
_DECLARATION = re.compile(r"^(declare|typeset) -\w*x\w* ")

# On one line, so that an error in `setup` has the number of its own line.
_MAIN = '_roost_setup=$5; eval "$4"; eval "$_roost_setup"'
_START = r"""
exec 190>&1 1>&2
_roost_front=$1 _roost_path=$2 _roost_modules=$3 _roost_modulepath=${MODULEPATH-}
_roost_exported= _roost_in_setup=
set --
_roost_list() {
  for _roost_one in module _module_raw _moduleraw ml; do
    ! declare -F $_roost_one >/dev/null || builtin export -f $_roost_one
  done
  command -p env -0 "_roost_exported=$_roost_exported" >&190
  printf '\0' >&190
}
export() {
  { local IFS==
    [[ -z $_roost_in_setup && =${FUNCNAME[*]}= != *=module=* ]] || _roost_exported+="=${*%%=*}"
    builtin export "$@" 2>&1
  } 2>/dev/null
}
"""
_SITE_PROFILE = ". /etc/profile || :"
_USER_PROFILE = """
for _roost_file in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [[ -r $_roost_file ]]; then . "$_roost_file" || :; break; fi
done"""
# With this trap, `exit` and `exec zsh` end only the file that has them.
_BEFORE_PROFILE = r"""
shopt -s extdebug
trap '[[ $BASH_SUBSHELL$BASH_COMMAND != \
  0?(+([A-Z_])=*\ )@(exit?(\ *)|logout|exec\ [!0-9\<\>\{\&]*) ]] || (exit 2)' DEBUG
{
"""
_AFTER_PROFILE = """
trap - DEBUG ERR; shopt -u extdebug; set +aeuvx; unset IFS
} >/dev/null 2>&1
"""
_MODULES = r"""
_roost_lacks() { [[ :${LOADEDMODULES-}: != *:$1:* ]]; }
if declare -F module >/dev/null; then
  IFS=:
  for _roost_one in $_roost_modulepath; do
    [[ :$MODULEPATH: = *:$_roost_one:* ]] || builtin export MODULEPATH+=${MODULEPATH:+:}$_roost_one
  done
  _roost_wanted=()
  for _roost_one in $_roost_modules; do
    _roost_lacks "$_roost_one" && _roost_wanted+=("$_roost_one")
  done
  unset IFS
  [[ -z $_roost_wanted ]] || module load "${_roost_wanted[@]}" >/dev/null 2>&1
  for _roost_one in "${_roost_wanted[@]}"; do
    for _roost_verb in load switch; do
      _roost_lacks "$_roost_one" && module $_roost_verb "$_roost_one" >/dev/null 2>&1
    done
    _roost_lacks "$_roost_one" && echo "Your module $_roost_one cannot be loaded on this node."
  done
fi
"""
# Modules' folders come before the system's, and the profile's own come last, so that they hide
# none of the user's programs. Each is there once, since a module takes away only one mention.
_PATH = rf"""
_roost_bare=$([[ -z $LOADEDMODULES ]] || {modules.PURGE}; _roost_list; echo "$PATH")
_roost_add() {{
  local one folders
  IFS=: read -ra folders <<<"$1"
  for one in "${{folders[@]}}"; do
    [[ -z $one || :$PATH:$2: = *:"$one":* ]] || PATH+=${{PATH:+:}}$one
  done
}}
_roost_loaded=$PATH PATH=
_roost_add "$_roost_front"
_roost_add "$_roost_loaded" "$_roost_bare"
_roost_add "$_roost_path:$_roost_loaded"
_roost_list
"""
_BEFORE_SETUP = r"""
_roost_end() {
  set +eux; trap - DEBUG
  [[ -z $_roost_in_setup ]] || _roost_list
  _roost_in_setup=
}
_roost_in_setup=1
trap '{ (($?)) || _roost_end; } 2>/dev/null' EXIT
trap '{ [[ $BASH_COMMAND = @(declare|typeset)\ -* ||
  $- = *a* && $BASH_COMMAND = +([[:word:]])=* ]] &&
  _roost_exported+="=${BASH_COMMAND%%=*}" || ((1)); } 2>/dev/null' DEBUG
set -eT
"""
_AFTER_SETUP = "\n\n{ _roost_end; } 2>/dev/null\n"


class Login(Struct, frozen=True):
    """The variables of a login shell that has run `setup`, by who set them."""

    of_profile: dict[str, str]  # all that it had before `setup`. Some may be credentials.
    of_modules: dict[str, str]
    of_setup: dict[str, str]
    unset: list[str]  # by `setup`
    path: str


class SetupError(InfrastructureError):
    """A runner's `setup` failed. The message completes "the setup"."""


class _ProfileError(Exception):
    """The shell did not get as far as `setup`."""


def log_in(
    environ: Mapping[str, str],
    given: Mapping[str, str],
    setup: str,
    say: Callable[[str], None],
    check: Callable[[], None] = lambda: None,
) -> Login:
    """Run the profile and `setup`, from the user's `environ` and with the job's `given` on top.

    `say` hears what `setup` prints, and `check` raises to stop. A profile that fails or does not
    end is left out. Raises SetupError if `setup` fails.
    """
    env = modules.unloaded(environ) | dict(given)
    path = given.get("PATH") or environ.get("PATH", os.defpath)
    front = _users_own(path.split(":"))
    arguments = ["bash", front, path, environ.get("LOADEDMODULES", "")]

    def run(profile: str) -> Login:
        start = _START + _BEFORE_PROFILE + profile + _AFTER_PROFILE + _MODULES + _PATH
        scripts = (start + _BEFORE_SETUP, setup + _AFTER_SETUP)
        argv = ["bash", "--login", "--noprofile", "-c", _MAIN, *arguments, *scripts]
        return _compare(*_listings(argv, env, say, check))

    for whose, profile in (("Your", _SITE_PROFILE + _USER_PROFILE), ("The site's", _SITE_PROFILE)):
        try:
            return run(profile)
        except _ProfileError as error:
            hint = "Try it with: bash -lc true"
            say(f"{whose} login profile {error}, so the job goes on without it. {hint}")
    try:
        return run("")
    except _ProfileError as error:
        raise InfrastructureError(f"bash {error} as it loaded your modules") from None


def _users_own(folders: list[str]) -> str:
    """The start of a PATH that stays ahead of the site's modules, such as a virtualenv."""
    front = list(takewhile(lambda one: one not in ("/usr/bin", "/bin"), folders))
    while front and _SYSTEM_FOLDER.fullmatch(front[-1]):
        front.pop()
    return ":".join(front)


def _listings(
    argv: list[str], env: dict[str, str], say: Callable[[str], None], check: Callable[[], None]
) -> list[dict[str, str]]:
    """Run the shell, and return its three lists of variables."""
    import tempfile

    # Files, since what `setup` leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as listed, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=listed,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = _wait(process, lambda: os.fstat(listed.fileno()).st_size > 0, say, check)
        except BaseException:
            _end(process)
            raise
        finally:
            output.seek(0)
            if printed := output.read():
                say(printed.decode(errors="replace").removesuffix("\n"))
        listed.seek(0)
        listings = os.fsdecode(listed.read()).split("\0\0")[:-1]
    if len(listings) < 2:
        raise _ProfileError(f"ended with {code}")
    if code or len(listings) != 3:
        raise SetupError(f"exited with {code}" if code else "ended its shell before its last line")
    return list(map(modules.parse_variables, listings))


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End the shell and its programs, gently first: pyenv's and others leave a lock if killed."""
    give_up = time.monotonic() + _GRACE_SECONDS
    with suppress(OSError):  # The whole group has ended.
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < give_up:
            time.sleep(0.05)
            process.poll()
            os.killpg(process.pid, 0)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _wait(
    process: "subprocess.Popen[bytes]",
    is_in_setup: Callable[[], bool],
    say: Callable[[str], None],
    check: Callable[[], None],
) -> int:
    began, has_said = time.monotonic(), False
    while True:
        check()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
        waited = time.monotonic() - began
        if waited > PROFILE_SECONDS and not is_in_setup():
            raise _ProfileError(f"took more than {PROFILE_SECONDS} s")
        if waited > _QUIET_SECONDS and not has_said:
            say("Waiting for the runner's setup" if is_in_setup() else "Waiting for the profile")
            has_said = True


def _compare(unloaded: dict[str, str], before: dict[str, str], after: dict[str, str]) -> Login:
    by_modules = before["_roost_exported"]
    by_setup = after["_roost_exported"].removeprefix(by_modules)
    before, after = without(before, _NOT_VARIABLES), without(after, _NOT_VARIABLES)
    return Login(
        of_profile=before,
        of_modules=modules.own_variables(before) | _set_in(before, unloaded, by_modules),
        of_setup=_set_in(after, before, by_setup),
        unset=sorted(before.keys() - after.keys()),
        path=":".join(dict.fromkeys(after.get("PATH", os.defpath).split(":"))),
    )


def _set_in(new: dict[str, str], old: dict[str, str], exported: str) -> dict[str, str]:
    """The variables of `new` that differ from `old`, or that the shell noted as exported."""
    names = {_DECLARATION.sub("", command) for command in exported.split("=")}
    return {name: value for name, value in new.items() if name in names or old.get(name) != value}
