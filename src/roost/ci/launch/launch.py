"""Makes runs from commits of the mirror, and decides what each is given."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from roost.ci.events.completion import whole_payload
from roost.ci.launch.job_tokens import make_job_tokens
from roost.ci.state.inbox import Delivery, event_key
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import Revision, of_ref
from roost.config import expand_path
from roost.coordinator import loading
from roost.coordinator.loading import LoadedWorkflows, Reader
from roost.errors import RoostError
from roost.expressions.values import Object, lookup, to_string
from roost.forges.base import Access as Level
from roost.forges.base import UnavailableError
from roost.forges.payloads import PullRequest, read_as
from roost.planning.event import Event
from roost.runs.lifecycle import numbers_for
from roost.runs.request import Frozen, Grant, Rerun, RunRequest
from roost.runs.spawn import start_detached, take_over_detached
from roost.sources.actions import actions_url
from roost.sources.remotes import Access
from roost.sources.snapshot import with_ref_at
from roost.store.record import RunOptions, RunRecord, Snapshot
from roost.store.run_folder import new_run_id
from roost.store.secrets import has_run_secrets, read_secret_file
from roost.store.view import RunView
from roost.workflow.calls import UnreachableError
from roost.workflow.events import PULL_REQUEST_EVENTS
from roost.workflow.model import Workflow
from roost.workflow.problems import raise_errors


def event_of(repo: ServedRepository, name: str, payload: Object, revision: Revision) -> Event:
    return Event(
        name=name,
        payload=payload,
        repository=repo.name,
        ref=revision.ref,
        sha=revision.sha,
        tree=repo.mirror.commits(revision.sha)[0].tree,
        actor=to_string(lookup(payload, "sender", "login")) or "roost",
        changed_files=revision.changed_files,
        server_url=repo.forge.url,
        api_url=repo.forge.api_url,
    )


def target_of(event: str, payload: Object, sha: str) -> Target:
    if event not in PULL_REQUEST_EVENTS:
        return Target(event, sha)
    pull = read_as(PullRequest, payload.get("pull_request"))
    return Target(event, pull.head.sha, pull.number, pull.updated)


def reader(repo: ServedRepository, revision: Revision, trusted: bool) -> Reader:
    """Reads the commit's workflows, and other repositories' as far as the run's jobs could."""

    def access() -> Access:
        try:
            token = _job_token(repo, {"contents": "read"}) if trusted else ""
        except UnavailableError as error:  # This does not make the workflow invalid.
            raise UnreachableError(str(error)) from None
        return Access(actions_url(), repo.forge.url, token, repo.name, trusted)

    read = partial(repo.mirror.read, revision.sha)
    return loading.with_other_repositories(read, repo.home, actions_url(), access)


def launch(
    repo: ServedRepository,
    key: str,
    event: Event,
    revision: Revision,
    chosen: Sequence[Workflow],
    trusted: bool,
    is_overtaken: bool = False,
    approved_by: str = "",
) -> str:
    """Start the run of the event `key`, unless it has one already, and return the run's id."""
    home, mirror = repo.home, repo.mirror
    loaded = loading.link(
        chosen, reader(repo, revision, trusted), repo.config.workflows.accept_keys
    )
    options = replace(_options(repo, trusted), overtaken=is_overtaken)
    grant = _grant(repo, loaded) if trusted else Grant()
    refs = mirror.refs() | revision.more_refs
    if revision.ref != revision.sha:
        refs = with_ref_at(mirror.git_dir, refs, revision.ref, revision.sha)
    if number := event.read("pull_request", "number"):
        refs[f"refs/pull/{number}/head"] = revision.head
    frozen = Frozen(
        directory=str(mirror.git_dir),
        event=event,
        workflows=tuple(
            loading.choose(w, event, options, {}, numbers_for(home, event, w.path)) for w in chosen
        ),
        texts=loaded.texts(),
        unreachable=loaded.callees.unreachable,
        origins=loaded.origins(),
        options=options,
        snapshot=Snapshot(str(mirror.git_dir / "objects"), revision.sha, revision.head, refs),
        approved_by=approved_by,
    )
    request = RunRequest(frozen, new_run_id())
    # Before the run exists, so that no crash can leave a run that nobody reports on.
    repo.outbox.follow(request.run_id, target_of(event.name, event.payload, revision.head), key)
    run_id = start_detached(home, repo.config, request, grant, repo.claims.folder / key)
    repo.outbox.keep_only(run_id, key)
    return run_id


def dispatch(
    repo: ServedRepository, path: str, ref: str, inputs: Mapping[str, str], actor: str
) -> str:
    mirror, forge = repo.mirror, repo.forge
    mirror.refresh(time.time())
    revision = of_ref(mirror, ref or mirror.default_branch)
    file = next((file for file in mirror.workflows(revision.sha) if file.path == path), None)
    raise_errors(file.errors if file else ())
    if not (file and file.workflow and "workflow_dispatch" in file.workflow.triggers):
        raise RoostError(f"{revision.ref} has no workflow {path} that runs on workflow_dispatch")
    loading.check_names([file.workflow], "workflow_dispatch", inputs, ())
    payload: Object = {
        "ref": revision.ref,
        "inputs": dict(inputs),
        "sender": {"login": actor or forge.own_login()},
    }
    delivery = Delivery(event_key(new_run_id()), "workflow_dispatch", payload)
    event = event_of(repo, delivery.event, whole_payload(repo, delivery, revision), revision)
    return launch(repo, delivery.key, event, revision, [file.workflow], trusted=True)


def rerun(
    repo: ServedRepository, record: RunRecord, failed_only: bool, actor: str, key: str = ""
) -> str:
    """Run again, with today's secrets and a new token. A fork's run stays untrusted.

    Of all the calls with one `key`, only the first makes a run.
    """
    trusted = record.options.trusted
    grant = _grant(repo, loading.load_stored_workflows(record)) if trusted else Grant()
    request = RunRequest(Rerun(record.id, failed_only, actor), new_run_id())
    claim = repo.claims.folder / key if key else None
    run_id = start_detached(repo.home, repo.config, request, grant, claim)
    follow(repo, run_id, record)
    return run_id


def take_over(repo: ServedRepository, run: RunView) -> None:
    """Give a run a new coordinator, and today's secrets if a job needs them and they are gone."""
    record, grant = run.record, None
    # Secrets that are here now go if a job ends before the coordinator starts, so always grant.
    if record.options.trusted and run.may_start_jobs:
        try:
            grant = _grant(repo, loading.load_stored_workflows(record))
        except UnavailableError:
            if not has_run_secrets(repo.home, record.id):
                raise
    take_over_detached(repo.home, repo.config, record.id, grant)


def follow(repo: ServedRepository, run_id: str, record: RunRecord) -> None:
    """Have a rerun of `record` reported where that was."""
    event, head = record.event, record.snapshot.head if record.snapshot else record.event.sha
    repo.outbox.follow(run_id, target_of(event.name, event.payload, head))


def _options(repo: ServedRepository, trusted: bool) -> RunOptions:
    variables = repo.config.vars | repo.settings.vars
    if not trusted:
        caps = repo.server_settings.forks
        return RunOptions(
            vars=variables, trusted=False, max_gpus=caps.max_gpus, max_minutes=caps.max_minutes
        )
    file = repo.settings.secret_file
    return RunOptions(vars=variables, secret_files=(str(expand_path(file)),) if file else ())


def _grant(repo: ServedRepository, loaded: LoadedWorkflows) -> Grant:
    settings = repo.settings
    try:
        secrets = read_secret_file(expand_path(file)) if (file := settings.secret_file) else {}
        job_tokens = make_job_tokens(repo, loaded)
    except RoostError as error:  # The site's fault, not the event's, so the event waits.
        raise UnavailableError(str(error)) from None
    # From an App, this one can do next to nothing. Each job trades it for its own.
    return Grant(secrets | {"GITHUB_TOKEN": _job_token(repo, {})}, job_tokens)


def _job_token(repo: ServedRepository, permissions: Mapping[str, Level]) -> str:
    try:
        token = repo.forge.job_token(repo.name, permissions)
    except RoostError as error:
        raise UnavailableError(str(error)) from None
    if token and token == repo.forge.own_token(repo.name):
        raise UnavailableError("the bot's token is the server's own; give the bot another")
    return token
