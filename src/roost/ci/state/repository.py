"""One repository that is served: where it lives, and what the server keeps about it."""

from functools import partial

from msgspec.structs import replace

from roost.ci.settings import RepositorySettings, ServeSettings
from roost.ci.state.commands import Command
from roost.ci.state.inbox import Delivery, Inbox, Outcome, event_key
from roost.ci.state.json_store import JsonStore
from roost.ci.state.mirror import Mirror
from roost.ci.state.outbox import Answer, Outbox, Report
from roost.ci.state.write_budget import WriteBudget
from roost.config import Config
from roost.forges.base import Forge
from roost.runs.claims import Claim
from roost.store.files import safe_name
from roost.store.home import Home
from roost.store.record import RunRecord


class ServedRepository:
    """A repository's settings, its forge's client, and its folders under ROOST_HOME/serve."""

    def __init__(
        self,
        home: Home,
        config: Config,
        server_settings: ServeSettings,
        settings: RepositorySettings,
        forge: Forge,
        budget: WriteBudget,
    ) -> None:
        self.home = home
        self.config = config
        self.server_settings = server_settings
        self.settings = settings
        self.forge = forge
        self.forge_settings = server_settings.forge_of(settings)
        self.budget = budget  # the forge's, which its repositories share
        self.name = settings.name
        self.folder = home.root / "serve" / self.forge_settings.name
        self.folder /= safe_name(self.name.lower().replace("/", "+"))
        url, token = f"{forge.url}/{self.name}.git", partial(forge.own_token, self.name)
        self.mirror = Mirror(self.folder / "mirror.git", url, token, config.workflows.accept_keys)
        self.inbox = Inbox(self.folder / "events")
        self.outbox = Outbox(self.folder / "reports", Report)
        self.claims = JsonStore(self.folder / "claims", Claim)
        self.commands = JsonStore(self.folder / "commands" / "waiting", Command)
        self.commands_done = JsonStore(self.folder / "commands" / "done", Outcome)
        self.answers = JsonStore(self.folder / "commands" / "answers", Answer)

    def has_made(self, run: RunRecord) -> bool:
        """Whether the run came from this mirror. A local run may have the same repository name."""
        return run.directory == str(self.mirror.git_dir)

    def receive(self, delivery: Delivery) -> bool:
        """Store the event. False if it has arrived before."""
        if delivery.event == "pull_request" and self.settings.pull_request_target:
            twin = "pull_request_target"  # Forges send no such event of their own.
            self.inbox.add(replace(delivery, key=event_key(twin, delivery.key), event=twin))
        return self.inbox.add(delivery)
