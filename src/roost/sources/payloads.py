"""Simulates the event that GitHub would send if the working tree were pushed."""

import zlib

from msgspec import Struct

from roost.errors import RoostError, suggest
from roost.expressions.values import Object, Value, lookup, to_string
from roost.planning.event import Event
from roost.sources.git import GitError
from roost.sources.repository import NO_COMMIT, Repository
from roost.store.record import Snapshot
from roost.workflow.events import ACTIVITY_TYPES, PULL_REQUEST_EVENTS

_SERVER, _API = "https://github.com", "https://api.github.com"
_ABOUT_PULL_REQUESTS = (*PULL_REQUEST_EVENTS, "pull_request_review", "pull_request_review_comment")


class EventRequest(Struct, frozen=True):
    """What the command line says about the event to simulate."""

    name: str
    repository: str = ""
    base: str = ""
    ref: str = ""
    overrides: Object = {}  # from --payload


class Comparison(Struct, frozen=True):
    """What the working tree is compared with."""

    branch: str
    commit: str | None
    changed_files: tuple[str, ...] | None
    why_unknown: str = ""  # git's reason, if it could not list them


def compare(repository: Repository, request: EventRequest) -> Comparison:
    named = request.base or to_string(lookup(request.overrides, "pull_request", "base", "ref"))
    branch = named or repository.default_branch
    tip = repository.branch_tip(branch)
    if request.base and tip is None and repository.head.sha != NO_COMMIT:
        known = {name.split("/heads/")[-1].split("/origin/")[-1] for name in repository.refs}
        hint = suggest(branch, sorted(name for name in known if not name.startswith("refs/")))
        raise RoostError(f'--base names the branch "{branch}", which git does not know; {hint}')
    branch = branch.removeprefix("origin/")
    head, dirty = repository.head, bool(repository.changes.included)
    pushed = repository.refs.get(f"refs/remotes/origin/{repository.branch}")
    against_base = request.base or request.name in (*_ABOUT_PULL_REQUESTS, "merge_group")
    other = tip if against_base else pushed or tip
    start = other if other in (None, head.sha) else repository.merge_base(other or "")
    # With nothing new to push, the event is that of the newest commit.
    if start is None or (start == head.sha and not (dirty and (pushed or against_base))):
        start = other = head.parent or None
    commit = other if against_base else start
    try:
        return Comparison(branch, commit, repository.changed_since(start))
    except GitError as error:
        if not repository.promisors:
            raise RoostError(f"cannot list the changes in {repository.root}: {error}") from None
        return Comparison(branch, commit, None, str(error))


def event_ref(repository: Repository, request: EventRequest, base: Comparison) -> str:
    if request.name == "pull_request_target":
        return f"refs/heads/{base.branch}"
    if request.name in _ABOUT_PULL_REQUESTS:
        overrides = request.overrides
        number = lookup(overrides, "pull_request", "number") or lookup(overrides, "number") or 1
        return f"refs/pull/{to_string(number)}/merge"
    tag = to_string(lookup(request.overrides, "release", "tag_name"))
    ref = request.ref or (tag and f"refs/tags/{tag}") or to_string(lookup(request.overrides, "ref"))
    if ref.startswith("refs/"):
        return ref
    if request.name == "release":
        return f"refs/tags/{ref or 'v0.0.0'}"
    is_tag = f"refs/tags/{ref}" in repository.refs
    return f"refs/tags/{ref}" if is_tag else f"refs/heads/{ref or repository.branch}"


def simulate_event(
    repository: Repository, request: EventRequest, base: Comparison, snapshot: Snapshot | None
) -> Event:
    named = to_string(lookup(request.overrides, "repository", "full_name"))
    full_name = request.repository or named or repository.name
    head = snapshot.head if snapshot else repository.head.sha
    sha, ref = snapshot.commit if snapshot else head, event_ref(repository, request, base)
    about, sender = _repository(full_name, repository.default_branch), _user(repository.actor)
    payload: Object = {"repository": about, "sender": sender}
    if types := ACTIVITY_TYPES.get(request.name):
        payload["action"] = types[0]
    if request.name == "push":
        payload |= _push(repository, base, full_name, ref, head)
    elif request.name in _ABOUT_PULL_REQUESTS:
        number = int(n) if (n := ref.split("/")[2]).isdigit() else 1
        pull_request = _pull_request(repository, base, about, number, head, sha)
        payload |= {"number": number, "pull_request": pull_request}
    else:
        payload |= _other(request.name, repository, base, ref, head)
    merged = _overlay(payload, request.overrides)
    assert isinstance(merged, dict)
    actor = to_string(lookup(merged, "sender", "login"))
    return Event(request.name, merged, full_name, ref, sha, actor, base.changed_files)


def _overlay(made: Value, given: Value) -> Value:
    if isinstance(made, dict) and isinstance(given, dict):
        return made | {key: _overlay(made.get(key), value) for key, value in given.items()}
    return given


def _user(login: str) -> Object:
    identity = zlib.crc32(login.encode()) % 10**8
    return {"login": login, "id": identity, "type": "User", "html_url": f"{_SERVER}/{login}"}


def _repository(full_name: str, default_branch: str) -> Object:
    owner, _, name = full_name.partition("/")
    return {
        "id": zlib.crc32(full_name.encode()) % 10**9,
        "name": name,
        "full_name": full_name,
        "owner": _user(owner) | {"name": owner},
        "private": False,
        "fork": False,
        "visibility": "public",
        "default_branch": default_branch,
        "html_url": f"{_SERVER}/{full_name}",
        "clone_url": f"{_SERVER}/{full_name}.git",
        "url": f"{_API}/repos/{full_name}",
    }


def _head_commit(repository: Repository, sha: str) -> Object:
    head = repository.head
    author: Object = {"name": head.author, "email": head.email, "username": repository.actor}
    return {
        "id": sha,
        "message": head.message,
        "timestamp": head.timestamp,
        "author": author,
        "committer": author,
        "distinct": True,
    }


def _push(repository: Repository, base: Comparison, full_name: str, ref: str, sha: str) -> Object:
    commit = _head_commit(repository, sha) | {"url": f"{_SERVER}/{full_name}/commit/{sha}"}
    before = base.commit or NO_COMMIT
    return {
        "ref": ref,
        "before": before,
        "after": sha,
        "base_ref": None,
        "created": base.commit is None,
        "deleted": False,
        "forced": False,
        "compare": f"{_SERVER}/{full_name}/compare/{before[:12]}...{sha[:12]}",
        "commits": [commit],
        "head_commit": commit,
        "pusher": {"name": repository.actor, "email": repository.head.email},
    }


def _pull_request(
    repository: Repository, base: Comparison, about: Object, number: int, head: str, merge: str
) -> Object:
    owner = to_string(lookup(about, "owner", "login"))

    def side(ref: str, sha: str) -> Object:
        return {
            "ref": ref,
            "sha": sha,
            "label": f"{owner}:{ref}",
            "repo": about,
            "user": about["owner"],
        }

    title, _, body = repository.head.message.partition("\n")
    return {
        "id": number,
        "number": number,
        "state": "open",
        "draft": False,
        "locked": False,
        "merged": False,
        "title": title,
        "body": body.strip() or None,
        "user": _user(repository.actor),
        "author_association": "OWNER",
        "labels": [],
        "assignees": [],
        "requested_reviewers": [],
        "requested_teams": [],
        "head": side(repository.branch, head),
        "base": side(base.branch, base.commit or head),
        "merge_commit_sha": merge,
        "changed_files": len(base.changed_files or ()),
        "created_at": repository.head.timestamp,
        "updated_at": repository.head.timestamp,
        "html_url": f"{about['html_url']}/pull/{number}",
        "url": f"{about['url']}/pulls/{number}",
    }


def _other(name: str, repository: Repository, base: Comparison, ref: str, sha: str) -> Object:
    short_ref, user = ref.split("/", 2)[-1], _user(repository.actor)
    issue: Object = {
        "number": 1,
        "title": "",
        "body": "",
        "state": "open",
        "labels": [],
        "user": user,
    }
    ref_change: Object = {"ref": short_ref, "ref_type": "tag" if "/tags/" in ref else "branch"}
    head: Object = {"head_sha": sha, "head_commit": _head_commit(repository, sha)}
    base_of_group: Object = {"base_ref": f"refs/heads/{base.branch}", "base_sha": base.commit}
    release: Object = {
        "tag_name": short_ref,
        "name": short_ref,
        "draft": False,
        "prerelease": False,
    }
    payloads: dict[str, Object] = {
        "create": ref_change,
        "delete": ref_change,
        "issues": {"issue": issue},
        "issue_comment": {"issue": issue, "comment": {"id": 1, "body": "", "user": user}},
        "merge_group": {"merge_group": head | base_of_group | {"head_ref": ref}},
        "release": {"release": release},
        "repository_dispatch": {"branch": short_ref, "client_payload": {}},
        "workflow_dispatch": {"ref": ref},
        "workflow_run": {
            "workflow_run": head | {"head_branch": short_ref, "conclusion": "success"}
        },
    }
    return payloads.get(name, {})
