"""The `[serve]` table of roost.toml."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from roost.config import Section, expand_path
from roost.errors import RoostError, suggest
from roost.forges.base import Access, UnavailableError
from roost.planning.runners import Count

_Url: TypeAlias = Annotated[str, Meta(pattern=r"^(https?://[^\s/@?#]+(/[^\s?#]*)?)?$")]


class ForgeSettings(Section, frozen=True):
    """A `[[serve.forge]]`. Credentials are named by file, so roost.toml can be read by all."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
    kind: Literal["github", "gitea"]
    url: _Url = ""
    api_url: _Url = ""
    token_file: str = ""
    app_id: int | str = ""
    app_key_file: str = ""
    bot_token_file: str = ""
    webhook_secret_file: str = ""  # without one, the forge is polled
    poll_seconds: Annotated[float, Meta(gt=0)] = 30
    seconds_between_writes: Annotated[float, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.kind == "gitea" and (self.app_id or not self.url):
            raise ValueError("a Gitea needs url and token-file, and has no Apps")
        if bool(self.app_id) != bool(self.app_key_file):
            raise ValueError("an App needs both app-id and app-key-file")
        if bool(self.app_id) == bool(self.token_file):
            raise ValueError("give either token-file, or app-id and app-key-file")


class RepositorySettings(Section, frozen=True):
    """A `[[serve.repository]]`."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*/[\w.-]*\w[\w.-]*$")]
    forge: str = ""  # needed only where there are several
    secret_file: str = ""
    vars: dict[str, str] = {}
    pull_request_target: bool = False
    # The most that an App's token may do, and what it may do where a workflow does not say.
    permissions: dict[str, Access] = {}


class ForkSettings(Section, frozen=True):
    """Caps on each job of a fork's pull request."""

    max_gpus: Annotated[int, Meta(ge=0)] = 1
    max_minutes: Count = 60


class ServeSettings(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8400
    url: _Url = ""  # where people reach the dashboard
    allowed_hosts: tuple[str, ...] = ()
    forge: tuple[ForgeSettings, ...] = ()
    repository: tuple[RepositorySettings, ...] = ()
    forks: ForkSettings = ForkSettings()

    @property
    def public_url(self) -> str:
        """What statuses link to. Without `url`, it suits people who come through a tunnel."""
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(self.host, self.host)
        return self.url.rstrip("/") or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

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
        """What can be judged only once the site's and the user's files are merged."""
        for kind, tables in (("forge", self.forge), ("repository", self.repository)):
            names = [table.name.lower() for table in tables]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise RoostError(f'roost.toml has two [[serve.{kind}]] tables named "{twice}"')
        for repository in self.repository:
            self.forge_of(repository)


def read_credential(file: str) -> str:
    """Read at each use, so that a credential can be replaced while the server runs."""
    path = expand_path(file)
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UnavailableError(f"cannot read the credential {path}: {error.strerror}") from None
    if not text:
        raise UnavailableError(f"the credential {path} is empty")
    return text
