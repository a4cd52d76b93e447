"""A stand-in for a GitHub Enterprise Server, on loopback, with one repository in real git.

Each request and reply is validated against GitHub's OpenAPI description; `faults` has the misfits.
"""

import base64
import itertools
import json
import os
import subprocess
import threading
import time
import traceback
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt

from tests.ci.openapi import Operation
from tests.project import git

REPOSITORY = "team/models"
APP_ID = 7
_REPO = "/repos/{owner}/{repo}"
_ROUTES = {
    "GET /user": "_user",
    "GET /app": "_app",
    "POST /app/installations/{installation_id}/access_tokens": "_new_token",
    f"GET {_REPO}": "_repository",
    f"GET {_REPO}/installation": "_installation",
    f"GET {_REPO}/activity": "_activity",
    f"GET {_REPO}/branches": "_branches",
    f"GET {_REPO}/tags": "_tags",
    f"GET {_REPO}/contents/{{path}}": "_contents",
    f"GET {_REPO}/collaborators/{{username}}/permission": "_permission",
    f"GET {_REPO}/pulls": "_list_pulls",
    f"POST {_REPO}/pulls": "_create_pull",
    f"GET {_REPO}/pulls/{{pull_number}}": "_get_pull",
    f"GET {_REPO}/pulls/{{pull_number}}/reviews": "_list_reviews",
    f"POST {_REPO}/pulls/{{pull_number}}/requested_reviewers": "_request_reviewers",
    f"POST {_REPO}/issues/{{issue_number}}/assignees": "_assign",
    f"GET {_REPO}/issues/comments": "_recent_comments",
    f"POST {_REPO}/issues/comments/{{comment_id}}/reactions": "_react",
    f"GET {_REPO}/issues/{{issue_number}}/comments": "_list_comments",
    f"POST {_REPO}/issues/{{issue_number}}/comments": "_add_comment",
    f"PATCH {_REPO}/issues/comments/{{comment_id}}": "_edit_comment",
    f"POST {_REPO}/statuses/{{sha}}": "_add_status",
}


def about_repository(name=REPOSITORY):
    owner, _, short = name.partition("/")
    names = {"name": short, "full_name": name, "owner": {"login": owner}}
    return names | {"id": 1 if name == REPOSITORY else 2, "default_branch": "main"}


def _time(seconds_ago=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))


class GitHubStandIn:
    def __init__(self, folder):
        self.git_dir = folder / f"{REPOSITORY}.git"
        self.git_dir.mkdir(parents=True)
        git(self.git_dir, "init", "--bare", "-qb", "main")
        self._folder = folder
        self.logins = {"server-token": "server", "bot-token": "bot"}
        self.writers = {"maintainer", "server", "bot"}
        self.app_key = None  # the public one
        self.pulls, self.comments, self.reviews, self.activity = {}, {}, [], []
        self.statuses, self.tokens_made, self.requests, self.faults = [], [], [], []
        self.reactions = []  # (comment's id, content)
        self.lacks = ()  # the ends of the paths that it answers with a 404
        self.is_down = False
        self.interruptions = []  # (status, headers, message) for the next requests
        self.loses_reply_to = ""  # an operation that is done once, but answered with a 502
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._operations = {Operation(*key.split()): name for key, name in _ROUTES.items()}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def push(self, checkout, ref, login="maintainer"):
        with self._lock:
            git(checkout, "push", "-qf", self.git_dir, f"HEAD:{ref}")
            after = git(checkout, "rev-parse", "HEAD")
            self.activity.insert(0, {"ref": ref, "after": after, "actor": {"login": login}})
        return after

    def set_pull(self, number, sha, branch, login="maintainer", fork=None, base="main", **fields):
        """Opens or changes a pull request, and makes its test merge as GitHub does."""
        with self._lock:
            tip, merge = git(self.git_dir, "rev-parse", base), None
            git(self.git_dir, "update-ref", f"refs/pull/{number}/head", sha)
            try:
                tree = git(self.git_dir, "merge-tree", "--write-tree", tip, sha)
                merge = git(self.git_dir, "commit-tree", "-p", tip, "-p", sha, "-m", "Merge", tree)
                git(self.git_dir, "update-ref", f"refs/pull/{number}/merge", merge)
            except subprocess.CalledProcessError:
                pass
            minute, second = divmod(next(self._ids), 60)
            head = {"ref": branch, "sha": sha, "repo": about_repository(fork or REPOSITORY)}
            self.pulls[number] = {
                "number": number,
                "state": "open",
                "title": "A change",
                "draft": False,
                "user": {"login": login},
                "requested_reviewers": [],
                "head": head,
                "base": {"ref": base, "sha": tip, "repo": about_repository()},
                "mergeable": bool(merge),
                "merge_commit_sha": merge,
                "updated_at": f"2026-01-01T00:{minute:02}:{second:02}Z",
            } | fields
            return self.pulls[number]

    def comment(self, number, login, body, seconds_ago=0):
        comment = {"id": next(self._ids), "user": {"login": login}, "body": body, "on": number}
        comment["issue_url"] = f"{self.url}/api/v3/repos/{REPOSITORY}/issues/{number}"
        comment["created_at"] = comment["updated_at"] = _time(seconds_ago)
        with self._lock:
            self.comments[comment["id"]] = comment
        return comment

    def edit(self, comment, body):
        comment.update(body=body, updated_at=_time())
        return comment

    def newest_statuses(self, sha):
        return {status["context"]: status for status in self.statuses if status["sha"] == sha}

    def states(self, sha):
        return {context: status["state"] for context, status in self.newest_statuses(sha).items()}

    def answer(self, method, target, headers, content):
        url = urlsplit(target)
        if self.is_down:
            return 503, {}, b"Unicorn!"
        if not url.path.startswith("/api/v3/"):
            return self._git(method, url, headers, content)
        with self._lock:
            status, more, body = self._api(method, url, headers, content)
            self.requests.append((method, url.path.removeprefix("/api/v3"), status))
        return status, more | {"Content-Type": "application/json"}, body

    def _api(self, method, url, headers, content):
        if self.interruptions:
            status, more, message = self.interruptions.pop(0)
            return status, more, json.dumps({"message": message}).encode()
        path, query = url.path.removeprefix("/api/v3"), dict(parse_qsl(url.query))
        if path.endswith(self.lacks):
            return 404, {}, b'{"message": "Not Found"}'
        operation, match = next(
            (operation, match)
            for operation in self._operations
            if operation.name.startswith(method) and (match := operation.pattern.fullmatch(path))
        )
        arguments = {name: unquote(value) for name, value in match.groupdict().items()} | query
        body = json.loads(content or "null")
        operation.check_request(arguments, body)
        token = headers.get("Authorization", " ").split(" ")[1]
        if path.startswith("/app") or path.endswith("/installation"):
            jwt.decode(token, self.app_key, ["RS256"], issuer=str(APP_ID))
        elif token not in self.logins:
            return 401, {}, b'{"message": "Bad credentials"}'
        handler = getattr(self, self._operations[operation])
        status, given = handler(**arguments, body=body, login=self.logins.get(token))
        if operation.name.endswith(self.loses_reply_to or "\0") and method == "POST":
            self.loses_reply_to = ""
            return 502, {}, b"Bad gateway"
        more = {}
        if isinstance(given, list):
            size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
            if len(given) > page * size:
                link = f"{self.url}{url.path}?{urlencode(query | {'page': page + 1})}"
                more["Link"] = f'<{link}>; rel="next"'
            given = given[(page - 1) * size : page * size]
        more["ETag"] = f'W/"{sha256(repr(given).encode()).hexdigest()}"'
        if headers.get("If-None-Match") == more["ETag"]:
            return 304, {}, b""
        if status == 404:
            return 404, {}, b'{"message": "Not Found"}'
        return status, more, json.dumps(operation.reply(status, given)).encode()

    def _git(self, method, url, headers, content):
        credentials = base64.b64decode(headers.get("Authorization", " ").split(" ")[1]).decode()
        if not (login := self.logins.get(credentials.partition(":")[2])):
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "REMOTE_USER": login,
            "REQUEST_METHOD": method,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=env, input=content, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        more = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(more.pop("Status", "200")[:3]), more, body

    def _refs(self, folder):
        listing = git(self.git_dir, "for-each-ref", "--format=%(refname) %(objectname)", folder)
        rows = (line.removeprefix(folder).split() for line in listing.splitlines())
        return 200, [{"name": name, "commit": {"sha": sha}} for name, sha in rows]

    def _user(self, login, **_):
        return 200, {"login": login}

    def _app(self, **_):
        return 200, {"slug": "roost"}

    def _installation(self, **_):
        writable = dict.fromkeys(("contents", "pull_requests", "statuses"), "write")
        return 200, {"id": 3, "permissions": writable | {"issues": "read"}}

    def _new_token(self, body, **_):
        token = f"installation-token-{next(self._ids)}"
        self.logins[token] = "roost[bot]"
        self.tokens_made.append(body | {"token": token})
        return 201, {"token": token}

    def _repository(self, **_):
        return 200, about_repository()

    def _activity(self, ref, **_):
        return 200, [entry for entry in self.activity if entry["ref"] == ref]

    def _branches(self, **_):
        return self._refs("refs/heads/")

    def _tags(self, **_):
        return self._refs("refs/tags/")

    def _contents(self, path, ref, **_):
        content = base64.b64encode(git(self.git_dir, "show", f"{ref}:{path}").encode()).decode()
        return 200, {"type": "file", "encoding": "base64", "content": content}

    def _permission(self, username, **_):
        return 200, {"permission": "write" if username in self.writers else "read"}

    def _list_pulls(self, state, **_):
        return 200, [pull for pull in self.pulls.values() if pull["state"] == state]

    def _create_pull(self, body, login, **_):
        branch = body["head"].rpartition(":")[2]
        sha, number = git(self.git_dir, "rev-parse", branch), len(self.pulls) + 1
        return 201, self.set_pull(
            number, sha, branch, login, base=body["base"], title=body["title"]
        )

    def _get_pull(self, pull_number, **_):
        pull = self.pulls.get(int(pull_number))
        return (200, pull) if pull else (404, {})

    def _list_reviews(self, **_):
        return 200, self.reviews

    def _request_reviewers(self, pull_number, body, **_):
        pull = self.pulls[int(pull_number)]
        pull["requested_reviewers"] = [{"login": login} for login in body["reviewers"]]
        return 201, pull

    def _assign(self, issue_number, body, **_):
        assignees = [{"login": login} for login in body["assignees"]]
        self.pulls[int(issue_number)]["assignees"] = assignees
        return 201, {"assignees": assignees}

    def _list_comments(self, issue_number, **_):
        return 200, [c for c in self.comments.values() if c["on"] == int(issue_number)]

    def _recent_comments(self, since, **_):
        return 200, [c for c in self.comments.values() if c.get("updated_at", "") >= since]

    def _react(self, comment_id, body, **_):
        self.reactions.append((int(comment_id), body["content"]))
        return 201, body

    def _add_comment(self, issue_number, body, login, **_):
        return 201, self.comment(int(issue_number), login, body["body"])

    def _edit_comment(self, comment_id, body, **_):
        comment = self.comments.get(int(comment_id))
        return (200, self.edit(comment, body["body"])) if comment else (404, {})

    def _add_status(self, sha, body, **_):
        assert len(body["description"]) <= 140
        self.statuses.append(body | {"sha": sha})
        return 201, body


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        stand_in = self.server.stand_in
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, headers, body = stand_in.answer(self.command, self.path, self.headers, content)
        except Exception:
            stand_in.faults.append(f"{self.command} {self.path}\n{traceback.format_exc()}")
            status, headers, body = 500, {}, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass
