"""Why a job should work in a slot, and not in a namespace. Each function gives "" for no reason."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from roost.config import HostSettings
from roost.executors.host.shims import find_program
from roost.executors.path_limits import caveat_for_scripts
from roost.store.files import list_folder
from roost.store.home import Home
from roost.worker.fixed_path import namespace
from roost.worker.fixed_path.reading import read_job
from roost.worker.spec import JobSecrets, JobSpec

# These give paths to processes that the job did not start, such as a server that another job did,
# or they need namespaces of their own.
_LEAVE_THE_NAMESPACE = """
    srun sbatch salloc mpirun mpiexec horovodrun ssh scp sftp systemd-run tmux screen roost
    sccache gradle podman buildah apptainer singularity enroot
"""
_STANDS_FOR = {"git@": "ssh", "ssh-key": "ssh", "./gradlew": "gradle", "testcontainers": "docker"}
_CROSS_THE_MOUNT = "ln os.link os.rename os.replace ROOST_CHECKPOINT_DIR"
_USE_GROUPS = "chgrp chown rsync id groups os.getgroups os.chown shutil.chown"
# A machine's own groups, such as video, only grant access, and that goes on in a namespace.
_FIRST_GROUP_OF_PEOPLE = 1000
# A job's own `sudo` only refuses. The others are far more often plain words than programs.
_HARMLESS = frozenset({"sudo", "at", "write"})
_SETS_ID, _CAPABILITIES = stat.S_ISUID | stat.S_ISGID, "security.capability"


def against_machine(
    home: Home, scratch: Path, settings: HostSettings, will_enter: bool = False
) -> str:
    """A reason that holds for all of this user's jobs on this machine."""
    if settings.workspace == "slot":
        return 'workspace under [host] is "slot"'
    if settings.workspace == "auto":
        if settings.allow:
            return f"[host] allows {' and '.join(settings.allow)}"
        if not settings.private_home:  # Poetry and Bazel keep a folder there for each path.
            return "jobs share your home, where two with one path could clash"
        if shared := [group for group in _hidden_groups() if group >= _FIRST_GROUP_OF_PEOPLE]:
            return f"a namespace would hide that you are in the group {_group_name(shared[0])}"
    if ":" in f"{home.root}{scratch}":
        return "ROOST_HOME or the scratch folder has a colon"
    if caveat_for_scripts(home.root) and not scratch.is_relative_to(home.root):
        return "the scratch folder's path is safer in scripts than that of ROOST_HOME"
    if list_folder(home.mount_point):  # as in a job of this very home
        return f"{home.mount_point} is in use"
    return namespace.refusal(will_enter)


def against_job(spec: JobSpec, secrets: JobSecrets) -> str:
    """A reason in what this job runs. It fetches the job's actions."""
    if spec.runner.nodes > 1:
        return "it runs on several nodes"
    if spec.prepared_steps:
        return "it is prepared on another runner"
    if spec.has_containers and spec.containers.runtime != "host":
        return "it has services"
    reading = read_job(spec, secrets)
    if reading.container_action and spec.containers.runtime != "host":
        return f"{reading.container_action} may run in a container"
    if spec.host.workspace == "namespace":
        return ""
    runner = spec.runner
    if namespace.needs_user_namespace():
        if runner.health or (runner.gpus and runner.backend == "slurm"):
            return "its node's checks may need setuid programs, or to look at other processes"
        if runner.gpus and _lacks_cuda_device():
            return "CUDA has yet to load its module, which takes a setuid program"
    return against_words(reading.words, secrets.environ.get("PATH", os.defpath))


def against_words(words: set[str], path: str) -> str:
    """A reason in the words of a job's scripts."""
    words = words | {name for word, name in _STANDS_FOR.items() if word in words}
    names = {word.rpartition("/")[2] for word in words if word.startswith("/")} | words
    if leaving := names.intersection(_LEAVE_THE_NAMESPACE.split()):
        return f"it may run {min(leaving)}"
    if "docker" in names and find_program("docker", path):  # by its path, or through a library
        return "it may use Docker"
    if crossing := words.intersection(_CROSS_THE_MOUNT.split()):
        return f"it names {min(crossing)}, and no file can be linked or renamed across a mount"
    if not namespace.needs_user_namespace():
        return ""
    if _hidden_groups() and (using := names.intersection(_USE_GROUPS.split())):
        return f"it may run {min(using)}, and a namespace would hide your groups"
    if privileged := _privileged(words - _HARMLESS, path):
        return f"it may run {privileged}, which a namespace would strip of its rights"
    return ""


@cache
def programs_on(path: str) -> dict[str, str]:
    """The folder of each name on this PATH. Scripts have too many words to search it for each."""
    found: dict[str, str] = {}
    for folder in reversed(path.split(":")):
        with suppress(OSError):
            found |= dict.fromkeys(os.listdir(folder), folder)
    return found


def _privileged(words: Iterable[str], path: str) -> str:
    """The first of these that names a program which is setuid or setgid, or has capabilities."""
    folders = programs_on(path)
    for word in sorted(word for word in words if word in folders or word.startswith("/")):
        program = os.path.join(folders.get(word, "/"), word)
        with suppress(OSError):  # also where it has no capabilities
            mode = os.stat(program).st_mode
            if stat.S_ISREG(mode) and (mode & _SETS_ID or os.getxattr(program, _CAPABILITIES)):
                return word
    return ""


def _hidden_groups() -> list[int]:
    groups = set(os.getgroups()) - {os.getegid()}
    return sorted(groups) if namespace.needs_user_namespace() else []


def _group_name(group: int) -> str:
    import grp

    try:
        return grp.getgrgid(group).gr_name
    except KeyError:
        return str(group)


def _lacks_cuda_device() -> bool:
    return os.path.exists("/proc/driver/nvidia") and not os.path.exists("/dev/nvidia-uvm")
