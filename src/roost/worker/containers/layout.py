"""What a job's containers see of the host: folders, variables and GPUs."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from roost.executors.container.base import Mount
from roost.executors.container.executor import HOME
from roost.executors.environment import NETWORK, OF_ONE_LOGIN, package_cache, select, without
from roost.executors.host import hugging_face
from roost.expressions.values import lookup
from roost.store.files import published_folder, safe_name, write_whole
from roost.worker.forge_access import is_served, own_clones
from roost.worker.runtime.host_setup import module_paths, user_environment
from roost.worker.services import relay
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.model import flatten
from roost.workflow.nodes import fields, written

WORK = "/__w"
PACKAGES = "/__roost/packages"
JOB_ROLE = "job"  # A container's role is also its folder's name.
SERVICE_ROLE, TRAINING_ROLE = "service-", "train-"  # how those of services and of nodes start
# What a runner's `setup` sets for programs of the host, and would mislead those of an image.
_OF_THE_HOST = """*PATH *_HOME *_ROOT *_DIR *_PREFIX* LD_* PYTHON* CONDA* _* MODULE* LMOD* LOADED*
    BASH_* VIRTUAL_ENV* PS1 CC CXX FC *FLAGS APPTAINER* SINGULARITY* ENROOT_* DOCKER_*
    CONTAINER* XDG_* SLURM_CONF"""
_OF_THE_LOGIN = """HOME PWD OLDPWD SHELL SHLVL ENV USER LOGNAME HOSTNAME LANG LC_* SSH_* SLURM*
    ROOST_* GITHUB_*"""
GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
)  # fmt: skip


def state_folder(spec: JobSpec) -> Path:
    """Where the job's containers keep their files. It is never mounted whole."""
    return spec.folders.root / "containers"


def writable_folders(spec: JobSpec) -> list[Path]:
    work = [spec.folders.work] if spec.trusted else _below_work(spec)
    return [*work, spec.folders.home, spec.folders.checkpoint, *_own_tmp(spec)]


def _below_work(spec: JobSpec) -> list[Path]:
    folders = spec.folders
    return [folders.temp, folders.tools, folders.actions, folders.workspace.parent]


def _own_tmp(spec: JobSpec) -> list[Path]:
    """The job's /tmp, if an artifact or cache names it, since those are handled on the host."""
    paths = [written(fields(step.inputs).get("path")) for step in flatten(spec.job.steps)]
    is_named = any(re.search(r"^\s*/tmp\b", path, re.MULTILINE) for path in paths)
    return [spec.folders.root / "tmp"] if is_named else []


def job_mounts(spec: JobSpec) -> list[Mount]:
    folders = spec.folders
    mounts = [Mount(str(folders.work), WORK, read_only=not spec.trusted)]
    if not spec.trusted:  # It must not be able to swap one of these for a symlink.
        mounts += [Mount(str(folder), f"{WORK}/{folder.name}") for folder in _below_work(spec)]
    mounts.append(Mount(str(folders.home), HOME))
    mounts.append(Mount(str(folders.checkpoint), "/__roost/checkpoint"))
    for folder in _own_tmp(spec):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o1777)
        mounts.append(Mount(str(folder), "/tmp"))
    if spec.host.package_caches:
        mounts.append(Mount(str(package_cache(spec.home.cache, spec.trusted)), PACKAGES))
    actions = spec.home.actions
    mounts.append(
        Mount(str(_lent(spec) if _borrows_actions(spec) else actions), str(actions), True)
    )
    mounts.append(service_mount(spec))
    for mount in mounts:
        os.makedirs(mount.source, exist_ok=True)
    # These come first, so that Roost's own mounts below them win.
    own = [Mount(folder, folder) for folder in spec.mode.own_folders if os.path.isdir(folder)]
    return [*own, *mounts, event_mount(spec), *git_mounts(spec)]


def service_mount(spec: JobSpec) -> Mount:
    return Mount(str(relay.relay_folder(spec)), relay.FOLDER, read_only=True)


def event_mount(spec: JobSpec) -> Mount:
    """Puts the event where GitHub does, which container actions often hard-code."""
    folder = state_folder(spec) / "workflow"
    event = msgspec.json.encode(lookup(spec.contexts, "github", "event"))
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    write_whole(folder / "event.json", event)  # A resumed job has another.
    (folder / "event.json").chmod(0o644)
    return Mount(str(folder), "/github/workflow", read_only=True)


def git_mounts(spec: JobSpec) -> list[Mount]:
    """The repositories that stand for the origins of checkouts, at the host's paths."""
    folders = [Path(spec.snapshot.objects), spec.run.source] if spec.snapshot else []
    if spec.trusted:
        folders.append(own_clones(spec))
        folders[-1].mkdir(parents=True, exist_ok=True)
    return [Mount(str(folder), str(folder), True) for folder in folders if folder.is_dir()]


def lend_action(spec: JobSpec, path: Path) -> None:
    """Copies an action for the job to see. The cache itself may hold others' private ones."""
    actions = spec.home.actions
    if not (_borrows_actions(spec) and path.is_relative_to(actions)):
        return
    tree = Path(*path.relative_to(actions).parts[:3])  # mirror, repository and commit
    if len(tree.parts) == 3 and not (_lent(spec) / tree).exists():
        with published_folder(_lent(spec) / tree) as draft:
            shutil.copytree(actions / tree, draft, symlinks=True, dirs_exist_ok=True)


def _borrows_actions(spec: JobSpec) -> bool:
    return is_served(spec) or not spec.trusted


def _lent(spec: JobSpec) -> Path:
    return state_folder(spec) / "actions"


def existing(spec: JobSpec, mounts: Sequence[Mount], warn: Callable[[str], None]) -> list[Mount]:
    """The mounts, with an empty folder of the job's for each source that is missing."""
    found = []
    for mount in mounts:
        if mount.is_bind and not os.path.exists(mount.source):
            hint = "[containers.mounts] in roost.toml can say where it is on this machine"
            warn(f"{mount.source} does not exist, so {mount.target} is empty; {hint}.")
            empty = state_folder(spec) / "empty" / safe_name(mount.source)
            empty.mkdir(parents=True, exist_ok=True)
            mount = Mount(str(empty), mount.target, mount.read_only)
        found.append(mount)
    return found


def inherited(
    spec: JobSpec, secrets: JobSecrets, runner_env: Mapping[str, str]
) -> tuple[dict[str, str], list[Mount]]:
    """The variables that come from the host, and mounts for the certificates that they name."""
    if spec.trusted:
        of_host = [*_OF_THE_HOST.split(), *OF_ONE_LOGIN, *GPU_VARIABLES, *module_paths(spec)]
        unfit = select(runner_env, of_host)
        user = {**user_environment(spec, secrets), **runner_env}
        env = select(user, [*NETWORK.split(), *spec.host.pass_env])
        if spec.mode.inherits_environment:
            env = without(user, [*of_host, *_OF_THE_LOGIN.split()]) | env
        env |= {name: value for name, value in runner_env.items() if name not in unfit}
        env |= {name: value for name, value in secrets.runner_env.items() if name != "PATH"}
    else:
        env = dict(spec.containers.fork_env)
    mounts = []
    for name, value in select(env, NETWORK.split()).items():
        if value.startswith("/") and os.path.exists(value):
            mounts.append(Mount(value, f"/__roost/network/{name}", read_only=True))
            env[name] = mounts[-1].target
    return env, mounts


def own_caches(
    spec: JobSpec, secrets: JobSecrets, runner_env: Mapping[str, str]
) -> tuple[dict[str, str], list[Mount]]:
    """The user's Hugging Face caches for a trusted job: variables, and mounts at the same paths."""
    if not (spec.trusted and spec.host.package_caches):
        return {}, []
    user = {**user_environment(spec, secrets), **runner_env}
    # The runner's `env` may name a path that only its containers have.
    may_create = not hugging_face.own_caches(secrets.runner_env)
    env = {}
    for name, folder in hugging_face.own_caches(user).items():
        if may_create:
            with suppress(OSError):
                os.makedirs(folder, exist_ok=True)
        is_mountable = os.path.isdir(folder) and not re.search('[:,"]', folder)
        if is_mountable and not hugging_face.holds_token(folder, user):
            env[name] = folder
    return env, [Mount(folder, folder) for folder in sorted(set(env.values()))]


def has_gpu_driver() -> bool:
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))  # The second is WSL's.
