"""Simulates the event that GitHub would send if the working tree were pushed."""

from msgspec.structs import asdict

from roost.expressions.values import Object, Value, lookup, to_string
from roost.planning.event import ABOUT_PULL_REQUESTS, API_URL, SERVER_URL, Event, Standing
from roost.sources.commits import Commit, Tips
from roost.sources.events.comparison import Comparison, named_ref, place
from roost.sources.events.completion import complete
from roost.sources.events.objects import Setting
from roost.sources.events.request import EventRequest, overlay
from roost.sources.repository import NO_COMMIT, Repository
from roost.workflow.events import ACTIVITY_TYPES


def simulate_event(
    repository: Repository, request: EventRequest, base: Comparison, tips: Tips | None = None
) -> Event:
    """Without `tips`, HEAD stands for both the working tree and its merge."""
    tips = tips or Tips(repository.head, repository.head, base.difference)
    placing = place(repository, request, base)
    sha = placing.commit_among(tips.head.sha, tips.merge.sha)
    full_name = request.repository or request.read("repository", "full_name") or repository.name
    facts: Object = {
        "repository": {"full_name": full_name, "default_branch": repository.default_branch},
        "sender": {"login": repository.actor},
    }
    if types := ACTIVITY_TYPES.get(request.name):
        facts["action"] = "closed" if request.is_merged else types[0]
    if request.name == "push":
        facts |= _push(repository, base, placing.ref, tips.head)
    elif request.name in ABOUT_PULL_REQUESTS:
        facts |= _pull_request(repository, request, base, tips)
    elif request.name == "merge_group":
        facts["merge_group"] = _merge_group(base, placing.ref, tips.merge)
    else:
        facts |= _other(repository, request, tips.head)
    setting = Setting(SERVER_URL, API_URL, full_name, tips.head.timestamp, lambda _: "OWNER")
    payload = complete(request.name, overlay(facts, request.overrides), setting)
    actor = to_string(lookup(payload, "sender", "login"))
    is_edited = bool(repository.changes.included) and tips.head.sha != repository.head.sha
    commit = next((c for c in (tips.head, tips.merge) if c.sha == sha), None)
    commit = commit or repository.commit(sha)
    return Event(
        name=request.name,
        payload=payload,
        repository=full_name,
        ref=placing.ref,
        sha=sha,
        actor=actor,
        changed_files=base.changed_files,
        head="" if repository.head.sha == NO_COMMIT else placing.commit or repository.head.sha,
        has_edits=is_edited and not placing.commit,
        tree=commit.tree if commit else "",
        base=base.branch,
        standing="tip" if placing.commit else _standing(repository, placing.ref),
    )


def _standing(repository: Repository, ref: str) -> Standing:
    names = (ref, ref.replace("refs/heads/", "refs/remotes/origin/", 1))
    tips = {repository.refs[name] for name in names if name in repository.refs}
    head = repository.head.sha
    if not (ref.startswith("refs/heads/") and tips) or head in tips:
        return "tip"
    return "behind" if any(repository.merge_base(tip) == head for tip in tips) else "off"


def _push(repository: Repository, base: Comparison, ref: str, head: Commit) -> Object:
    def listed(commit: Commit) -> Object:
        user: Object = {"username": repository.actor}
        return overlay(commit.as_payload(), {"author": user, "committer": user})

    is_tag = ref.startswith("refs/tags/")
    commits = base.commits if head in base.commits else (*base.commits, head)
    return {
        "ref": ref,
        "before": (not is_tag and base.commit) or "0" * len(head.sha),
        "after": head.sha,
        "base_ref": f"refs/heads/{repository.branch}" if is_tag else None,
        "commits": [] if is_tag else list[Value](map(listed, commits)),
        "head_commit": listed(head),
        "pusher": {"name": repository.actor, "email": head.author_email},
    }


def _pull_request(
    repository: Repository, request: EventRequest, base: Comparison, tips: Tips
) -> Object:
    head = tips.head
    title, _, body = head.message.partition("\n")
    pull: Object = asdict(tips.difference) | {
        "number": request.pull,
        "title": title,
        "body": body.strip() or None,
        "head": {"ref": repository.branch, "sha": head.sha},
        "base": {"ref": base.branch, "sha": base.commit or head.sha},
        "merge_commit_sha": tips.merge.sha,
        "merged": request.is_merged,
    }
    facts: Object = {"number": request.pull, "pull_request": pull}
    if request.read("action") == "synchronize":
        facts |= {"before": next(iter(head.parents), NO_COMMIT), "after": head.sha}
    return facts


def _merge_group(base: Comparison, ref: str, merge: Commit) -> Object:
    return {
        "head_ref": ref,
        "head_sha": merge.sha,
        "head_commit": merge.as_payload(),
        "base_ref": f"refs/heads/{base.branch}",
        "base_sha": base.commit or merge.sha,
    }


def _other(repository: Repository, request: EventRequest, head: Commit) -> Object:
    """What git can tell of the remaining events."""
    ref = named_ref(repository, request)
    name, branch = ref.split("/", 2)[-1], repository.branch
    checked: Object = {"head_branch": name, "head_sha": head.sha}
    match request.name:
        case "create" | "delete":
            return {"ref": name, "ref_type": "tag" if ref.startswith("refs/tags/") else "branch"}
        case "release":
            return {"release": {"tag_name": name, "target_commitish": branch}}
        case "deployment" | "deployment_status":
            return {"deployment": {"ref": name, "sha": head.sha}}
        case "repository_dispatch":
            return {"branch": name if request.ref else repository.default_branch}
        case "workflow_dispatch":
            return {"ref": ref}
        case "workflow_run" | "check_suite":
            sha = request.read(request.name, "head_sha")
            commit = (sha and repository.commit(sha)) or head
            about = commit.as_payload() | {"id": sha or head.sha}
            return {request.name: checked | {"head_commit": about}}
        case "check_run":
            return {"check_run": {"head_sha": head.sha, "check_suite": checked}}
        case "status":
            return {"sha": head.sha, "branches": [{"name": branch, "commit": {"sha": head.sha}}]}
    return {}
