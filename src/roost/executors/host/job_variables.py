"""Decides a job's variables on the machine that it runs on."""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from roost.errors import InfrastructureError
from roost.executors.environment import (
    ALLOCATION,
    HUGGING_FACE,
    OF_ONE_LOGIN,
    for_steps,
    select,
    site_folders,
    without,
)
from roost.executors.host import modules
from roost.executors.host.shims import find_program
from roost.planning.runners import Placement

_SEARCH_PATHS = (
    *("*LIBRARY_PATH", "*INCLUDE_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_*_PATH"),
    *("PYTHONPATH", "CLASSPATH", "MANPATH"),
)


class JobVariables(Struct, frozen=True):
    """A job's variables, by which steps may have them."""

    user: dict[str, str]  # Steps get only the listed ones of these, and those of `pass-env`.
    runner: dict[str, str]  # Steps on the host get them all.
    module_paths: list[str]  # those of `runner` that only a module set, to a path of the host


def job_variables(
    runner: Placement,
    environ: Mapping[str, str],
    given: Mapping[str, str],
    pass_env: Sequence[str],
    say: Callable[[str], None],
    check: Callable[[], None],
) -> JobVariables:
    """Combine, from weakest to strongest: the profile, modules, the user, `given`, and `setup`.

    `environ` is what came from the user, and `given` the allotment and the runner's `env`. Only for
    its own folders does a compute node know better than the user. A local job without `setup` reads
    no profile: the shell that started Roost has done that.
    """
    is_on_node = runner.backend == "slurm"
    temporary = {}
    if is_on_node:  # Slurm, or the site's prolog, has set these.
        environ = {**environ, **site_folders(os.environ)}
        temporary = without(select(os.environ, OF_ONE_LOGIN), list(environ))
    user = without(environ, [modules.UNLOADED])
    has_bash = is_on_node and find_program("bash", environ.get("PATH", os.defpath))
    if not (runner.setup or has_bash):
        loaded = modules.as_loaded(environ)
        return JobVariables(user, {**loaded, **temporary, **given}, _paths(loaded, given))
    from roost.executors.host.login_shell import SetupError, log_in

    try:
        login = log_in(environ, {**temporary, **given}, runner.setup, say, check)
    except SetupError as error:
        raise InfrastructureError(f'the setup of the runner "{runner.name}" {error}') from None
    of_profile = without(login.of_profile, [*ALLOCATION, *OF_ONE_LOGIN])
    wanted = [*HUGGING_FACE, *pass_env]
    chosen = without(user, list(modules.as_loaded(environ))) | for_steps(user, wanted)
    user = select(of_profile, wanted) | site_folders(of_profile) | user
    if is_on_node:
        user |= site_folders(of_profile)
        chosen |= site_folders(of_profile)
        made = select(login.of_profile, OF_ONE_LOGIN)
        temporary |= {k: v for k, v in made.items() if k not in user and os.path.isdir(v)}
    own = temporary | dict(given) | _yielding(login.of_modules, chosen | dict(given))
    own |= modules.own_variables(login.of_modules) | login.of_setup | {"PATH": login.path}
    paths = _paths(login.of_modules, {**given, **login.of_setup})
    return JobVariables(without(user, login.unset), without(own, login.unset), paths)


def _paths(of_modules: Mapping[str, str], stronger: Mapping[str, str]) -> list[str]:
    return [name for name, value in of_modules.items() if value[:1] == "/" and name not in stronger]


def _yielding(of_modules: Mapping[str, str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The modules' variables, with any chosen value in their place, or ahead in a search path."""
    found = {name: chosen.get(name, value) for name, value in of_modules.items()}
    for name, folders in select(of_modules, _SEARCH_PATHS).items():
        both = f"{chosen[name]}:{folders}" if chosen.get(name) else folders
        found[name] = ":".join(dict.fromkeys(both.split(":")))
    return found
