"""actions/checkout. This repository comes from the run's snapshot; others are fetched."""

import os
from itertools import count
from pathlib import Path

from roost.errors import RoostError
from roost.sources.clones import Clone, fetch_clone
from roost.sources.git import (
    NO_USER_CONFIG,
    create_repository,
    git,
    object_format,
    try_git,
    write_refs,
)
from roost.sources.large_files import large_files
from roost.sources.remotes import GITHUB_URL, Access, credential_helper, host_of, without_password
from roost.store.files import refresh_tree, remove_tree
from roost.store.record import Snapshot
from roost.worker.actions.builtins import Inputs
from roost.worker.actions.builtins.submodules import Submodules
from roost.worker.forge_access import checkout_access, is_own_repository
from roost.worker.output.stream import whole_number
from roost.worker.runtime.step_process import StepProcess

_MAX_SUBMODULE_DEPTH = 10


def checkout(process: StepProcess, inputs: Inputs) -> None:
    job, spec = process.job, process.job.spec
    repository = inputs.text("repository", spec.github("repository"))
    wanted, server = inputs.text("ref"), inputs.text("github-server-url")
    access = checkout_access(spec, job.secrets, inputs.text("token"), server)
    if access.token:
        process.log.masker.add(access.token)
    if is_own_repository(spec, access, repository):
        assert spec.snapshot
        origin = Clone(spec.run.source, access.for_repository(repository)[0], spec.snapshot)
        is_of_fork = repository.lower() != spec.github("repository").lower()
        if is_of_fork and wanted == spec.github("event", "pull_request", "head", "ref"):
            wanted = spec.snapshot.head  # The base may have a branch of the same name.
        wanted = _own_ref(process, wanted, spec.snapshot)
    else:
        origin = fetch_clone(spec.home, access, repository)
        wanted = wanted or origin.snapshot.head
    if spec.runner.backend == "slurm":
        _find_late_objects(origin)
    ref, commit = _resolve(origin, wanted, repository)

    folder = job.locate(inputs.text("path", "."))
    if not folder.is_relative_to(job.locate(".")):
        raise RoostError(f'the path "{inputs.text("path")}" is outside the workspace')
    # A mirror stands for github.com, and a folder is no address to give a job.
    is_from_forge = origin.remote.server == access.forge and access.forge.startswith("http")
    address = access.forge if is_from_forge else GITHUB_URL
    url = without_password(f"{address}/{repository}")
    token = access.token if address == access.forge else ""
    index = _make_room(folder, url, inputs.flag("clean", default=True))
    _create_git_dir(inputs, folder / ".git", origin, url, ref, commit)
    if token and inputs.flag("persist-credentials", default=True):
        _persist_token(folder / ".git", url, token, job.variables)
    if index:  # It tells git which of the files there the new commit has dropped.
        (folder / ".git/index").write_bytes(index)
    if inputs.flag("lfs"):
        remote, clone = origin.remote, origin.snapshot.origin
        lfs = large_files(folder, remote.url(repository), remote.settings(), clone, spec.trusted)
        with lfs as env:
            _write_files(folder, inputs, env)
    else:
        _write_files(folder, inputs, NO_USER_CONFIG)
    if (wanted_submodules := inputs.text("submodules").lower()) in ("true", "recursive"):
        levels = _MAX_SUBMODULE_DEPTH if wanted_submodules == "recursive" else 1
        is_from_mirror = not (access.served and is_from_forge)
        hosts = _ssh_hosts(process, access)
        submodules = Submodules(access, job.secrets.actions_url, hosts, is_from_mirror)
        submodules.check_out(folder, origin.snapshot.origin, levels)
    process.outputs |= {"ref": ref and inputs.text("ref", ref), "commit": commit}
    process.log.say(f"Checked out {repository} at {commit[:12]}" + (f" ({ref})" if ref else ""))


def _find_late_objects(origin: Clone) -> None:
    """A node may remember that an object was missing: git looks for each before it stores it."""
    snapshot = origin.snapshot
    if try_git(origin.git_dir, "rev-list", "--objects", "--quiet", "-1", snapshot.commit) is None:
        refresh_tree(Path(snapshot.objects))


def _ssh_hosts(process: StepProcess, access: Access) -> tuple[str, ...]:
    """The names by which a submodule's ssh address may mean the forge."""
    github = process.job.spec.github
    if not access.served or not access.forge.startswith("http"):
        return ()
    if access.forge != github("server_url"):
        return (host_of(access.forge),)
    return host_of(access.forge), host_of(github("event", "repository", "ssh_url"))


def _write_files(folder: Path, inputs: Inputs, env: dict[str, str]) -> None:
    if patterns := "\n".join(inputs.lines("sparse-checkout")):
        mode = "--cone" if inputs.flag("sparse-checkout-cone-mode", default=True) else "--no-cone"
        git(folder, "sparse-checkout", "set", mode, "--stdin", env=env, stdin=patterns)
    git(folder, "reset", "--quiet", "--hard", env=env)


def _own_ref(process: StepProcess, wanted: str, snapshot: Snapshot) -> str:
    """The ref to check out. A payload's commits and branches may stand for the working tree."""
    github = process.job.spec.github
    head = ("event", "pull_request", "head")
    if not wanted:
        return github("ref")
    if wanted in (github(*head, "sha"), github("event", "after")):
        return snapshot.head
    if wanted == github(*head, "ref") and f"refs/heads/{wanted}" not in snapshot.refs:
        return snapshot.head
    return wanted


def _resolve(origin: Clone, wanted: str, repository: str) -> tuple[str, str]:
    """The full name of the ref, if it is one, and its commit."""
    names = (wanted, f"refs/heads/{wanted}", f"refs/tags/{wanted}", f"refs/{wanted}")
    ref = next((name for name in names if name in origin.snapshot.refs), "")
    revision = f"{origin.snapshot.refs.get(ref, wanted)}^{{commit}}"
    commit = try_git(origin.git_dir, "rev-parse", "--verify", "--end-of-options", revision)
    if commit is None:
        raise RoostError(f'{repository} has no branch, tag or commit "{wanted}"')
    return ref, commit


def _make_room(folder: Path, url: str, clean: bool) -> bytes:
    """Empties the folder, unless `clean: false` keeps a checkout of `url`. Returns its index."""
    folder.mkdir(parents=True, exist_ok=True)
    git_dir = folder / ".git"
    keeps_files = not clean and f"url = {_quoted(url)}".encode() in _plain_file(git_dir / "config")
    was_sparse = (git_dir / "info/sparse-checkout").exists()
    index = _plain_file(git_dir / "index") if keeps_files and not was_sparse else b""
    for name in [".git"] if keeps_files else os.listdir(folder):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            remove_tree(folder / name)
        else:
            (folder / name).unlink()
    return index


def _plain_file(path: Path) -> bytes:
    is_linked = path.is_symlink() or path.parent.is_symlink()
    return path.read_bytes() if path.is_file() and not is_linked else b""


def _create_git_dir(
    inputs: Inputs, git_dir: Path, origin: Clone, url: str, ref: str, commit: str
) -> None:
    """Writes .git, borrowing objects rather than copying them, so that only the files cost."""
    usual_depth = "0" if inputs.version < (2, 0) else "1"
    snapshot, depth = origin.snapshot, whole_number(inputs.text("fetch-depth", usual_depth)) or 0
    create_repository(git_dir, snapshot.objects, False, object_format(commit))
    refs, with_tags = {}, not depth or inputs.flag("fetch-tags")
    for name, sha in snapshot.refs.items():
        if name.startswith("refs/heads/"):
            refs[name.replace("refs/heads/", "refs/remotes/origin/", 1)] = sha
        elif name.startswith("refs/pull/"):
            refs |= {name.replace("refs/", "refs/remotes/", 1): sha} if name == ref else {}
        elif name == ref or with_tags or not name.startswith("refs/tags/"):
            refs[name] = sha
    is_branch = ref.startswith("refs/heads/")
    boundary = _boundary(origin.git_dir, commit, depth) if depth else []
    write_refs(git_dir, refs | ({ref: commit} if is_branch else {}), [*boundary, *snapshot.shallow])
    (git_dir / "HEAD").write_text(f"ref: {ref}\n" if is_branch else f"{commit}\n")

    sections = {
        'remote "origin"': {"url": url, "fetch": "+refs/heads/*:refs/remotes/origin/*"},
        # Git adds ".git" where it has to, so both spellings of the address arrive here.
        f"url {_quoted(str(origin.git_dir).removesuffix('.git'))}": {"insteadOf": url},
    }
    if is_branch:
        branch = ref.removeprefix("refs/heads/")
        sections[f"branch {_quoted(branch)}"] = {"remote": "origin", "merge": ref}
    _add_config(git_dir, sections)


def _persist_token(git_dir: Path, url: str, token: str, variables: dict[str, str]) -> None:
    """Lets a push out to the forge. The token travels in the environment, never in a file."""
    # Each token has a variable of its own, or one checkout would send another's to its server.
    names = (f"ROOST_CHECKOUT_TOKEN{f'_{number}' if number else ''}" for number in count())
    name = next(name for name in names if variables.get(name, token) == token)
    variables[name] = token
    sections = {
        f"url {_quoted(url)}": {"pushInsteadOf": url},
        f"credential {_quoted(url)}": {"helper": credential_helper(name)},
    }
    _add_config(git_dir, sections)


def _add_config(git_dir: Path, sections: dict[str, dict[str, str]]) -> None:
    with open(git_dir / "config", "a") as config:
        for section, settings in sections.items():
            config.write(f"[{section}]\n")
            config.writelines(f"\t{key} = {_quoted(value)}\n" for key, value in settings.items())


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", ""))


def _boundary(git_dir: Path, commit: str, depth: int) -> list[str]:
    """The commits at which a clone of this depth would be cut off."""
    listing = git(git_dir, "rev-list", "--parents", *(["-1"] if depth == 1 else []), commit)
    parents = {line[: len(commit)]: line.split()[1:] for line in listing.splitlines()}
    level, seen = {commit}, {commit}
    for _ in range(min(depth - 1, len(parents))):
        level = {parent for sha in level for parent in parents[sha]} - seen
        seen |= level
    return sorted(sha for sha in level if parents[sha])
