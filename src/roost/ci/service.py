"""All that the web app asks of pull-request CI. Every method is safe to call from any thread."""

from collections.abc import Mapping

from msgspec import Struct

from roost.ci.launch import launch
from roost.ci.repository_loop import Watcher
from roost.ci.settings import ForgeSettings, ServeSettings, read_credential
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.json_store import log
from roost.ci.state.repository import ServedRepository
from roost.ci.state.server_lock import Ownership
from roost.config import Config
from roost.errors import RoostError
from roost.expressions.values import lookup, to_string
from roost.forges.base import Forge
from roost.forges.payloads import PayloadError
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.workflow.events import ACTIVITY_TYPES
from roost.workflow.model import Parameter
from roost.workflow.nodes import written

_SECONDS_TO_STOP = 5
# The server makes these itself, where they apply.
_NOT_BY_WEBHOOK = ("pull_request_target", "schedule", "workflow_call", "workflow_dispatch")


class PendingApproval(Struct, frozen=True):
    """A commit of a fork's pull request that waits for a maintainer."""

    id: str
    repository: str
    number: int
    title: str
    author: str
    sha: str
    url: str  # of the pull request
    since: float


class DispatchInput(Struct, frozen=True):
    name: str
    type: str  # string, boolean, number, choice or environment
    required: bool
    default: str
    options: tuple[str, ...]
    description: str

    @classmethod
    def of(cls, parameter: Parameter) -> "DispatchInput":
        return cls(
            name=parameter.name,
            type=parameter.type,
            required=parameter.required,
            default=written(parameter.default),
            options=tuple(option.text for option in parameter.options),
            description=parameter.description,
        )


class Dispatchable(Struct, frozen=True):
    repository: str
    path: str
    name: str
    default_ref: str  # the default branch's name
    inputs: tuple[DispatchInput, ...]


class Service:
    """Methods raise RoostError for what the user can put right."""

    def __init__(self, home: Home, config: Config, settings: ServeSettings) -> None:
        settings.check()
        self._home = home
        self._settings = settings
        self._forges = {forge.name: _open_forge(forge) for forge in settings.forge}
        self._watchers: dict[str, Watcher] = {}
        for repository in settings.repository:
            forge = self._forges[settings.forge_of(repository).name]
            project = ServedRepository.open(home, config, settings, repository, forge)
            self._watchers[repository.name.lower()] = Watcher(project)
        self._ownership: Ownership | None = None

    def start(self) -> None:
        """Starts the background threads. They report through the logger `roost.ci`."""
        if self._watchers:
            self._home.prepare()
            self._ownership = Ownership(self._home.root / "serve" / ".owners")
        for watcher in self._watchers.values():
            watcher.start()

    def stop(self) -> None:
        """Runs go on without the server."""
        for watcher in self._watchers.values():
            watcher.stop()
        ended = [watcher.has_ended(_SECONDS_TO_STOP) for watcher in self._watchers.values()]
        if self._ownership and all(ended):
            self._ownership.release()
            self._ownership = None

    def receive_webhook(
        self, forge_name: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, str]:
        """An HTTP status and a line for the forge's log. A 2xx means that the event is on disk."""
        if not any(f.name == forge_name and f.webhook_secret_file for f in self._settings.forge):
            return 404, "no forge of that name takes webhooks"
        forge, headers = self._forges[forge_name], {k.lower(): v for k, v in headers.items()}
        try:
            if not forge.is_signed(headers, body):
                return 401, "the signature is missing or wrong; check the webhook's secret"
            webhooks = forge.read_webhook(headers, body)
            event = webhooks[0].event
            if event not in ACTIVITY_TYPES or event in _NOT_BY_WEBHOOK:
                return 200, "ignored: no workflow runs on this event"
            name = to_string(lookup(webhooks[0].payload, "repository", "full_name"))
            watcher = self._watchers.get(name.lower())
            if not watcher or watcher.project.forge is not forge:
                return 200, "ignored: this repository is not served here"
            is_new = False
            for webhook in webhooks:
                delivery = Delivery(event_key(event, webhook.identity), event, webhook.payload)
                is_new |= watcher.catching_up.receive_webhook(delivery)
        except PayloadError as error:
            return 400, str(error)
        except (RoostError, OSError) as error:
            log.error("a webhook could not be stored: %s", error)
            return 503, "the event could not be stored; the server's log says why"
        watcher.wake()
        return (202, "stored") if is_new else (200, "stored before")

    def pending_approvals(self) -> list[PendingApproval]:
        return [
            PendingApproval(
                id=approval_id,
                repository=watcher.project.name,
                number=pull.number,
                title=pull.title,
                author=pull.author,
                sha=pull.head.sha,
                url=pull.html_url,
                since=since,
            )
            for watcher in self._watchers.values()
            for approval_id, (pull, since) in watcher.approvals.waiting().items()
        ]

    def approve(self, approval_id: str, by: str) -> None:
        for watcher in self._watchers.values():
            if waiting := watcher.approvals.waiting().get(approval_id):
                watcher.approvals.give(waiting[0], by)
                watcher.wake()
                return
        raise RoostError("that commit no longer waits for approval")

    def dispatchable(self) -> list[Dispatchable]:
        """As each default branch had them when it was last fetched."""
        found = []
        for project in (watcher.project for watcher in self._watchers.values()):
            mirror = project.mirror
            for file in mirror.workflows(sha) if (sha := mirror.default_commit()) else ():
                workflow = None if file.errors else file.workflow
                if workflow and (trigger := workflow.triggers.get("workflow_dispatch")):
                    inputs = tuple(map(DispatchInput.of, trigger.inputs))
                    ref = mirror.default_branch
                    found.append(Dispatchable(project.name, file.path, workflow.name, ref, inputs))
        return found

    def dispatch(
        self, repository: str, workflow_path: str, ref: str, inputs: Mapping[str, str]
    ) -> str:
        if not (watcher := self._watchers.get(repository.lower())):
            raise RoostError(f'roost.toml has no [[serve.repository]] named "{repository}"')
        return launch.dispatch(watcher.project, workflow_path, ref, inputs)

    def rerun(self, run: RunRecord, failed_only: bool) -> str | None:
        """Run an ended run again, and return the new id. None if it is not a forge's run."""
        watcher = self._watchers.get(run.event.repository.lower())
        if not watcher or not watcher.project.has_made(run):
            return None
        return launch.rerun(watcher.project, run, failed_only)


def _open_forge(settings: ForgeSettings) -> Forge:
    """Reads each credential once, so that a wrong path stops the server at its start."""
    from roost.forges.gitea import Gitea
    from roost.forges.github import GitHub
    from roost.forges.github_app import signed_claim

    files = (settings.token_file, settings.bot_token_file, settings.webhook_secret_file)
    own, bot, _ = (read_credential(file) if file else "" for file in files)
    if own and own == bot:
        fault = "bot-token-file holds the same token as token-file"
        raise RoostError(f"the forge {settings.name}: {fault}; jobs must not get the server's own")
    if settings.app_id:
        signed_claim(settings)
    return Gitea(settings) if settings.kind == "gitea" else GitHub(settings)
