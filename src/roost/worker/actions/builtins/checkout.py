"""actions/checkout. This repository comes from the run's snapshot; others are fetched."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.sources.clones import Clone, fetch_clone, no_such_ref
from roost.sources.fetching import fetch
from roost.sources.git import git, list_refs, object_format, try_git
from roost.sources.large_files import large_files
from roost.sources.origin import HELPER_FOLDER, Origin
from roost.sources.remotes import GITHUB_URL, Access, host_of, without_password
from roost.store.files import refresh_tree
from roost.worker.actions.builtins import Inputs, checkout_folder
from roost.worker.actions.builtins.checkout_guard import refuse_fork_code
from roost.worker.actions.builtins.checkout_request import Request, Target, local_name
from roost.worker.actions.builtins.submodules import Submodules
from roost.worker.forge_access import checkout_access, is_own_repository
from roost.worker.runtime.git_credentials import Credentials
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.traces import Checkout
from roost.worker.spec import JobSpec


def checkout(process: StepProcess, inputs: Inputs) -> None:
    job, spec = process.job, process.job.spec
    request = Request.read(inputs, spec.github("repository"))
    for name in request.ignored:
        process.log.warn(f'This version of actions/checkout has no input "{name}".')
    if inputs.text("ssh-key"):
        process.log.warn("ssh-key is ignored: the repository is fetched as it would be without it.")
    refuse_fork_code(spec, inputs, request)
    folder = _folder(job, inputs, request)
    access = checkout_access(spec, job.secrets, inputs.text("token"), request.server)
    if access.token:
        process.log.masker.add(access.token)
    is_own = is_own_repository(spec, access, request.repository)
    source, target = (_own_source if is_own else _other_source)(spec, access, request)
    if not (is_own or source.is_current):
        process.log.say(f"The server of {request.repository} fails, so an earlier copy is used.")
    _check_target(source, target, request)

    # A mirror stands for github.com, and a folder is no address to give a job.
    is_from_forge = source.remote.server == access.forge and access.forge.startswith("http")
    server = access.forge if is_from_forge else GITHUB_URL
    token = access.token if server == access.forge else ""
    server = without_password(server)
    url = f"{server}/{request.repository}"
    if is_own:
        origin = Origin(url, [str(source.git_dir)], bool(token), str(source.git_dir))
    else:
        origin = Origin(url, _sources_of_other(source, request), bool(token))
    _fetch_into(folder, spec, inputs, request, source, target, url)
    origin.install(folder / ".git")
    if spec.plan.image or spec.mode.default_image:  # Its git may be too old for the alias.
        process.exports.add_path(job.executor.inside(folder / ".git" / HELPER_FOLDER))
    _write_files(folder, spec, inputs, request, source, target)

    git_dirs = []
    if levels := request.submodule_levels:
        is_from_mirror = not (access.served and is_from_forge)
        mirror, hosts = job.secrets.actions_url, _ssh_hosts(spec, access)
        submodules = Submodules(access, mirror, hosts, is_from_mirror, request.depth)
        git_dirs = submodules.check_out(folder, source.snapshot.origin, levels)
    # Last, because Roost's own commands send a header of their own.
    if inputs.release >= (2, 0, 0) and inputs.flag("persist-credentials", default=True):
        credentials = Credentials(process, server, token, in_own_file=inputs.release >= (6, 0, 0))
        credentials.persist(folder / ".git", with_worktrees=inputs.release >= (6, 0, 1))
        for git_dir in git_dirs:
            credentials.persist(git_dir)

    commit, tree = git(folder, "rev-parse", "HEAD", "HEAD^{tree}").split()
    if is_own:
        job.trees.add(tree)
        _trace(job, request, target, folder, commit)
    if inputs.release >= (4, 2, 0):
        process.outputs |= {"ref": target.ref and (request.ref or target.ref), "commit": commit}
    shown = f" ({ref})" if (ref := target.full_ref(source.snapshot.refs)) else ""
    process.log.say(f"Checked out {request.repository} at {commit[:12]}{shown}")


def _trace(job: JobContext, request: Request, target: Target, folder: Path, commit: str) -> None:
    """Notes a checkout that would have had any edit of the working tree."""
    spec, github = job.spec, job.spec.github
    assert spec.snapshot
    is_event = request.ref in ("", github("sha"), github("ref"), github("ref_name"))
    is_head = commit == spec.snapshot.head and (target.commit or request.ref == github("head_ref"))
    if is_event or is_head:
        place = os.path.relpath(folder, spec.folders.root)
        job.traces.checkouts.append(Checkout(place, commit, not is_event))


def _folder(job: JobContext, inputs: Inputs, request: Request) -> Path:
    path, top = inputs.text("path", "."), "."
    if inputs.release[0] == 1:
        # Its paths start above the workspace, and the workspace follows its own repository.
        is_own = request.repository.lower() == job.spec.github("repository").lower()
        beside = inputs.text("path", request.repository.partition("/")[2])
        path, top = "." if is_own else f"../{beside}", ".."
    folder = job.locate(path)
    if not folder.is_relative_to(job.locate(top)):
        raise RoostError(f'the path "{inputs.text("path")}" is outside the workspace')
    return folder


def _own_source(spec: JobSpec, access: Access, request: Request) -> tuple[Clone, Target]:
    """The run's repository. A payload's commits and branches may stand for the working tree."""
    assert spec.snapshot
    snapshot, git_dir = spec.snapshot, spec.run.source
    if spec.runner.backend == "slurm":
        _find_late_objects(git_dir, snapshot.commit, snapshot.objects)
    refs = list_refs(git_dir)  # with what earlier jobs have pushed
    remote = access.for_repository(request.repository)[0]
    source = Clone(git_dir, remote, replace(snapshot, refs=refs))
    head_sha, branch = (spec.github("event", "pull_request", "head", key) for key in ("sha", "ref"))
    # The base may have a branch of the same name as the fork's.
    is_of_fork = request.repository.lower() != spec.github("repository").lower()
    in_full = f"refs/heads/{branch}"
    names_branch = branch and (request.ref in (branch, in_full) or (is_of_fork and not request.ref))
    if names_branch and (is_of_fork or in_full not in refs):
        return source, Target(in_full, snapshot.head)
    if not request.ref:
        ref = spec.github("ref")
        is_bare = ref and not ref.startswith("refs/")
        return source, Target(f"refs/heads/{ref}" if is_bare else ref, snapshot.commit)
    if request.ref in (head_sha, spec.github("event", "after")):
        return source, Target("", snapshot.head)
    return source, Target.named(request.ref)


def _other_source(spec: JobSpec, access: Access, request: Request) -> tuple[Clone, Target]:
    source = fetch_clone(spec.home, access, request.repository, request.extent)
    if spec.runner.backend == "slurm":
        _find_late_objects(source.git_dir, "--all", source.snapshot.objects)
    return source, Target.named(request.ref or source.snapshot.head)


def _find_late_objects(git_dir: Path, revision: str, objects: str) -> None:
    """A node may remember that an object was missing: git looks for each before it stores it."""
    if try_git(git_dir, "rev-list", "--objects", "--quiet", "-1", revision) is None:
        refresh_tree(Path(objects))


def _check_target(source: Clone, target: Target, request: Request) -> None:
    if target.ref:
        refs = source.snapshot.refs
        is_there = bool(target.commit) or target.full_ref(refs) in refs
    else:
        is_there = try_git(source.git_dir, "cat-file", "-e", target.commit) is not None
    if not is_there:
        raise no_such_ref(request.repository, request.ref or target.ref)


def _sources_of_other(source: Clone, request: Request) -> list[str]:
    """Where later fetches go. A shallow clone has little to add, so its server is tried first."""
    address = source.remote.url(request.repository)
    may_ask = source.is_current and request.depth and address == without_password(address)
    if address.startswith("file://"):
        from urllib.parse import unquote

        address = unquote(address.removeprefix("file://"))
    return [*([address] if may_ask else []), str(source.git_dir)]


def _fetch_into(
    folder: Path,
    spec: JobSpec,
    inputs: Inputs,
    request: Request,
    source: Clone,
    target: Target,
    url: str,
) -> None:
    clean, refs = inputs.flag("clean", default=True), source.snapshot.refs
    is_repeated = checkout_folder.holds_checkout(folder, url)
    # A fork's job may have written settings that would make git run its code on the host.
    is_reused = is_repeated and spec.trusted
    is_reused = is_reused and checkout_folder.reuse(
        folder, target.ref, clean, inputs.release[0] == 1
    )
    if not is_reused:
        hashes = object_format(target.commit or refs[target.full_ref(refs)])
        # Git would also obey the settings of a submodule's folder that was kept.
        keeps_files = is_repeated and not (spec.trusted or clean or request.submodule_levels)
        checkout_folder.start_afresh(folder, url, hashes, keeps_files)
    for number, wanted in enumerate(request.fetches(target, refs)):
        fetch(folder / ".git", source, wanted, is_new=not (is_reused or number))


def _write_files(
    folder: Path, spec: JobSpec, inputs: Inputs, request: Request, source: Clone, target: Target
) -> None:
    ref = target.full_ref(source.snapshot.refs)
    if ref.startswith("refs/heads/") and inputs.release[0] != 1:
        place = ["-B", ref.removeprefix("refs/heads/"), local_name(ref)]
    elif ref.startswith(("refs/pull/", "refs/tags/")) or not target.commit:
        place = [local_name(ref)]
    else:
        place = [target.commit]
    variables: AbstractContextManager[dict[str, str]] = nullcontext(checkout_folder.PLAIN)
    if inputs.flag("lfs"):
        url, login = source.remote.url(request.repository), source.remote.settings()
        variables = large_files(folder, url, login, source.snapshot, spec.trusted)
    is_cone = inputs.flag("sparse-checkout-cone-mode", default=True)
    with variables as env:
        if spec.trusted and not spec.has_containers:  # A step may have set core.autocrlf.
            env = env | {"GIT_CONFIG_GLOBAL": str(spec.folders.home / ".gitconfig")}
        checkout_folder.write_files(folder, request, is_cone, place, env)


def _ssh_hosts(spec: JobSpec, access: Access) -> tuple[str, ...]:
    """The names by which a submodule's ssh address may mean the forge."""
    if not access.served or not access.forge.startswith("http"):
        return ()
    if access.forge != spec.github("server_url"):
        return (host_of(access.forge),)
    return host_of(access.forge), host_of(spec.github("event", "repository", "ssh_url"))
