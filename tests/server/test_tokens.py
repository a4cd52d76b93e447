import json
import time

import pytest
from playwright.sync_api import expect

from roost.errors import RoostError
from roost.server.access import sessions
from roost.server.access.sessions import SECONDS_SIGNED_IN, Session, Sessions
from roost.server.access.tokens import NamedTokens
from roost.store.home import Home
from tests.project import GATE, wait_until
from tests.server.served import TOKEN, Served, bearer, session_of


def create(project, name, role):
    return NamedTokens(Home(project.roost_home)).create(name, role)


def test_a_token_is_printed_once_stored_hashed_and_revoked_at_once(project, served):
    made = project.roost("token", "create", "Ada", "--role", "viewer")
    token = made.stdout.removesuffix("\n")
    assert made.output == made.stdout and token.isprintable() and " " not in token
    cookie, key = session_of(served, token)
    ways_in = (bearer(token), bearer(key), {"Cookie": cookie})

    def statuses():
        return [served.stranger.get("/api/runs", headers=way).status_code for way in ways_in]

    assert statuses() == [200] * 3
    for secret in (token, key, cookie.partition("=")[2]):
        assert project.stored_files_with(secret) == []
    [listed] = json.loads(project.roost("token", "list", "--json").stdout)
    assert listed == {"name": "Ada", "role": "viewer", "created": listed["created"]}
    assert project.roost("token", "list").stdout.split()[:2] == ["Ada", "viewer"]
    project.roost("token", "revoke", "ada")
    assert statuses() == [401] * 3
    create(project, "Ada", "maintainer")
    assert statuses() == [401] * 3


def test_names_are_plain_and_unique(tmp_path):
    tokens = NamedTokens(Home(tmp_path))
    tokens.create("nightly", "operator")
    with pytest.raises(RoostError, match='named "Nightly" already'):
        tokens.create("Nightly", "viewer")
    for name in ("", "../a", "a b", ".a", "a\n", "é", "a" * 65, "dependabot[bot]"):
        with pytest.raises(RoostError, match="cannot name a token"):
            tokens.create(name, "viewer")
    with pytest.raises(RoostError, match='did you mean "nightly"'):
        tokens.revoke("nigthly")
    assert [(token.name, token.role) for token in tokens.all()] == [("nightly", "operator")]


def test_runs_and_cancels_record_the_tokens_name(project, served):
    project.workflow(f"""
        on: workflow_dispatch
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - run: echo "::notice::$GITHUB_ACTOR, then $GITHUB_TRIGGERING_ACTOR"
              - run: {GATE}
    """)
    ada, bob = (bearer(create(project, name, "operator")) for name in ("ada", "bob"))

    def start_and_cancel(path, body, starter, canceller):
        run = "/api/runs/" + served.stranger.post(path, json=body, headers=starter).json()["id"]
        [note] = wait_until(lambda: [a for j in served.get(run)["jobs"] for a in j["annotations"]])
        served.stranger.post(f"{run}/cancel", json={"force": True}, headers=canceller)
        report = served.ended(run.rpartition("/")[2])
        return run, (note["message"], report["actor"], report["cancelled_by"])

    workflow = {"workflow": ".github/workflows/ci.yml"}
    run, who = start_and_cancel("/api/dispatch", workflow, ada, bob)
    assert who == ("ada, then ada", "ada", "bob")
    assert start_and_cancel(f"{run}/rerun", {}, bob, ada)[1] == ("ada, then bob", "bob", "ada")
    assert [run["actor"] for run in served.get("/api/runs")] == ["bob", "ada"]


def test_a_session_outlasts_a_restart_but_not_a_new_server_token(project):
    with Served(project) as served:
        _, key = session_of(served, TOKEN)
    with Served(project) as served:
        assert served.stranger.get("/api/runs", headers=bearer(key)).status_code == 200
        assert served.stranger.post("/api/session", headers=bearer(key)).status_code == 401
    with Served(project, token="another") as served:
        assert served.stranger.get("/api/runs", headers=bearer(key)).status_code == 401


def test_signing_out_ends_that_session_alone(history):
    (cookie, key), (other, _) = session_of(history, TOKEN), session_of(history, TOKEN)
    assert history.stranger.delete("/api/session", headers={"Cookie": cookie}).status_code == 204
    for headers, status in (
        ({"Cookie": cookie}, 401),
        (bearer(key), 401),
        ({"Cookie": other}, 200),
    ):
        assert history.stranger.get("/api/runs", headers=headers).status_code == status


def test_sessions_expire_and_are_few(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 3)
    stored, now = Sessions(Home(tmp_path)), time.time()
    stored.add("old", Session("bob", created=now - SECONDS_SIGNED_IN - 1))
    assert stored.find("old") is None
    stored.add("other", Session("bob", created=now - 100))
    for n in range(5):
        stored.add(str(n), Session("ada", created=now + n))
    kept = [name for name in ("other", *"01234") if stored.find(name)]
    assert kept == ["other", "2", "3", "4"]
    assert len(list(tmp_path.glob("access/sessions/*"))) == 4


def test_a_failed_sign_out_says_so(page, visit, history):
    visit(history, "/")
    [cookie] = page.context.cookies()
    copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert TOKEN not in page.evaluate("JSON.stringify(localStorage)")
    page.route("**/api/session", lambda route: route.abort(), times=1)
    page.get_by_label("Sign out").click()
    expect(page.locator("#toast")).to_contain_text("You are still signed in")
    assert history.stranger.get("/", headers=copied).status_code == 200
    page.get_by_label("Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert history.stranger.get("/", headers=copied).status_code == 401


def test_a_browser_with_the_token_of_an_earlier_release_stays_signed_in(page, history):
    page.goto(history.url)
    page.evaluate("token => localStorage.setItem('roost-token', token)", TOKEN)
    page.reload()
    expect(page.get_by_label("Sign out")).to_be_visible()
    assert page.evaluate("Object.keys(localStorage)") == ["roost-key"]
