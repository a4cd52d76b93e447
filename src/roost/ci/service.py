"""The pull-request service, as the web app sees it."""

from collections.abc import Mapping

from msgspec import Struct

from roost.admission.slots import set_parallel
from roost.ci import log
from roost.ci.launch import launch
from roost.ci.launch.approvals import Approved
from roost.ci.repository_loop import RepositoryLoop
from roost.ci.settings import ServeSettings
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.repository import ServedRepository
from roost.ci.state.server_lock import ServerLock
from roost.ci.state.write_budget import WriteBudget
from roost.config import Config
from roost.errors import RoostError
from roost.expressions.values import lookup, to_string
from roost.forges.base import Forge, ForgeSettings, read_credential
from roost.forges.payloads import PayloadError, PullRequest
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.workflow.events import ACTIVITY_TYPES

NO_LONGER_WAITS = (
    "that commit no longer waits for approval: its pull request has closed or has a newer commit, "
    "or someone has approved it"
)
_SECONDS_TO_STOP = 5
_SECONDS_FOR_AN_OUTCOME = 4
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

    @classmethod
    def of(
        cls, approval_id: str, repository: str, pull: PullRequest, since: float
    ) -> "PendingApproval":
        about = (pull.number, pull.title, pull.author, pull.head.sha, pull.html_url)
        return cls(approval_id, repository, *about, since)


class ApprovalOutcome(Struct, frozen=True):
    """What has come of approving a commit."""

    commit: PendingApproval  # `since` is the time of the approval
    by: str
    is_settled: bool  # False while the server has yet to decide, as when the forge is down
    runs: tuple[str, ...]
    reasons: tuple[str, ...]  # why the rest did not run

    @classmethod
    def of(cls, approval_id: str, repository: str, approved: Approved) -> "ApprovalOutcome":
        approval = approved.approval
        commit = PendingApproval.of(approval_id, repository, approved.pull, approval.time)
        return cls(commit, approval.by, not approved.awaited, approved.runs, approved.reasons)

    @property
    def message(self) -> str:
        if self.reasons:
            which = "not all of it runs" if self.runs else "nothing runs"
            return f"Approved, but {which}: {'; '.join(self.reasons)}."
        if self.is_settled:
            return "Approved. Its run has started."
        return "Approved. Roost is waiting for the forge, to see whether it can run."


class Service:
    """Serves every repository. Any thread may call it; a user's mistake raises RoostError."""

    def __init__(self, home: Home, config: Config, settings: ServeSettings) -> None:
        settings.check()
        self._home = home
        self._settings = settings
        self._forges = {forge.name: _open_forge(forge) for forge in settings.forge}
        self._loops: dict[str, RepositoryLoop] = {}
        budgets = {
            name: WriteBudget(home.root / "serve" / ".writes" / name, forge.write_limits)
            for name, forge in self._forges.items()
        }
        for repository in settings.repository:
            name = settings.forge_of(repository).name
            forge, budget = self._forges[name], budgets[name]
            repo = ServedRepository(home, config, settings, repository, forge, budget)
            self._loops[repository.name.lower()] = RepositoryLoop(repo)
        self._lock: ServerLock | None = None

    @property
    def repositories(self) -> list[ServedRepository]:
        return [loop.repo for loop in self._loops.values()]

    def start(self) -> None:
        """Start the background threads. They report through the logger `roost.ci`."""
        if self._loops:
            self._home.prepare()
            self._lock = ServerLock(self._home.root / "serve" / ".owners")
        set_parallel(self._home, self._settings.parallel)
        for loop in self._loops.values():
            loop.start()

    def stop(self) -> None:
        """Stop the background threads. Runs go on without the server."""
        for loop in self._loops.values():
            loop.stop()
        ended = [loop.has_ended(_SECONDS_TO_STOP) for loop in self._loops.values()]
        if self._lock and all(ended):
            self._lock.release()
            self._lock = None

    def receive_webhook(
        self, forge_name: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, str]:
        """Store a webhook's event, and return an HTTP status and text. 202 means it is on disk."""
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
            loop = self._loops.get(name.lower())
            if not loop or loop.repo.forge is not forge:
                return 200, "ignored: this repository is not served here"
            is_new = False
            for webhook in webhooks:
                delivery = Delivery(event_key(event, webhook.identity), event, webhook.payload)
                loop.comments.receive_webhook(delivery)
                is_new |= loop.reconciler.receive_webhook(delivery)
        except PayloadError as error:
            return 400, str(error)
        except (RoostError, OSError) as error:
            log.error("a webhook could not be stored: %s", error)
            return 503, "the event could not be stored; the server's log says why"
        loop.wake()
        return (202, "stored") if is_new else (200, "stored before")

    def pending_approvals(self) -> list[PendingApproval]:
        return [
            PendingApproval.of(approval_id, loop.repo.name, pull, since)
            for loop in self._loops.values()
            for approval_id, (pull, since) in loop.approvals.waiting().items()
        ]

    def recent_approvals(self) -> list[ApprovalOutcome]:
        return [
            ApprovalOutcome.of(approval_id, loop.repo.name, approved)
            for loop in self._loops.values()
            for approval_id, approved in loop.approvals.recent().items()
        ]

    def approve(self, approval_id: str, by: str) -> ApprovalOutcome:
        """Approve a commit, and wait a little to see what comes of it."""
        for loop in self._loops.values():
            if waiting := loop.approvals.waiting().get(approval_id):
                loop.approvals.give(waiting[0], by)
                loop.wake()
                if approved := loop.approvals.await_outcome(approval_id, _SECONDS_FOR_AN_OUTCOME):
                    return ApprovalOutcome.of(approval_id, loop.repo.name, approved)
        raise RoostError(NO_LONGER_WAITS)

    def dispatch(
        self,
        repository: str,
        workflow_path: str,
        ref: str,
        inputs: Mapping[str, str],
        actor: str = "",
    ) -> str:
        if not (loop := self._loops.get(repository.lower())):
            raise RoostError(f'roost.toml has no [[serve.repository]] named "{repository}"')
        return launch.dispatch(loop.repo, workflow_path, ref, inputs, actor)

    def rerun(self, run: RunRecord, failed_only: bool, actor: str = "") -> str | None:
        """Run an ended run again, and return the new id. None if it is not a forge's run."""
        loop = self._loops.get(run.event.repository.lower())
        if not loop or not loop.repo.has_made(run):
            return None
        return launch.rerun(loop.repo, run, failed_only, actor)


def _open_forge(settings: ForgeSettings) -> Forge:
    """Make a forge's client. Credentials are read now, so a wrong path stops the server early."""
    from roost.forges.gitea import Gitea
    from roost.forges.github import GitHub
    from roost.forges.github_app import signed_jwt

    files = (settings.token_file, settings.bot_token_file, settings.webhook_secret_file)
    own, bot, _ = (read_credential(file) if file else "" for file in files)
    if own and own == bot:
        fault = "bot-token-file holds the same token as token-file"
        raise RoostError(f"the forge {settings.name}: {fault}; jobs must not get the server's own")
    if settings.app_id:
        signed_jwt(settings)
    return Gitea(settings) if settings.kind == "gitea" else GitHub(settings)
