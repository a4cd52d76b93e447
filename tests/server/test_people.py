"""People and roles, against a real Gitea: an organisation with a private and a public repository."""

from types import SimpleNamespace

import msgspec
import pytest
from playwright.sync_api import expect

from roost.forges.oauth import Person
from roost.server.access.sessions import Session, Sessions, cookie_for
from roost.server.access.tokens import NamedTokens
from roost.server.app import ROUTES
from roost.store.home import Home
from roost.store.journal import JobWaiting
from tests.ci.conftest import gitea  # noqa: F401
from tests.ci.real_gitea import PASSWORD, Repository
from tests.ci.serving import credential, toml_table
from tests.ports import free_port
from tests.project import wait_until
from tests.server.served import TOKEN, Served, bearer, every_route

WORKFLOW = """
    on: workflow_dispatch
    jobs:
      build:
        runs-on: ubuntu-latest
        steps: [run: echo hello]
"""
PATH = ".github/workflows/ci.yml"
# Not read from the routes, so that a wrong declaration fails. Any other GET is a guest's.
OPEN = {"/sign-in", "/sign-in/{forge}", "/sign-in/{forge}/callback", "/api/session"}
LEAST = {
    "/dispatch": "viewer",
    "/gpus": "viewer",
    "/usage": "viewer",
    "/api/approvals": "viewer",
    "/api/gpus": "viewer",
    "/api/reviews": "viewer",
    "/api/usage": "viewer",
    "/api/workflows": "viewer",
    "/api/dispatch": "operator",
    "/api/runs/{run}/approve": "operator",
    "/api/runs/{run}/reject": "operator",
    "/api/runs/{run}/cancel": "operator",
    "/api/runs/{run}/rerun": "operator",
    "/api/approvals/{approval:path}/approve": "maintainer",
}
RANKS = [None, "guest", "viewer", "operator", "maintainer"]


@pytest.fixture
def team(project, gitea):  # noqa: F811
    """`bot` reads the private repository, `reviewer` writes through a team, `server` is its admin."""
    project.workflow(WORKFLOW)
    project.commit()
    port = free_port()
    lab = f"lab{port}"
    gitea.call("owner", "POST", "/orgs", username=lab)
    private, public = (Repository(gitea, f"{lab}/{n}", project.root) for n in ("hidden", "open"))
    for repository in (private, public):
        about = {"name": repository.name.partition("/")[2], "private": repository is private}
        gitea.call("owner", "POST", f"/orgs/{lab}/repos", default_branch="main", **about)
        repository.push("main")
    private.call("PUT", "/collaborators/bot", permission="read")
    private.call("PUT", "/collaborators/server", permission="admin")
    units = {"permission": "write", "units_map": {"repo.code": "write"}}
    writers = gitea.call("owner", "POST", f"/orgs/{lab}/teams", name="writers", **units)["id"]
    gitea.call("owner", "PUT", f"/teams/{writers}/members/reviewer")
    gitea.call("owner", "PUT", f"/teams/{writers}/repos/{private.name}")
    about = {"name": lab, "confidential_client": True}
    about["redirect_uris"] = [f"http://127.0.0.1:{port}/sign-in/git/callback"]
    app = gitea.call("owner", "POST", "/user/applications/oauth2", **about)
    forge = {
        "token_file": credential(project, "token", gitea.tokens["owner"]),
        "oauth_client_id": app["client_id"],
        "oauth_secret_file": credential(project, "oauth", app["client_secret"]),
    }
    project.config(
        toml_table("[[serve.forge]]", name="git", kind="gitea", url=gitea.url, **forge)
        # The forge has the last word on what is public.
        + toml_table("[[serve.repository]]", name=private.name, public=True)
        + toml_table("[[serve.repository]]", name=public.name, public=True)
    )
    with Served(project, "--port", port) as served:
        wait_until(lambda: len(served.get("/api/workflows")) == 3)
        runs = {}
        for kind, name in (("private", private.name), ("public", public.name)):
            body = {"repository": name, "workflow": PATH}
            runs[kind] = served.client.post("/api/dispatch", json=body).json()["id"]
        # It bears the public repository's name, and yet is nobody's business on the forge.
        runs["local"] = project.run("ci.yml", "--repository", public.name)["id"]
        for run in runs.values():
            served.ended(run)
        yield SimpleNamespace(served=served, runs=runs, private=private, public=public)
        assert app["client_secret"] not in served.output


def test_every_route_with_every_role(project, gitea, team):  # noqa: F811
    home, client = Home(project.roost_home), team.served.stranger

    def person(login, **other):
        about = {"id": gitea.call("owner", "GET", f"/users/{login}")["id"]} | other
        key = f"key of {login} {other}"
        Sessions(home).add(cookie_for(key), Session(person=Person("git", login, **about)))
        return bearer(key)

    def token(role):
        return bearer(NamedTokens(home).create(role, role))

    principals = [  # with their roles for the private, the public and the local run
        (bearer("wrong"), (None, None, None)),
        ({}, (None, "guest", None)),
        (person("outsider"), (None, "viewer", None)),
        (person("bot"), ("viewer", "viewer", None)),
        (person("reviewer"), ("operator", "viewer", None)),
        (person("server"), ("maintainer", "viewer", None)),
        (person("server", id=999), (None, "guest", None)),  # who once had that login
        *((token(role), (role,) * 3) for role in RANKS[2:]),
        (bearer(TOKEN), ("maintainer",) * 3),
    ]
    assert {route.path for route in ROUTES if not route.role} == OPEN
    for headers, roles in principals:
        role_for = dict(zip(team.runs.values(), roles, strict=True))
        hidden = [run for run, role in role_for.items() if not role]
        hidden += [] if roles[0] else [team.private.name]
        is_known = headers and any(roles)
        for run, role in role_for.items():
            for method, route, path in every_route(run):
                is_of_run = "{run}" in route.path
                if method == "HEAD" or not (is_of_run or run == team.runs["private"]):
                    continue
                least = LEAST[route.path] if method != "GET" else LEAST.get(route.path, "guest")
                has = role if is_of_run else max(roles, key=RANKS.index)
                # A body that no route takes, so that whoever is let in does nothing.
                reply = client.request(method, path, headers=headers, json={"no-such-field": 1})
                where = (method, path, roles, reply.text)
                if RANKS.index(has) >= RANKS.index(least):
                    assert reply.status_code in (200, 400, 404), where
                    assert "there is no run" not in reply.text.lower(), where
                else:
                    assert reply.status_code == ((403 if has else 404) if is_known else 401), where
                assert not [text for text in hidden if text in reply.text and text not in path]
        if any(roles):
            listed = {run["id"] for run in client.get("/api/runs", headers=headers).json()}
            assert listed == {run for run, role in role_for.items() if role}
        for name, role in zip((team.private.name, team.public.name, ""), roles, strict=True):
            body = {"repository": name, "workflow": "absent.yml"}
            status = client.post("/api/dispatch", headers=headers, json=body).status_code
            assert status == (422 if role in RANKS[3:] else 403 if is_known else 401), (name, roles)

    # Nor do a wait and a damaged run tell a guest of other runs, or of the server's files.
    public, private = (home.run(team.runs[kind]) for kind in ("public", "private"))
    wait = JobWaiting("ci/build", f"waiting for 1 GPU: zoe's run {private.id}", cause="lease")
    listed = [line for line in public.journal.read_bytes().splitlines() if b"JobListed" in line]
    public.journal.write_bytes(b"\n".join([*listed, msgspec.json.encode(wait), b""]))
    for path in ("/runs/{}", "/runs/{}/jobs/ci/build", "/api/runs/{}"):
        assert private.id in str(team.served.get(path.format(public.id)))
        text = client.get(path.format(public.id)).text
        assert "waiting for 1 GPU" in text and "zoe" not in text and private.id not in text
    (private.path / "run.json").write_text("{")
    assert client.get(f"/api/runs/{private.id}").status_code == 401
    (public.path / "requests/unreadable").mkdir(parents=True)
    reply = client.get(f"/runs/{public.id}")
    assert reply.status_code == 500 and str(home.root) not in reply.text


def test_people_sign_in_through_the_forge(page, project, gitea, team):  # noqa: F811
    url, runs = team.served.url, team.runs

    def go_to_forge(login):
        page.get_by_role("link", name="Continue with Gitea").click()
        page.locator("#user_name").fill(login)
        page.locator("#password").fill(PASSWORD)
        page.keyboard.press("Enter")

    page.goto(url)
    expect(page.locator("#runs > li")).to_have_id(f"run-{runs['public']}")
    page.goto(f"{url}/runs/{runs['public']}")
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    expect(page.get_by_role("button", name="Rerun all jobs")).to_have_count(0)

    # The link of a commit's status.
    page.goto(address := f"{url}/runs/{runs['private']}/jobs/ci/build#step:1:1")
    go_to_forge("reviewer")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("you did not allow it")
    page.get_by_role("link", name="Continue with Gitea").click()
    page.get_by_role("button", name="Authorize Application").click()
    expect(page.locator(".linked")).to_contain_text("hello")
    expect(page.locator(".who")).to_have_text("reviewer")
    assert page.url == address
    page.get_by_role("button", name="Rerun all jobs").click()
    page.wait_for_url(lambda now: runs["private"] not in now)
    assert team.served.ended(page.url.rpartition("/")[2])["actor"] == "reviewer"

    [cookie] = [c for c in page.context.cookies() if c["name"].startswith("roost")]
    copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    run = f"/api/runs/{runs['private']}"
    assert team.served.stranger.get(run, headers=copied).status_code == 200
    assert team.served.stranger.post(f"{run}/rerun", headers=copied).status_code == 401
    page.get_by_label("Sign out").click()
    expect(page.get_by_role("link", name="Continue with Gitea")).to_be_visible()
    assert team.served.stranger.get(run, headers=copied).status_code == 401
