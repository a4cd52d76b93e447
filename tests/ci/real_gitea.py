"""A real Gitea on loopback, with a few users."""

import base64
import contextlib
import itertools
import os
import subprocess

import httpx

from tests.ports import free_port
from tests.project import git, wait_until, write
from tests.real_parts import program

USERS = ("owner", "server", "bot", "reviewer", "outsider")
PASSWORD = "a-password-for-tests"
_SETTINGS = """
    WORK_PATH = {folder}
    RUN_MODE = prod
    I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
    [server]
    HTTP_ADDR = 127.0.0.1
    HTTP_PORT = {port}
    ROOT_URL = http://127.0.0.1:{port}/
    OFFLINE_MODE = true
    DISABLE_SSH = true
    LFS_START_SERVER = true
    [database]
    DB_TYPE = sqlite3
    SQLITE_JOURNAL_MODE = WAL
    SQLITE_TIMEOUT = 30000
    [security]
    INSTALL_LOCK = true
    [api]
    ; So that a handful of branches takes several pages.
    MAX_RESPONSE_ITEMS = 6
    [webhook]
    ALLOWED_HOST_LIST = loopback
    DELIVER_TIMEOUT = 60
    [queue]
    ; The default kind is polled, which delays each push and webhook by seconds.
    TYPE = channel
    [actions]
    ENABLED = false
    [cron.update_checker]
    ENABLED = false
    [log]
    LEVEL = Warn
"""


class Gitea:
    def __init__(self, url):
        self.url = url
        self.tokens = {}
        self.http = httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=90)
        self._numbers = itertools.count()

    def call(self, user, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        response = self.http.request(method, path, headers=headers, json=body or None)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def is_up(self):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/version").is_success

    def add_users(self):
        for user in USERS:
            if user != "owner":
                about = {"username": user, "email": f"{user}@example.com", "password": PASSWORD}
                self.call("owner", "POST", "/admin/users", must_change_password=False, **about)
            wanted = {"name": "tests", "scopes": ["all"]}
            if user in ("server", "bot"):  # No more than the manual asks for.
                wanted["scopes"] = ["write:repository", "write:issue", "read:user"]
            made = self.http.post(f"/users/{user}/tokens", json=wanted, auth=(user, PASSWORD))
            self.tokens[user] = made.json()["sha1"]

    def new_repository(self, checkout, private=True):
        name = f"models-{next(self._numbers)}"
        about = {"name": name, "private": private, "default_branch": "main"}
        about["object_format_name"] = git(checkout, "rev-parse", "--show-object-format")
        self.call("owner", "POST", "/user/repos", **about)
        repository = Repository(self, f"owner/{name}", checkout)
        for user, access in (("server", "admin"), ("bot", "write"), ("reviewer", "write")):
            repository.call("PUT", f"/collaborators/{user}", permission=access)
        repository.push("main")
        return repository


class Repository:
    def __init__(self, gitea, name, checkout):
        self.gitea, self.name, self.checkout = gitea, name, checkout

    def call(self, method, path, user="owner", **body):
        return self.gitea.call(user, method, f"/repos/{self.name}{path}", **body)

    def push(self, *names, user="owner"):
        """The checkout's commit, to each branch or full ref."""
        credentials = base64.b64encode(f"{user}:{self.gitea.tokens[user]}".encode()).decode()
        header = f"http.extraheader=Authorization: basic {credentials}"
        refs = (name if name.startswith("refs/") else f"refs/heads/{name}" for name in names)
        url = f"{self.gitea.url}/{self.name}.git"
        self._git("-c", header, "push", url, *(f"HEAD:{ref}" for ref in refs))
        if not names[0].startswith("refs/"):
            # Gitea digests a push later. A pull request opened meanwhile gets an event too many.
            sha = self._git("rev-parse", "HEAD")
            wait_until(lambda: sha in str(self.call("GET", "/activities/feeds", user)))

    def _git(self, *arguments):
        return git(self.checkout, "-c", "safe.directory=*", *arguments)

    def statuses(self, sha):
        """The newest of each context."""
        found = self.call("GET", f"/commits/{sha}/status")["statuses"] or []
        return {status["context"]: status for status in found}

    def states(self, sha):
        return {context: status["status"] for context, status in self.statuses(sha).items()}


@contextlib.contextmanager
def running_gitea(folder):
    port = free_port()
    settings = write(folder / "app.ini", _SETTINGS.format(folder=folder, port=port))
    command = [program("gitea", "gitea"), "--config", settings]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": os.environ.get("USER", "root")}
    owner = ["--username", "owner", "--password", PASSWORD, "--email", "owner@example.com"]
    for arguments in (["migrate"], ["admin", "user", "create", "--admin", *owner]):
        subprocess.run([*command, *arguments], env=env, check=True, capture_output=True)
    with (folder / "output").open("wb") as output:
        process = subprocess.Popen([*command, "web"], env=env, stdout=output, stderr=output)
    try:
        gitea = Gitea(f"http://127.0.0.1:{port}")
        wait_until(gitea.is_up)
        gitea.add_users()
        yield gitea
    finally:
        process.kill()
        process.wait()
