"""Makes runs from commits of the mirror, and decides what each is given."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from roost.ci.launch.job_tokens import make_job_tokens
from roost.ci.state.inbox import event_key
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import Subject, of_ref
from roost.config import expand_path
from roost.coordinator import loading
from roost.coordinator.loading import LoadedWorkflows, Reader
from roost.errors import RoostError
from roost.expressions.values import Object, lookup, to_string
from roost.forges.base import UnavailableError
from roost.forges.payloads import PullRequest, read_as
from roost.planning.event import Event
from roost.runs.lifecycle import numbers_for
from roost.runs.request import Frozen, Grant, Rerun, RunRequest
from roost.runs.spawn import start_detached
from roost.sources.actions import actions_url
from roost.store.record import RunOptions, RunRecord, Snapshot
from roost.store.run_folder import new_run_id
from roost.store.secrets import read_secret_file
from roost.workflow.events import PULL_REQUEST_EVENTS
from roost.workflow.model import Workflow
from roost.workflow.problems import raise_errors


def event_of(project: ServedRepository, name: str, payload: Object, subject: Subject) -> Event:
    return Event(
        name=name,
        payload=payload,
        repository=project.name,
        ref=subject.ref,
        sha=subject.sha,
        actor=to_string(lookup(payload, "sender", "login")) or "roost",
        changed_files=subject.changed_files,
        server_url=project.forge.url,
        api_url=project.forge.api_url,
    )


def target_of(event: str, payload: Object, sha: str) -> Target:
    if event not in PULL_REQUEST_EVENTS:
        return Target(event, sha)
    pull = read_as(PullRequest, payload.get("pull_request"))
    return Target(event, pull.head.sha, pull.number, pull.updated)


def reader(project: ServedRepository, subject: Subject) -> Reader:
    read = partial(project.mirror.read, subject.sha)
    return loading.with_other_repositories(read, project.home, actions_url())


def launch(
    project: ServedRepository,
    key: str,
    event: Event,
    subject: Subject,
    chosen: Sequence[Workflow],
    trusted: bool,
) -> str:
    """The id of the one run that `key` has, whether it is new or not."""
    home, mirror = project.home, project.mirror
    loaded = loading.link(chosen, reader(project, subject))
    options = _options(project, trusted)
    grant = _grant(project, loaded) if trusted else Grant()
    refs = mirror.refs() | ({subject.ref: subject.sha} if subject.ref != subject.sha else {})
    if subject.ref.startswith("refs/pull/"):
        refs[subject.ref.removesuffix("merge") + "head"] = subject.head
    elif number := event.read("pull_request", "number"):
        refs[f"refs/pull/{number}/head"] = subject.head
    frozen = Frozen(
        directory=str(mirror.git_dir),
        event=event,
        workflows=tuple(
            loading.choose(w, event, options, {}, numbers_for(home, event, w.path)) for w in chosen
        ),
        texts=loaded.texts(),
        unreachable=loaded.callees.unreachable,
        options=options,
        snapshot=Snapshot(str(mirror.git_dir / "objects"), subject.sha, subject.head, refs),
    )
    request = RunRequest(frozen, new_run_id())
    # Before the run exists, so that no crash can leave a run that nobody reports on.
    project.outbox.follow(request.run_id, target_of(event.name, event.payload, subject.head), key)
    run_id = start_detached(home, project.config, request, grant, project.claims.folder / key)
    project.outbox.keep_only(run_id, key)
    return run_id


def dispatch(project: ServedRepository, path: str, ref: str, inputs: Mapping[str, str]) -> str:
    mirror, forge = project.mirror, project.forge
    mirror.refresh(time.time())
    subject = of_ref(mirror, ref or mirror.default_branch)
    file = next((file for file in mirror.workflows(subject.sha) if file.path == path), None)
    raise_errors(file.errors if file else ())
    if not (file and file.workflow and "workflow_dispatch" in file.workflow.triggers):
        raise RoostError(f"{subject.ref} has no workflow {path} that runs on workflow_dispatch")
    loading.check_names([file.workflow], "workflow_dispatch", inputs, ())
    payload: Object = {
        "ref": subject.ref,
        "inputs": dict(inputs),
        "repository": forge.repository(project.name),
        "sender": {"login": forge.own_login()},
    }
    event = event_of(project, "workflow_dispatch", payload, subject)
    return launch(project, event_key(new_run_id()), event, subject, [file.workflow], trusted=True)


def rerun(project: ServedRepository, record: RunRecord, failed_only: bool) -> str:
    """With today's secrets and a new token. A fork's run stays untrusted."""
    grant = (
        _grant(project, loading.load_stored_workflows(record))
        if record.options.trusted
        else Grant()
    )
    request = RunRequest(Rerun(record.id, failed_only))
    run_id = start_detached(project.home, project.config, request, grant)
    follow(project, run_id, record)
    return run_id


def follow(project: ServedRepository, run_id: str, record: RunRecord) -> None:
    """Has a rerun of `record` reported where that was."""
    event, head = record.event, record.snapshot.head if record.snapshot else record.event.sha
    project.outbox.follow(run_id, target_of(event.name, event.payload, head))


def _options(project: ServedRepository, trusted: bool) -> RunOptions:
    variables = project.config.vars | project.settings.vars
    if not trusted:
        caps = project.site.forks
        return RunOptions(
            vars=variables, trusted=False, max_gpus=caps.max_gpus, max_minutes=caps.max_minutes
        )
    file = project.settings.secret_file
    return RunOptions(vars=variables, secret_files=(str(expand_path(file)),) if file else ())


def _grant(project: ServedRepository, loaded: LoadedWorkflows) -> Grant:
    settings = project.settings
    try:
        secrets = read_secret_file(expand_path(file)) if (file := settings.secret_file) else {}
        # From an App, this one can do next to nothing. Each job trades it for its own.
        token = project.forge.job_token(project.name, {})
        job_tokens = make_job_tokens(project, loaded)
    except RoostError as error:  # The site's fault, not the event's, so the event waits.
        raise UnavailableError(str(error)) from None
    if token and token == project.forge.own_token(project.name):
        raise UnavailableError("the bot's token is the server's own; give the bot another")
    return Grant(secrets | {"GITHUB_TOKEN": token}, job_tokens)
