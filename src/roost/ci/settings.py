"""The `[serve]` table of roost.toml."""

from typing import Annotated

from msgspec import Meta

from roost.config import Section
from roost.errors import RoostError, suggest
from roost.forges.base import Access, ForgeSettings, Url
from roost.planning.runners import Count


class RepositorySettings(Section, frozen=True):
    """A `[[serve.repository]]`."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*/[\w.-]*\w[\w.-]*$")]
    forge: str = ""  # needed only where there are several
    secret_file: str = ""
    vars: dict[str, str] = {}
    public: bool = False  # Anybody may read its runs, while the forge says that it is public.
    pull_request_target: bool = False
    workflow_run: bool = False  # The server's own runs cause that event.
    # The most that an App's token may do, and what it may do where a workflow does not say.
    permissions: dict[str, Access] = {}


class ForkSettings(Section, frozen=True):
    """Caps on each job of a fork's pull request."""

    max_gpus: Annotated[int, Meta(ge=0)] = 1
    max_minutes: Count = 60


class ServeSettings(Section, frozen=True):
    """Where the server listens, and the forges and repositories that it serves."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8400
    url: Url = ""  # where people reach the dashboard
    allowed_hosts: tuple[str, ...] = ()
    parallel: Count | None = None  # local jobs at once, over all its runs
    forge: tuple[ForgeSettings, ...] = ()
    repository: tuple[RepositorySettings, ...] = ()
    forks: ForkSettings = ForkSettings()

    @property
    def public_url(self) -> str:
        """The address that statuses link to. Without `url`, it suits people who use a tunnel."""
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(self.host, self.host)
        address = f"[{host}]" if ":" in host else host
        return self.url.rstrip("/") or f"http://{address}:{self.port}"

    def forge_of(self, repository: RepositorySettings) -> ForgeSettings:
        by_name = {forge.name: forge for forge in self.forge}
        if not repository.forge and len(self.forge) == 1:
            return self.forge[0]
        if repository.forge not in by_name:
            hint = suggest(repository.forge, by_name) or "add a [[serve.forge]] to roost.toml"
            fault = f'the unknown forge "{repository.forge}"' if repository.forge else "no forge"
            raise RoostError(f"the repository {repository.name} names {fault}; {hint}")
        return by_name[repository.forge]

    def check(self) -> None:
        """Refuse what shows to be wrong only once the site's and the user's files are merged."""
        for kind, tables in (("forge", self.forge), ("repository", self.repository)):
            names = [table.name.lower() for table in tables]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise RoostError(f'roost.toml has two [[serve.{kind}]] tables named "{twice}"')
        for repository in self.repository:
            self.forge_of(repository)
