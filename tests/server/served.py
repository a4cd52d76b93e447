"""The real `roost serve`, on a free port of loopback, over a test's project."""

import re
from collections import defaultdict

import httpx

from roost.server.app import ROUTES
from tests.project import wait_until

TOKEN = "a-token-for-tests"
MARKUP = "\"'><img src=x onerror=alert(1) class=injected><b class=injected>bold</b>"


class Served:
    def __init__(self, project, *arguments, token=TOKEN):
        self.project = project
        self.process = project.start("serve", "--port", "0", *arguments, ROOST_TOKEN=token)
        wait_until(lambda: "Sign in" in self.output or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        self.url = re.search(r"http://127\.0\.0\.1:\d+", self.output)[0]
        options = {"base_url": self.url, "trust_env": False, "timeout": 120}
        self.stranger = httpx.Client(**options)
        self.client = httpx.Client(headers={"Authorization": f"Bearer {token or '-'}"}, **options)

    @property
    def output(self):
        return self.process.log.read_text()

    def get(self, path, **query):
        response = self.client.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json() if path.startswith("/api/") else response.text

    def ended(self, run_id):
        return wait_until(lambda: (run := self.get(f"/api/runs/{run_id}"))["ended"] and run)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stranger.close()
        self.client.close()
        self.process.terminate()
        assert self.process.wait(60) == 0, self.output
        assert "Traceback" not in self.output, self.output


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def session_of(served, token):
    """Signs in, and returns the Cookie header's value and the session's key."""
    headers = served.stranger.post("/api/session", headers=bearer(token)).headers
    served.stranger.cookies.clear()
    given = headers["set-cookie"]
    assert "HttpOnly" in given and "SameSite=lax" in given and token not in given
    return given.partition(";")[0], headers["roost-session-key"]


def every_route(run_id):
    """The method, route and a path of each route that needs a role."""
    names = defaultdict(lambda: "a", run=run_id, job="ci/build")
    for route in (route for route in ROUTES if route.role):
        yield from ((m, route, route.path_format.format_map(names)) for m in route.methods)
