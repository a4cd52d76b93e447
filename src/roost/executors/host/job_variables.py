"""Decides a job's variables on the machine that it runs on."""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from roost.errors import InfrastructureError
from roost.executors.environment import (
    ALLOCATION,
    OF_ONE_LOGIN,
    for_workers,
    select,
    site_folders,
    without,
)
from roost.executors.host import modules
from roost.executors.host.shims import find_program
from roost.planning.runners import Placement, Runner


class JobVariables(Struct, frozen=True):
    user: dict[str, str]  # Steps get only the listed ones of these, and those of `pass-env`.
    runner: dict[str, str]  # Steps on the host get them all.


def job_variables(
    runner: Runner | Placement,
    environ: Mapping[str, str],
    given: Mapping[str, str],
    pass_env: Sequence[str],
    say: Callable[[str], None],
    check: Callable[[], None] = lambda: None,
) -> JobVariables:
    """`environ` is what came from the user, and `given` the allotment and the runner's `env`.

    From weakest to strongest: the profile, the user, modules, `given`, and `setup`. Only for its
    own folders does a compute node know better than the user. A local job without `setup` reads no
    profile: the shell that started Roost has done that.
    """
    user = without(environ, [modules.UNLOADED])
    is_on_node = runner.backend == "slurm"
    if is_on_node:  # Slurm, or the site's prolog, has set these.
        user |= site_folders(os.environ)
        given = without(select(os.environ, OF_ONE_LOGIN), list(user)) | dict(given)
    has_bash = is_on_node and find_program("bash", environ.get("PATH", os.defpath))
    if not (runner.setup or has_bash):
        return JobVariables(user, modules.as_loaded(environ) | dict(given))
    from roost.executors.host.login_shell import SetupError, log_in

    try:
        login = log_in({**environ, **user}, given, runner.setup, say, check)
    except SetupError as error:
        raise InfrastructureError(f'the setup of the runner "{runner.name}" {error}') from None
    of_profile = without(for_workers(login.of_profile, pass_env), [*ALLOCATION, *OF_ONE_LOGIN])
    user = of_profile | modules.unloaded({**environ, **user})
    # Modules add to a search path, where they would replace any other value.
    added = select(login.of_modules, ["*PATH"])
    own = login.of_modules | dict(given) | added
    if is_on_node:
        user |= site_folders(login.of_profile)
        own |= _temporary_folders(login.of_profile, environ, given)
    own |= login.of_setup | {"PATH": login.path}
    return JobVariables(without(user, list(login.unset)), without(own, list(login.unset)))


def _temporary_folders(
    of_profile: Mapping[str, str], environ: Mapping[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """Those that the profile makes on this node, unless `pass-env` or the runner names others."""
    return {
        name: folder
        for name, folder in select(of_profile, OF_ONE_LOGIN).items()
        if name not in environ and given.get(name) == os.environ.get(name) and os.path.isdir(folder)
    }
