"""actions/checkout. This repository comes from the run's snapshot; others are fetched."""

import os
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.sources.actions import repository_url
from roost.sources.clones import fetch_clone
from roost.sources.git import (
    NO_USER_CONFIG,
    config_variables,
    create_repository,
    git,
    try_git,
    write_refs,
)
from roost.sources.large_files import large_files
from roost.store.files import remove_tree
from roost.store.record import Snapshot
from roost.worker.actions.builtins import Inputs
from roost.worker.output.stream import whole_number
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess

_MAX_SUBMODULE_DEPTH = 10
_ALLOW_FILES = ("protocol.file.allow", "always")


class _Origin(Struct, frozen=True):
    """A bare repository on this machine that stands in for one on the forge."""

    git_dir: Path
    url: str
    snapshot: Snapshot


def checkout(process: StepProcess, inputs: Inputs) -> None:
    job, spec = process.job, process.job.spec
    repository = inputs.text("repository", spec.github("repository"))
    url = f"{spec.github('server_url')}/{repository}"
    wanted = inputs.text("ref")
    token = inputs.text("token", job.secrets.github_token)
    head_repository = spec.github("event", "pull_request", "head", "repo", "full_name")
    if repository.lower() in (spec.github("repository").lower(), head_repository.lower()):
        assert spec.snapshot
        origin = _Origin(spec.run.source, url, spec.snapshot)
        is_of_fork = repository.lower() != spec.github("repository").lower()
        if is_of_fork and wanted == spec.github("event", "pull_request", "head", "ref"):
            wanted = spec.snapshot.head  # The base may have a branch of the same name.
        wanted = _own_ref(process, wanted, spec.snapshot)
    else:
        git_dir, snapshot = fetch_clone(spec.home, job.secrets.actions_url, repository, token)
        origin, wanted = _Origin(git_dir, url, snapshot), wanted or snapshot.head
    ref, commit = _resolve(origin, wanted, repository)

    folder = job.locate(inputs.text("path", "."))
    if not folder.is_relative_to(job.locate(".")):
        raise RoostError(f'the path "{inputs.text("path")}" is outside the workspace')
    index = _make_room(folder, url, inputs.flag("clean", default=True))
    _create_git_dir(process, inputs, folder / ".git", origin, ref, commit, token)
    if index:  # It tells git which of the files there the new commit has dropped.
        (folder / ".git/index").write_bytes(index)
    if inputs.flag("lfs"):
        clone = origin.snapshot.origin
        is_from_forge = origin.git_dir == spec.run.source and not clone
        remote = url if is_from_forge else repository_url(job.secrets.actions_url, repository)
        with large_files(folder, remote, token, clone, spec.trusted) as env:
            _write_files(folder, inputs, env)
    else:
        _write_files(folder, inputs, NO_USER_CONFIG)
    if (submodules := inputs.text("submodules").lower()) in ("true", "recursive"):
        levels = _MAX_SUBMODULE_DEPTH if submodules == "recursive" else 1
        _check_out_submodules(job, folder, origin.snapshot.origin, levels)
    process.outputs |= {"ref": ref and inputs.text("ref", ref), "commit": commit}
    process.log.say(f"Checked out {repository} at {commit[:12]}" + (f" ({ref})" if ref else ""))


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


def _resolve(origin: _Origin, wanted: str, repository: str) -> tuple[str, str]:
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
    process: StepProcess,
    inputs: Inputs,
    git_dir: Path,
    origin: _Origin,
    ref: str,
    commit: str,
    token: str,
) -> None:
    """Writes .git, borrowing objects rather than copying them, so that only the files cost."""
    usual_depth = "0" if inputs.version < (2, 0) else "1"
    snapshot, depth = origin.snapshot, whole_number(inputs.text("fetch-depth", usual_depth)) or 0
    create_repository(git_dir, snapshot.objects, bare=False)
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
        'remote "origin"': {"url": origin.url, "fetch": "+refs/heads/*:refs/remotes/origin/*"},
        # Git adds ".git" where it has to, so both spellings of the address arrive here.
        f"url {_quoted(str(origin.git_dir).removesuffix('.git'))}": {"insteadOf": origin.url},
    }
    if is_branch:
        branch = ref.removeprefix("refs/heads/")
        sections[f"branch {_quoted(branch)}"] = {"remote": "origin", "merge": ref}
    if token and inputs.flag("persist-credentials", default=True):
        # Only a token lets a push out. It travels in the environment, never in this file.
        process.log.masker.add(token)
        process.job.variables["ROOST_CHECKOUT_TOKEN"] = token
        answer = "echo username=x-access-token; echo password=$ROOST_CHECKOUT_TOKEN"
        sections[f"url {_quoted(origin.url)}"] = {"pushInsteadOf": origin.url}
        sections[f"credential {_quoted(origin.url)}"] = {"helper": f"!f() {{ {answer}; }}; f"}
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


def _check_out_submodules(job: JobContext, folder: Path, local_clone: str, levels: int) -> None:
    """Clones each submodule: from the user's own checkout of it, if there is one."""
    listing = try_git(folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$") or ""
    for key, path in (entry.split("\n", 1) for entry in listing.split("\0")[:-1]):
        if not git(folder, "ls-files", "--stage", "--", f":(literal){path}").startswith("160000"):
            continue
        local = Path(local_clone, path) if local_clone else None
        settings = []
        if local and (local / ".git").exists() and job.spec.trusted:
            url_key = key.removesuffix("path") + "url"
            settings = [_ALLOW_FILES, (url_key, str(local))]
        else:
            mirror, server = job.secrets.actions_url, job.spec.github("server_url")
            if mirror.startswith("file:") and job.spec.trusted:
                settings = [_ALLOW_FILES]
            for prefix in (f"{server}/", "git@github.com:"):
                settings.append((f"url.{mirror}/.insteadOf", prefix))
        git(folder, "submodule", "--quiet", "init", "--", path, env=NO_USER_CONFIG)
        update = ("submodule", "--quiet", "update", "--checkout", "--", path)
        git(folder, *update, env=config_variables(settings))
        if levels > 1:
            _check_out_submodules(job, folder / path, str(local or ""), levels - 1)
