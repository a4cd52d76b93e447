import httpx
import psutil
import pytest

from roost.server.middleware import MAX_REQUEST_BYTES, MAX_WEBHOOK_BYTES, Hosts
from tests.server.served import TOKEN, Served, every_route, session_of


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", f"Basic {TOKEN}", b"Bearer \xe9"])
def test_every_route_needs_the_token(history, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    for method, _, path in every_route(history.ci):
        response = history.stranger.request(method, path, headers=headers)
        assert response.status_code == 401, (method, path)
        assert history.ci not in response.text
    for method in ("POST", "DELETE"):
        assert history.stranger.request(method, "/api/session", headers=headers).status_code == 401


def test_the_cookie_reads_but_cannot_act(history):
    cookie, _ = session_of(history, TOKEN)
    for method, _, path in every_route(history.ci):
        response = history.stranger.request(method, path, headers={"Cookie": cookie})
        assert (response.status_code == 401) == (method not in ("GET", "HEAD")), (method, path)
    as_token = {"Authorization": f"Bearer {cookie.partition('=')[2]}"}
    assert history.stranger.get("/api/runs", headers=as_token).status_code == 401
    assert history.stranger.get("/", headers={"Cookie": cookie + "0"}).status_code == 401


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_another_origin_cannot_act_even_with_the_token(history, origin):
    response = history.client.post(f"/api/runs/{history.ci}/rerun", headers={"Origin": origin})
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("path", ["/", "/api/runs", "/static/base.css", "/webhooks/a"])
def test_a_wrong_host_is_refused(history, path):
    response = history.client.get(path, headers={"Host": "other.example"})
    assert response.status_code == 400
    assert "allowed-hosts" in response.text


@pytest.mark.parametrize(
    ("bound", "host", "answers"),
    [
        ("127.0.0.1", "LOCALHOST:9000", True),
        ("127.0.0.1", "[::1]:8400", True),
        ("127.0.0.1", "ci.example", True),
        ("127.0.0.1", "login1:80", True),
        ("127.0.0.1", "", False),
        ("127.0.0.1", "localhost.other.example", False),
        ("127.0.0.1", "localhost:80@other.example", False),
        ("127.0.0.1", "192.0.2.1", False),
        ("0.0.0.0", "192.0.2.1:8400", True),
        ("0.0.0.0", "other.example", False),
    ],
)
def test_host_names(bound, host, answers):
    assert Hosts(bound, "https://ci.example/roost", ["login1"]).has(host) == answers


@pytest.mark.parametrize(
    ("path", "limit"), [("/api/dispatch", MAX_REQUEST_BYTES), ("/webhooks/a", MAX_WEBHOOK_BYTES)]
)
def test_a_body_past_the_limit_is_refused(history, path, limit):
    assert history.client.post(path, content=b" " * limit).status_code in (400, 404)
    assert history.client.post(path, content=b" " * (limit + 1)).status_code == 413
    in_chunks = iter([b" " * limit, b" "])
    assert history.client.post(path, content=in_chunks).status_code == 413


def test_a_webhook_needs_no_token(history):
    response = history.stranger.post("/webhooks/none", content=b"{}")
    assert (response.status_code, response.text) == (404, "no forge of that name takes webhooks")


@pytest.mark.parametrize("path", ["/static/%2e%2e/access.py", "/static/..%2fapi/runs"])
def test_the_open_folder_leads_nowhere_else(history, path):
    assert history.stranger.get(path).status_code == 404


def test_pages_allow_no_inline_or_foreign_script(history):
    for client in (history.client, history.stranger):
        policy = client.get("/").headers["content-security-policy"]
        assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy


def test_a_generated_token_is_private_unlogged_and_kept(project):
    file = project.roost_home / "serve-token"
    with Served(project, token="") as served:
        token = file.read_text().strip()
        assert file.stat().st_mode & 0o777 == 0o600
        assert str(file) in served.output and token not in served.output
        assert served.stranger.get("/api/runs", headers={"Authorization": "Bearer"}).is_error
    with Served(project, token="") as served:
        bearer = {"Authorization": f"Bearer {token}"}
        assert served.stranger.get("/api/runs", headers=bearer).json() == []
    file.chmod(0o644)
    with Served(project, token="") as served:
        assert served.stranger.get("/api/runs", headers=bearer).status_code == 401


def test_it_listens_on_loopback_alone(history):
    sockets = psutil.Process(history.process.pid).net_connections()
    assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"]


def test_a_port_in_use_is_explained(project, history):
    port = httpx.URL(history.url).port
    said = project.roost("serve", "--port", port, code=2).output
    assert f"cannot listen on 127.0.0.1, port {port}: Address already in use" in said


def test_a_public_address_gives_its_host_origin_and_path(project):
    project.config('[serve]\nurl = "https://ci.example/roost"\n')
    with Served(project) as served:
        for path in ("/roost/", "/roost", "/"):  # as a proxy may or may not pass it on
            page = served.client.get(path, headers={"Host": "ci.example"})
            assert 'href="/roost/static/base.css"' in page.text
        assert served.stranger.get("/roost/static/base.css").status_code == 200
        assert served.stranger.get("/roost/api/runs").status_code == 401
        session = served.client.post("/roost/api/session", headers={"Origin": "https://ci.example"})
        assert "Secure" in session.headers["set-cookie"]
