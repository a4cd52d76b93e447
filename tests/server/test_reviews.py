"""Reviewing a run's jobs from the dashboard and the API."""

import os
import signal

import pytest
from playwright.sync_api import expect

from roost.server.access.tokens import NamedTokens
from roost.store.home import Home
from roost.store.lease import coordinator_of
from tests.project import Project, job, wait_until
from tests.server.served import MARKUP, TOKEN, Served, bearer

ROLES = {"alice": "operator", "bob": "operator", "vic": "viewer", "max": "maintainer"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("team"))
    project.config("""
        [environments]
        live = {reviewers = ["Alice", "bob", "vic"], prevent-self-review = true}
        docs = {reviewers = ["alice"]}
    """)
    project.workflow("""
        on: workflow_dispatch
        jobs:
          deploy: {runs-on: linux, environment: live, steps: [run: "true"]}
          publish: {runs-on: linux, environment: docs, steps: [run: "true"]}
    """)
    project.commit()
    with Served(project) as served:
        served.home = Home(project.roost_home)
        served.tokens = {who: NamedTokens(served.home).create(who, r) for who, r in ROLES.items()}
        yield served
    project.close()


def post(team, who, path, **body):
    return team.stranger.post(path, json=body, headers=bearer(team.tokens.get(who, TOKEN)))


def waiting_run(team):
    """A run of bob's."""
    reply = post(team, "bob", "/api/dispatch", repository="", workflow=".github/workflows/ci.yml")
    run_id = reply.json()["id"]
    wait_until(lambda: [r["run"]["id"] for r in team.get("/api/reviews")].count(run_id) == 2)
    return run_id


def test_only_a_reviewer_who_is_an_operator_reviews_and_the_servers_token_bypasses(team):
    run_id = waiting_run(team)
    approve = f"/api/runs/{run_id}/approve"
    for who, body, status, told in [
        ("vic", {"environment": "live"}, 403, "the role of operator"),
        ("max", {"environment": "live"}, 403, "max is not a reviewer"),
        ("bob", {"environment": "live"}, 403, "bob started this run"),
        ("alice", {}, 422, '"live", "docs"; name one'),
        ("alice", {"environment": "test"}, 422, 'not "test"'),
        ("alice", {"environment": "live", "jobs": ["ci/publish"]}, 422, "none of those jobs"),
        ("alice", {"environment": "live", "comment": "x" * 1001}, 422, "at most 1,000"),
    ]:
        reply = post(team, who, approve, **body)
        assert (reply.status_code, told in reply.json()["error"]) == (status, True), reply.text

    os.kill(coordinator_of(team.home.run(run_id)).pid, signal.SIGKILL)
    wait_until(lambda: team.get(f"/api/runs/{run_id}")["status"] == "interrupted")
    assert post(team, "alice", approve, environment="LIVE").json()["jobs"] == ["ci/deploy"]
    assert post(team, "the server", approve).status_code == 202
    run = team.ended(run_id)
    assert run["status"] == "success" and team.get("/api/reviews") == []
    deploy, publish = (job(run, name)["review"] for name in ("deploy", "publish"))
    assert (deploy["by"], deploy["bypassed"], publish["bypassed"]) == ("alice", False, True)


def test_a_reviewer_finds_the_run_and_answers_on_its_page(team, page):
    run_id = waiting_run(team)
    page.goto(f"{team.url}/#token={team.tokens['alice']}")
    expect(page.locator("#reviews li")).to_contain_text(["yours to review"] * 2)
    page.locator("#reviews a").first.click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size({"width": 375, "height": 600})
    live, docs = (page.locator(".review", has_text=name) for name in ("deploy", "publish"))
    expect(live).to_contain_text("live needs a review by Alice or vic")
    docs.get_by_role("textbox").fill(MARKUP)
    live.get_by_role("button", name="Approve").click()
    expect(live).to_contain_text("alice approved deploy for live")
    docs.get_by_role("button", name="Reject").click()
    expect(docs).to_contain_text("alice rejected publish for docs")
    expect(docs.locator(".comment")).to_have_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert team.ended(run_id)["status"] == "failure"
