"""The header that actions/checkout leaves for later git commands, and its removal."""

import fnmatch
import os
import re
from base64 import b64encode
from contextlib import suppress
from pathlib import Path, PurePosixPath

from roost.executors.base import JobFolders
from roost.sources.git import add_config, config_text
from roost.store.files import write_whole
from roost.worker.runtime.step_process import StepProcess
from roost.worker.runtime.traces import Login

_FILES = "git-credentials-*.config"
_LINES = re.compile(
    rb"^[ \t]*(extraheader *= *(\"?authorization:.*)?|path *=.*/git-credentials-[^/\n]*)\n",
    re.IGNORECASE | re.MULTILINE,
)


class Credentials:
    """One checkout's header. It is empty without a token, so that scripts can still unset it."""

    def __init__(self, process: StepProcess, server: str, token: str, in_own_file: bool) -> None:
        self._job, self._login = process.job, Login(server, token, in_own_file)
        self._job.traces.logins.append(self._login)
        self._settings = [(f"http.{server}/.extraheader", "")]
        if token:
            encoded = b64encode(f"x-access-token:{token}".encode()).decode()
            process.log.masker.add(encoded)
            self._settings = [
                (f"http.{server}/.extraheader", f"AUTHORIZATION: basic {encoded}"),
                # After a redirect, git would go on sending the header, to whichever host that is.
                (f"http.{server}/.followRedirects", "false"),
            ]
        self._file = ""  # as the job sees it
        if in_own_file:
            name = _FILES.replace("*", os.urandom(16).hex())
            self._file = f"{self._job.variables['RUNNER_TEMP']}/{name}"
            on_host = Path(process.host_path(name))
            write_whole(on_host, config_text(self._settings))
            self._job.cleanup.callback(_remove_file, on_host)

    def persist(self, git_dir: Path, with_worktrees: bool = False) -> None:
        """Gives the header to a repository, until the job ends."""
        self._job.cleanup.callback(remove_credentials, git_dir)
        self._login.git_dirs[os.path.relpath(git_dir, self._job.spec.folders.root)] = with_worktrees
        add_config(
            git_dir, self._includes(git_dir, with_worktrees) if self._file else self._settings
        )

    def _includes(self, git_dir: Path, with_worktrees: bool) -> list[tuple[str, str]]:
        """Refers to the file, by the paths of the job and by those of its container actions."""
        inside = self._job.executor.inside(git_dir)
        in_action = PurePosixPath("/github/workspace", os.path.relpath(inside, self._job.workspace))
        files = {inside: self._file, in_action: f"/github/runner_temp/{Path(self._file).name}"}
        endings = ("", "/worktrees/*") if with_worktrees else ("",)
        return [
            (f"includeIf.gitdir:{folder}{ending}.path", file)
            for folder, file in files.items()
            for ending in endings
        ]


def log_in_again(process: StepProcess, login: Login) -> None:
    """Gives back the credentials that were removed when an earlier attempt ended."""
    credentials = Credentials(process, login.server, login.token, login.in_own_file)
    for folder, with_worktrees in login.git_dirs.items():
        if (git_dir := process.job.spec.folders.root / folder).is_dir():
            remove_credentials(git_dir)  # That attempt may have been killed.
            credentials.persist(git_dir, with_worktrees)


def remove_credentials(git_dir: Path) -> None:
    """Takes the header out of a repository and its submodules. It runs no git, and follows no
    link, since the repository's settings are the job's."""
    if git_dir.resolve() != git_dir.parent.resolve() / git_dir.name:
        return
    for folder, subfolders, names in os.walk(git_dir):
        config = Path(folder, "config")
        if "HEAD" in names:
            subfolders[:] = {"modules"}.intersection(subfolders)
        with suppress(OSError):
            if config.is_file() and not config.is_symlink():
                content, count = _LINES.subn(b"", config.read_bytes())
                if count:
                    write_whole(config, content)


def remove_all_credentials(folders: JobFolders) -> None:
    """Takes the header out of all of a job's repositories, also those that it moved or copied."""
    for top in (folders.work, folders.home):
        for folder, subfolders, names in os.walk(top):
            if ".git" in subfolders:
                subfolders.remove(".git")
                remove_credentials(Path(folder, ".git"))
            for name in fnmatch.filter(names, _FILES):
                _remove_file(Path(folder, name))


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
