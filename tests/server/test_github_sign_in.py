"""Signing in with GitHub, against a stand-in with the endpoints that its manual describes."""

import html
import json
import re
from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl

import httpx
import pytest

from tests.ci.github_stand_in import REPOSITORY, GitHubStandIn
from tests.ci.serving import credential, toml_table
from tests.project import Project
from tests.server.served import Served, bearer

SECRET = "the-secret-of-the-app"
PERMISSIONS = {"ada": ("write", "maintain"), "bob": ("read", "triage"), "eve": ("none", "")}


class GitHubWithPeople(GitHubStandIn):
    def answer(self, method, target, headers, content):
        if target == "/login/oauth/access_token":
            reply = self._token(dict(parse_qsl(content.decode())))
            assert headers["Accept"] == "application/json"  # Else GitHub answers with a form.
        elif headers.get("Authorization", "").startswith("Bearer gho_"):
            assert target == "/api/v3/user"
            reply = {"login": headers["Authorization"].partition("_")[2], "id": 7}
        else:
            return super().answer(method, target, headers, content)
        return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()

    def _token(self, form):
        """A code here is a login, and the challenge that the code was given for."""
        login, _, challenge = form["code"].partition(" ")
        proof = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (form["client_id"], form["client_secret"], challenge) != ("app", SECRET, proof.decode()):
            return {"error": "bad_verification_code"}  # with status 200, as on GitHub
        return {"access_token": f"gho_{login}", "token_type": "bearer", "scope": ""}

    def _permission(self, username, **_):
        about = dict(zip(("permission", "role_name"), PERMISSIONS[username], strict=True))
        return 200, about | {"user": {"login": username, "id": 7}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("people"))
    github = GitHubWithPeople(project.folder / "github")
    project.commit()
    github.push(project.root, "refs/heads/main")
    forge = {"name": "hub", "kind": "github", "url": github.url, "oauth_client_id": "app"}
    forge["token_file"] = credential(project, "token", "server-token")
    forge["oauth_secret_file"] = credential(project, "oauth", SECRET)
    repository = toml_table("[[serve.repository]]", name=REPOSITORY)
    project.config(toml_table("[[serve.forge]]", **forge) + repository)
    with Served(project) as served:
        yield served
    github.close()
    assert not github.faults
    assert "gho_" not in served.output and project.stored_files_with("gho_") == []
    project.close()


def sign_in(served, login, page="", **changes):
    """Goes to the forge and back, as a browser would, and returns the last reply."""
    served.stranger.cookies.clear()
    there = httpx.URL(
        served.stranger.get("/sign-in/hub", params={"next": page}).headers["location"]
    )
    assert there.path == "/login/oauth/authorize" and "scope" not in there.params
    back = {"state": there.params["state"], "code": f"{login} {there.params['code_challenge']}"}
    return served.stranger.get(there.params["redirect_uri"], params=back | changes)


@pytest.mark.parametrize(("login", "status"), [("ada", 422), ("bob", 403)])
def test_the_role_follows_the_permission(served, login, status):
    key = re.search(r'data-key="(.*?)"', sign_in(served, login).text)[1]
    assert f">{login}<" in served.stranger.get("/").text
    assert (
        served.stranger.post("/api/approvals/a/approve", headers=bearer(key)).status_code == status
    )


@pytest.mark.parametrize(
    ("login", "changes", "said"),
    [
        ("eve", {}, "eve can read no repository"),
        ("ada", {"state": "of another browser"}, "began elsewhere"),
        ("ada", {"code": "ada of another flow"}, "bad_verification_code"),
    ],
)
def test_a_refused_sign_in_says_why(served, login, changes, said):
    reply = sign_in(served, login, **changes)
    assert reply.is_error and said in reply.text
    assert served.stranger.get("/api/runs").status_code == 401


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("gpus?a=b#c", "/gpus?a=b#c"),
        ("//other.example", "/other.example"),
        ("/\\other.example", "/other.example"),
        ("https://other.example", "/https://other.example"),
        ("\t/other.example", "/runs"),
    ],
)
def test_signing_in_leads_to_no_other_site(served, asked, reached):
    link = re.search(r'id="go-on" href="(.*?)"', sign_in(served, "ada", asked).text)[1]
    assert html.unescape(link) == reached
