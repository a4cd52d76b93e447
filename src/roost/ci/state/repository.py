"""One repository that is served: where it lives, and what the server keeps about it."""

from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.ci.settings import RepositorySettings, ServeSettings
from roost.ci.state.inbox import Delivery, Inbox, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.mirror import Mirror
from roost.ci.state.outbox import Outbox
from roost.config import Config
from roost.forges.base import Forge
from roost.runs.claims import Claim
from roost.store.files import safe_name
from roost.store.home import Home
from roost.store.record import RunRecord


class ServedRepository(Struct, frozen=True):
    home: Home
    config: Config
    site: ServeSettings
    settings: RepositorySettings
    forge: Forge
    folder: Path
    mirror: Mirror
    inbox: Inbox
    outbox: Outbox

    @classmethod
    def open(
        cls,
        home: Home,
        config: Config,
        site: ServeSettings,
        settings: RepositorySettings,
        forge: Forge,
    ) -> "ServedRepository":
        name = settings.name
        folder = home.root / "serve" / site.forge_of(settings).name
        folder /= safe_name(name.lower().replace("/", "+"))
        url, token = f"{forge.url}/{name}.git", partial(forge.own_token, name)
        mirror = Mirror(folder / "mirror.git", url, token)
        inbox, outbox = Inbox(folder / "events"), Outbox(folder / "reports")
        return cls(home, config, site, settings, forge, folder, mirror, inbox, outbox)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def claims(self) -> JsonStore[Claim]:
        return JsonStore(self.folder / "claims", Claim)

    def has_made(self, run: RunRecord) -> bool:
        """A local run may have the repository's name too."""
        return run.directory == str(self.mirror.git_dir)

    def receive(self, delivery: Delivery) -> bool:
        """Stores the event. False if it has arrived before."""
        if delivery.event == "pull_request" and self.settings.pull_request_target:
            twin = "pull_request_target"  # Forges send no such event of their own.
            self.inbox.add(replace(delivery, key=event_key(twin, delivery.key), event=twin))
        return self.inbox.add(delivery)
