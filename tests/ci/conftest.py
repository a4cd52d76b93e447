import json
import logging
import os
import threading
import uuid
from unittest import mock

import pytest

from roost.ci.service import Service
from roost.ci.settings import ServeSettings
from roost.config import config_files, load_config, load_section
from roost.store.home import Home
from tests.ci.github_stand_in import REPOSITORY, GitHubStandIn, about_repository
from tests.ci.openapi import webhook_payload
from tests.ci.real_gitea import running_gitea
from tests.ci.serving import WEBHOOK_SECRET, credential, is_idle, signature, toml_table
from tests.project import wait_until


class Site:
    """Roost's service, in this process, serving `project` from the stand-in for GitHub."""

    def __init__(self, project, github):
        self.project, self.github = project, github
        self.service = None

    def configure(self, more="", repository=None, **forge):
        """A setting of None is left out."""
        defaults = {
            "token_file": credential(self.project, "token", "server-token"),
            "bot_token_file": credential(self.project, "bot", "bot-token"),
            "webhook_secret_file": credential(self.project, "hook", WEBHOOK_SECRET),
            "poll_seconds": 0.2,
            "seconds_between_writes": 0,
        }
        forge = {key: value for key, value in (defaults | forge).items() if value is not None}
        self.project.config(
            more
            + toml_table("[[serve.forge]]", name="hub", kind="github", url=self.github.url, **forge)
            + toml_table("[[serve.repository]]", name=REPOSITORY, **(repository or {}))
        )

    def new_service(self):
        settings = load_section("serve", ServeSettings, config_files())
        return Service(Home.locate(), load_config(), settings)

    def start(self, **settings):
        """With the project's files as the default branch."""
        sha = self.project.commit()
        self.github.push(self.project.root, "refs/heads/main")
        self.configure(**settings)
        self.restart()
        return sha

    def restart(self):
        self.stop()
        self.service = self.new_service()
        self.service.start()

    def stop(self):
        if self.service:
            self.service.stop()
            # On a busy machine, that may give up waiting for the thread.
            wait_until(lambda: all(thread.name != REPOSITORY for thread in threading.enumerate()))
            self.service.stop()

    def settle(self):
        wait_until(lambda: self.github.faults or is_idle(self.project))

    def webhook(self, event, sender="maintainer", **fields):
        """Its headers and body."""
        name = f"{event}-{fields['action']}" if "action" in fields else event
        name = "repository_dispatch-sample.collected" if event == "repository_dispatch" else name
        given = {"repository": about_repository(), "sender": {"login": sender}} | fields
        body = json.dumps(webhook_payload(name.replace("_", "-"), given)).encode()
        headers = {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={signature(body)}",
        }
        return headers, body

    def send(self, event, sender="maintainer", **fields):
        answer = self.service.receive_webhook("hub", *self.webhook(event, sender, **fields))
        assert answer == (202, "stored")

    def push(self, branch="main", sender="maintainer", message="Change"):
        before, ref = self.project.git("rev-parse", "HEAD"), f"refs/heads/{branch}"
        self.project.commit(message)
        after = self.github.push(self.project.root, ref, sender)
        self.send("push", sender, ref=ref, before=before, after=after)
        return after

    def change_pull(self, number=1, fork=None, **fields):
        """Commits the project's files as the head of a pull request, and sends no webhook."""
        self.project.commit()
        ref = f"refs/pull/{number}/head" if fork else f"refs/heads/topic-{number}"
        sha = self.github.push(self.project.root, ref)
        login = "outsider" if fork else "maintainer"
        return self.github.set_pull(number, sha, f"topic-{number}", login, fork, **fields)

    def send_pull(self, action, pull, **fields):
        about = {"action": action, "number": pull["number"], "pull_request": pull}
        self.send("pull_request", pull["user"]["login"], **about, **fields)

    def push_pull(self, number=1, fork=None, **fields):
        action = "synchronize" if number in self.github.pulls else "opened"
        self.send_pull(action, pull := self.change_pull(number, fork, **fields))
        return pull["head"]["sha"]

    def comment_text(self):
        [own] = [c for c in self.github.comments.values() if c["body"].startswith("<!-- roost")]
        return own["body"]


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@pytest.fixture
def github(tmp_path):
    stand_in = GitHubStandIn(tmp_path / "github")
    yield stand_in
    stand_in.close()
    assert not stand_in.faults, stand_in.faults[0]


@pytest.fixture
def site(project, github, caplog):
    caplog.set_level(logging.INFO, "roost.ci")
    site = Site(project, github)
    with mock.patch.dict(os.environ, project.env, clear=True):
        yield site
        site.stop()
    assert not [record for record in caplog.get_records("call") if record.exc_info]
