"""The event that starts a run, and the `github` context that follows from it."""

from typing import Literal, TypeAlias

from msgspec import Struct

from roost.expressions.values import Object, is_primitive, lookup, to_string
from roost.workflow.events import PULL_REQUEST_EVENTS
from roost.workflow.model import Workflow

SERVER_URL, API_URL = "https://github.com", "https://api.github.com"
# These take their commit and their workflows from the pull request itself.
ON_THE_MERGE = ("pull_request", "pull_request_review", "pull_request_review_comment")
ABOUT_PULL_REQUESTS = (*ON_THE_MERGE, "pull_request_target")
_ON_THEIR_OWN_REF = (
    *("push", "create", "release", "merge_group", "deployment", "deployment_status"),
    *("workflow_dispatch", "workflow_call"),
)
# Where a commit is on its event's branch. With `--ref` or a detached HEAD, it may not be the tip.
Standing: TypeAlias = Literal["tip", "behind", "off"]


def runs_on_default_branch(event: str) -> bool:
    """Whether the event's ref, commit and workflow files are the default branch's."""
    return event not in (*ON_THE_MERGE, *_ON_THEIR_OWN_REF)


class Event(Struct, frozen=True):
    """What started a run, whether a forge sent it or Roost simulated it."""

    name: str
    payload: Object
    repository: str  # owner/name
    ref: str
    sha: str
    actor: str
    changed_files: tuple[str, ...] | None = None  # None lets every path filter pass
    server_url: str = SERVER_URL
    api_url: str = API_URL
    level: int = 0  # how many `workflow_run` events, one after another, have led to its run
    triggering_actor: str = ""  # who ran it again
    # Earlier releases stored none of these. A forge's event has only `tree`.
    head: str = ""  # the user's own commit that it runs on, without any edits or merge
    has_edits: bool = False  # It runs uncommitted changes.
    tree: str = ""  # of its commit
    base: str = ""  # the branch that it is compared with
    standing: Standing = "tip"

    @property
    def started_by(self) -> str:
        return self.triggering_actor or self.actor

    @property
    def branch(self) -> str:
        """The short name of its branch or tag. For a pull request, that of its head."""
        return self.read("pull_request", "head", "ref") or self.ref.split("/", 2)[-1]

    @property
    def subject(self) -> str:
        """The pull request's title, or the first line of the commit's message."""
        text = self.read("pull_request", "title") or self.read("head_commit", "message")
        return text.partition("\n")[0]

    @property
    def other_code(self) -> str:
        """Stands for a change that a job on the default branch may fetch by itself, if any."""
        match self.name:
            case "pull_request_target":
                return self.read("pull_request", "head", "sha")
            case "issue_comment":
                return f"comment {self.read('comment', 'id')}"
            case "workflow_run" if (sha := self.read("workflow_run", "head_sha")) != self.sha:
                return sha
        return ""

    def read(self, *keys: str) -> str:
        """A field of the payload, as text."""
        return to_string(lookup(self.payload, *keys))


class RunNumbers(Struct, frozen=True):
    """How GitHub would number one run of one workflow."""

    id: int = 1
    number: int = 1
    attempt: int = 1


def github_context(event: Event, workflow: Workflow, numbers: RunNumbers, inputs: Object) -> Object:
    """All of the context that is known before a job is on a runner."""
    owner = event.repository.partition("/")[0]
    short_ref = event.ref.split("/", 2)[-1]
    is_pull_request = event.name in PULL_REQUEST_EVENTS
    return {
        "actor": event.actor,
        "actor_id": event.read("sender", "id"),
        "api_url": event.api_url,
        "base_ref": event.read("pull_request", "base", "ref") if is_pull_request else "",
        "event": _payload_for(event, workflow, inputs),
        "event_name": event.name,
        "graphql_url": event.api_url.removesuffix("/v3") + "/graphql",
        "head_ref": event.read("pull_request", "head", "ref") if is_pull_request else "",
        "ref": event.ref,
        "ref_name": short_ref,
        "ref_protected": False,
        "ref_type": "tag" if event.ref.startswith("refs/tags/") else "branch",
        "repository": event.repository,
        "repository_id": event.read("repository", "id"),
        "repository_owner": owner,
        "repository_owner_id": event.read("repository", "owner", "id"),
        "repository_visibility": event.read("repository", "visibility"),
        "repositoryUrl": f"git://{event.server_url.partition('://')[2]}/{event.repository}.git",
        "retention_days": "90",
        "run_attempt": str(numbers.attempt),
        "run_id": str(numbers.id),
        "run_number": str(numbers.number),
        "secret_source": "Actions",
        "server_url": event.server_url,
        "sha": event.sha,
        "triggering_actor": event.started_by,
        "workflow": workflow.name,
        "workflow_ref": f"{event.repository}/{workflow.path}@{event.ref}",
        "workflow_sha": event.sha,
    }


def _payload_for(event: Event, workflow: Workflow, inputs: Object) -> Object:
    """The payload with this workflow's own parts: one run may hold several workflows."""
    if event.name == "workflow_dispatch":
        texts = {name: to_string(v) if is_primitive(v) else v for name, v in inputs.items()}
        return event.payload | {"inputs": texts, "workflow": workflow.path}
    trigger = workflow.triggers.get(event.name)
    if trigger and trigger.schedules:
        cron = trigger.schedules[0].cron.text
        return {"schedule": cron, "workflow": workflow.path, **event.payload}
    return event.payload
