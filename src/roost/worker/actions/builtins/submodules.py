"""The submodules of actions/checkout."""

import re
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.sources.git import NO_USER_CONFIG, GitError, git, try_git
from roost.sources.remotes import GITHUB_URL, Access, host_of, is_folder, without_password
from roost.store.files import remove_tree

_ALLOW_FILES = ("protocol.file.allow", "always")
# The logins and keys of the user that Roost runs as are not a fork's to use.
_AS_NOBODY = (("credential.helper", ""), ("protocol.ssh.allow", "never"))
_SSH_SERVER = re.compile(r"(?:git\+)?ssh://[^/]+/|[^/]+:(?!//)/?")


class Submodules(Struct, frozen=True):
    """Clones a checkout's submodules. Git shows the token to those on the forge, and no other."""

    access: Access
    mirror: str
    ssh_hosts: tuple[str, ...]  # the forge's names, under `roost serve`
    is_from_mirror: bool  # whether https://github.com means the mirror, as it does over ssh

    def check_out(self, folder: Path, local_clone: str, levels: int) -> None:
        """Clones each submodule: from the user's own checkout of it, if there is one."""
        listing = try_git(folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
        for key, path in (entry.split("\n", 1) for entry in (listing or "").split("\0")[:-1]):
            staged = git(folder, "ls-files", "--stage", "--", f":(literal){path}")
            if not staged.startswith("160000"):
                continue
            git(folder, "submodule", "--quiet", "init", "--", path, env=NO_USER_CONFIG)
            url_key = key.removesuffix("path") + "url"
            local = Path(local_clone, path) if local_clone else None
            if local and (local / ".git").exists() and self.access.trusted:
                settings = [_ALLOW_FILES, (url_key, str(local))]
            else:
                settings = self._settings_for(git(folder, "config", "--get", url_key))
            self._update(folder, path, settings)
            if levels > 1:
                self.check_out(folder / path, str(local or ""), levels - 1)

    def _settings_for(self, url: str) -> list[tuple[str, str]]:
        access = self.access
        settings = [] if access.trusted else list(_AS_NOBODY)
        if is_folder(self.mirror) and access.trusted:
            settings.append(_ALLOW_FILES)
        if ssh := _SSH_SERVER.match(url):
            if host_of(url) in self.ssh_hosts:
                settings.append((f"url.{access.forge}/.insteadOf", ssh[0]))
            elif ssh[0] == "git@github.com:":
                settings.append((f"url.{self.mirror}/.insteadOf", ssh[0]))
        elif self.is_from_mirror:
            settings.append((f"url.{self.mirror}/.insteadOf", f"{GITHUB_URL}/"))
        return settings

    def _update(self, folder: Path, path: str, settings: list[tuple[str, str]]) -> None:
        update = ("submodule", "--quiet", "update", "--checkout", "--", path)
        try:
            self.access.at_forge.git(folder, *update, settings=settings, timeout=None)
        except GitError as error:
            # The log of an error of git-lfs lists its variables, token and all.
            git_dir = git(folder, "rev-parse", "--absolute-git-dir")
            for logs in list(Path(git_dir).glob("modules/**/lfs/logs")):
                remove_tree(logs)
            message = f"cannot fetch the submodule {path}: {error}"
            raise RoostError(without_password(message)) from None
