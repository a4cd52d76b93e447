"""Decides what becomes of one stored event: a run, a wait for approval, a notice, or nothing."""

import re

from msgspec.structs import replace

from roost.ci.events import labels
from roost.ci.events.completion import whole_payload
from roost.ci.launch import launch
from roost.ci.launch.approvals import Approvals
from roost.ci.launch.ordering import Pulls, Pushes, shares_a_group
from roost.ci.report.answers import ANSWER_MARKER
from roost.ci.report.pr_comment import MARKER, fenced
from roost.ci.report.statuses import PREFIX, announce
from roost.ci.state import revisions
from roost.ci.state.inbox import Delivery
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import ConflictError, Revision
from roost.coordinator.loading import LoadedWorkflows, Parsed, Reader, link
from roost.errors import RoostError
from roost.expressions.values import Object
from roost.forges.base import UnavailableError
from roost.forges.payloads import PullRequest, read_as
from roost.planning.event import ABOUT_PULL_REQUESTS, ON_THE_MERGE, Event, runs_on_default_branch
from roost.planning.triggers import why_not_triggered
from roost.workflow.events import ACTIVITY_TYPES, PULL_REQUEST_EVENTS
from roost.workflow.problems import InvalidFileError, Problem

HELD = "waits for approval"
_SKIP = re.compile(
    r"\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]|^skip-checks: ?true\s*\Z",
    re.MULTILINE,
)
_NEW_CODE = ("opened", "reopened", "synchronize", "ready_for_review")
# It brings other people's code into the repository's own branches, so GitHub treats it as a fork.
_DEPENDABOT = "dependabot[bot]"
_WITHHELD_FROM_DEPENDABOT = (*ON_THE_MERGE, "push", "create", "deployment", "deployment_status")


class Intake:
    """Takes a repository's events one at a time, and matches them with its workflows."""

    def __init__(self, repo: ServedRepository, approvals: Approvals) -> None:
        self._repo = repo
        self._approvals = approvals
        self._pulls = Pulls(repo)
        self.pushes = Pushes(repo)

    def take(self, delivery: Delivery) -> str:
        """Act on an event and say how. UnavailableError, NotYetError and OSError mean: retry."""
        repo, payload = self._repo, delivery.payload
        if delivery.event == "pull_request":
            self._approvals.withdraw_outdated(read_as(PullRequest, payload.get("pull_request")))
        if labels.names_no_label(delivery):
            labels.store_an_event_for_each_label(repo, delivery)
            return "taken as one event for each label"
        if self._is_an_echo(delivery):
            return "ignored: Roost or its bot caused it"
        if reason := _why_no_trigger(delivery):
            return f"ignored: {reason}"
        if runs_on_default_branch(delivery.event) and not self._is_wanted(delivery):
            return "ignored: no workflow runs on it"
        repo.mirror.refresh(delivery.received)
        repo.mirror.set_default_branch(delivery.read("repository", "default_branch"))
        if delivery.event in ABOUT_PULL_REQUESTS:
            return self._take_pull(delivery, read_as(PullRequest, payload.get("pull_request")))
        return self._start(delivery, revisions.of_event(repo.mirror, delivery), None)

    def _is_an_echo(self, delivery: Delivery) -> bool:
        forge, sender = self._repo.forge, delivery.read("sender", "login")
        try:
            bot, own = forge.bot_login(), forge.own_login()
        except RoostError as error:
            raise UnavailableError(str(error)) from None
        # GitHub makes the exception for a dispatch. A followed run has passed this test already.
        if not sender or delivery.event == "repository_dispatch" or delivery.level:
            return False
        is_a_report = delivery.read("comment", "body").startswith((MARKER, ANSWER_MARKER)) or (
            delivery.event == "status" and delivery.read("context").startswith(PREFIX)
        )
        return sender == bot or (sender == own and is_a_report)

    def _is_wanted(self, delivery: Delivery) -> bool:
        """Whether a workflow may run on it. Many events have none, and should cost no fetch."""
        mirror = self._repo.mirror
        return not (sha := mirror.commit("HEAD")) or any(
            file.workflow and delivery.event in file.workflow.triggers
            for file in mirror.workflows(sha)
        )

    def _take_pull(self, delivery: Delivery, pull: PullRequest) -> str:
        is_allowed = self._repo.settings.pull_request_target
        if delivery.event == "pull_request_target" and not is_allowed:
            return "ignored: the site does not allow pull_request_target"
        if not self._pulls.advance(pull):
            return "ignored: the pull request has a newer commit"
        if delivery.read("action") == "synchronize":  # Gitea leaves these out.
            span: Object = {"before": self._pulls.head_before(pull), "after": pull.head.sha}
            delivery = replace(delivery, payload=span | delivery.payload)
        if self._pulls.is_under_way(delivery, pull):
            return "ignored: this event's run is under way"
        try:
            revision = revisions.of_pull(self._repo, delivery, pull)
        except ConflictError as error:
            self._report_conflict(delivery, pull)
            return f"not run: {error}"
        return self._start(delivery, revision, pull)

    def _report_conflict(self, delivery: Delivery, pull: PullRequest) -> None:
        repo, head = self._repo, pull.head.sha
        if delivery.event != "pull_request":
            return
        unmerged = Revision(f"refs/pull/{pull.number}/head", head, head)
        event = launch.event_of(repo, delivery.event, delivery.payload, unmerged)
        base = repo.mirror.commit(f"refs/heads/{pull.base.ref}") or head
        files = (*repo.mirror.workflows(head), *repo.mirror.workflows(base))
        paths = sorted({file.path for file in files if _is_for(file, event)})
        summary = f"Not run: the branch conflicts with {pull.base.ref}"
        text = "Nothing ran: this branch conflicts with its base. Merge or rebase, and push."
        target = launch.target_of(event.name, event.payload, head)
        if pull.is_from_outside and not self._approvals.allows(pull):
            target = replace(target, is_unapproved=True)
        if pull.state == "open":
            announce(repo.outbox, target, paths, "failure", summary, text)

    def _start(self, delivery: Delivery, revision: Revision, pull: PullRequest | None) -> str:
        repo = self._repo
        may_skip = delivery.event in ("push", "pull_request")
        if may_skip and _SKIP.search(repo.mirror.commits(revision.head)[0].message):
            return "ignored: the commit's message says to skip CI"
        event = launch.event_of(repo, delivery.event, delivery.payload, revision)
        files = [
            file
            for file in repo.mirror.workflows(revision.sha)
            if delivery.workflow in ("", file.path) and _is_for(file, event)
        ]
        if not files:
            return "ignored: it triggers no workflow"
        from_outside = bool(pull and pull.is_from_outside)
        if pull and from_outside and not (pull.merged_at or self._approvals.allows(pull)):
            if pull.state != "open":
                return "ignored: it was closed without approval"
            self._approvals.ask_for(delivery, pull, [file.path for file in files])
            return HELD
        if offered := self._pull_to_offer(delivery, pull):
            revision = replace(revision, more_refs=revisions.pull_refs(repo.mirror, offered))
        payload = whole_payload(repo, delivery, revision)
        event = replace(event, payload=payload, level=delivery.level)
        target = launch.target_of(event.name, payload, revision.head)
        is_dependabots = event.actor == _DEPENDABOT and event.name in _WITHHELD_FROM_DEPENDABOT
        trusted = event.name == "pull_request_target" or not (from_outside or is_dependabots)
        read = launch.reader(repo, revision, trusted)
        valid = {file.path: w for file in files if (w := self._valid(file, read, target))}
        if not valid:
            paths = ", ".join(file.path for file in files[:3])
            return f"not run: its workflows are invalid ({paths})"
        if delivery.event == "push":
            return self._start_push(delivery, event, revision, valid, trusted)
        is_overtaken = bool(pull and self._pulls.is_overtaken(pull))
        by = self._approvals.approver(pull) if pull and from_outside else ""
        run_id = self._launch(delivery, event, revision, valid, trusted, is_overtaken, by)
        if pull:
            self._pulls.note(delivery, pull, run_id)
        return f"run {run_id}"

    def _pull_to_offer(self, delivery: Delivery, pull: PullRequest | None) -> PullRequest | None:
        """The pull request that a run on the default branch is about. A fork's needs approval."""
        if delivery.event == "pull_request_target":
            return pull
        number = delivery.read("issue", "number")
        if delivery.event != "issue_comment" or not delivery.read("issue", "pull_request"):
            return None
        pull = read_as(PullRequest, self._repo.forge.pull(self._repo.name, int(number)))
        return pull if not pull.is_from_outside or self._approvals.allows(pull) else None

    def _start_push(
        self,
        delivery: Delivery,
        event: Event,
        revision: Revision,
        valid: dict[str, LoadedWorkflows],
        trusted: bool,
    ) -> str:
        position = self.pushes.position(delivery, revision.sha)
        valid = {path: loaded for path, loaded in valid.items() if path not in position.under_way}
        if not valid:
            return "ignored: this event's run is under way"
        # In a group, it would run after the newer commit's turn, and might deploy the older.
        late = {path for path in position.superseded & valid.keys() if shares_a_group(valid[path])}
        if not (valid := {path: loaded for path, loaded in valid.items() if path not in late}):
            return "ignored: a newer push has superseded it"
        run_id = self._launch(delivery, event, revision, valid, trusted, position.is_overtaken)
        self.pushes.note(delivery, revision.sha, valid.keys() - position.superseded, run_id)
        return f"run {run_id}"

    def _launch(
        self,
        delivery: Delivery,
        event: Event,
        revision: Revision,
        valid: dict[str, LoadedWorkflows],
        trusted: bool,
        is_overtaken: bool,
        approved_by: str = "",
    ) -> str:
        chosen = [loaded.workflows[path] for path, loaded in valid.items()]
        repo, key = self._repo, delivery.key
        try:
            return launch.launch(
                repo, key, event, revision, chosen, trusted, is_overtaken, approved_by
            )
        except UnavailableError:
            raise
        except RoostError as error:
            target = launch.target_of(event.name, event.payload, revision.head)
            text = f"Not run:\n{fenced(str(error))}"
            announce(repo.outbox, target, list(valid), "error", f"Not run: {error}", text)
            raise

    def _valid(self, file: Parsed, read: Reader, target: Target) -> LoadedWorkflows | None:
        """The file's workflow and those that it calls, or None once its errors are reported."""
        errors: list[Problem] = file.errors
        if file.workflow and not errors:
            try:
                return link([file.workflow], read, self._repo.config.workflows.accept_keys)
            except InvalidFileError as error:
                errors = error.problems
        first = errors[0]
        summary = f"Invalid: {first.source.path}:{first.span.line}: {first.message}"
        listing = "\n".join(error.render() for error in errors[:10])
        text = f"A workflow is invalid:\n{fenced(listing)}"
        announce(self._repo.outbox, target, [file.path], "failure", summary, text)
        return None


def _why_no_trigger(delivery: Delivery) -> str | None:
    """Why GitHub would start no workflow for this webhook, if it would not."""
    event, action = delivery.event, delivery.read("action")
    if action and (types := ACTIVITY_TYPES.get(event)) and action not in types:
        return "no workflow runs on this activity type"
    if event == "push" and delivery.payload.get("deleted"):
        return "the ref was deleted"
    is_a_draft = delivery.read("release", "draft") == "true"
    if event == "release" and is_a_draft and action in ("created", "edited", "deleted"):
        return "the release is a draft"
    if event == "deployment_status" and delivery.read("deployment_status", "state") == "inactive":
        return "the deployment is inactive"
    return None


def _is_for(file: Parsed, event: Event) -> bool:
    if not file.errors:
        return bool(file.workflow and not why_not_triggered(file.workflow, event))
    # A broken file's filters cannot be relied on, so it is reported wherever code arrives.
    triggers = file.workflow.triggers if file.workflow else {}
    if triggers and event.name not in triggers:
        return False
    if event.name in PULL_REQUEST_EVENTS:
        return event.read("action") in _NEW_CODE
    return bool(triggers) or event.name == "push"
