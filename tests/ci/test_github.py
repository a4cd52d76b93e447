"""The client for GitHub's API, against the stand-in."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from roost.forges.base import ForgeSettings, RefusedError, Status, UnavailableError
from roost.forges.github import GitHub
from tests.ci.github_stand_in import REPOSITORY
from tests.ci.openapi import Operation
from tests.ci.serving import credential


@pytest.fixture
def client(project, github):
    token = credential(project, "token", "server-token")
    return GitHub(ForgeSettings("hub", "github", github.url, token_file=token))


@pytest.fixture
def clock(monkeypatch):
    """A list of one number, which is the time."""
    now = [1_800_000_000]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_pages_are_followed_and_asked_for_conditionally(client, github):
    def read():
        github.requests.clear()
        bodies = [comment.body for comment in client.comments(REPOSITORY, 1)]
        return bodies, [status for _, _, status in github.requests]

    def add(numbers):
        for number in numbers:
            github.comment(1, "someone", str(number))
        return [comment["body"] for comment in github.comments.values()]

    bodies = add(range(150))
    assert read() == (bodies, [200, 200])
    assert read() == (bodies, [304, 304])
    assert (add(range(150, 200)), [304, 200]) == read()
    assert add([200]) == read()[0]  # on a new page, behind two that have not changed


@pytest.mark.parametrize(
    ("status", "headers", "waits"),
    [
        (403, {"Retry-After": "90"}, [90]),
        (429, {"Retry-After": "Fri, 15 Jan 2027 08:02:00 GMT"}, [120]),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1800000500"}, [500]),
        (403, {}, [60, 120, 240]),
    ],
)
def test_nothing_is_asked_until_a_rate_limit_is_over(client, github, clock, status, headers, waits):
    for seconds in waits:
        github.requests.clear()
        github.interruptions.append((status, headers, "You have exceeded a secondary rate limit"))
        for step in (seconds - 1, 1):
            with pytest.raises(UnavailableError, match="rate limit"):
                client.repository(REPOSITORY)
            clock[0] += step
        assert len(github.requests) == 1
    assert client.repository(REPOSITORY)["full_name"] == REPOSITORY


def test_writes_are_a_second_apart(client, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    monkeypatch.setattr(time, "sleep", pauses.append)
    for _ in range(2):
        client.set_status(REPOSITORY, "a" * 40, Status("roost / ci", "pending", "Running"))
    assert pauses == [0, 1]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_request_that_hangs_holds_up_no_other_repository(client, github, monkeypatch, method):
    hangs, goes_on, answer = threading.Event(), threading.Event(), github.answer

    def slowly(how, target, *rest):
        if "/team/slow" in target and how == method:
            hangs.set()
            goes_on.wait()
        return answer(how, target, *rest)

    def use(repository):
        client.repository(repository)
        client.set_status(repository, "a" * 40, Status("roost / ci", "pending", "Running"))

    monkeypatch.setattr(github, "answer", slowly)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(use, "team/slow")
        try:
            assert hangs.wait(60)
            use(REPOSITORY)
            assert not slow.done() and len(github.statuses) == 1
        finally:
            goes_on.set()


def test_a_missing_permission_is_not_taken_for_a_rate_limit(client, github):
    github.interruptions.append((403, {}, "Resource not accessible by integration"))
    with pytest.raises(RefusedError, match="not accessible"):
        client.repository(REPOSITORY)
    assert client.repository(REPOSITORY)


def test_a_token_is_read_afresh_and_never_shown(client, project):
    for token in ("revoked-token", "two\nlines-of-a-token"):
        credential(project, "token", token)
        with pytest.raises(UnavailableError) as raised:
            client.repository(REPOSITORY)
        assert token.split()[-1] not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "api_url"),
    [
        ("", "https://api.github.com"),
        ("https://git.example/", "https://git.example/api/v3"),
        ("https://example.ghe.com", "https://api.example.ghe.com"),
    ],
)
def test_the_apis_address_follows_from_the_servers(url, api_url):
    assert GitHub(ForgeSettings("hub", "github", url, token_file="unread")).api_url == api_url


def test_the_stand_in_notices_what_github_does_not_describe():
    operation = Operation("POST", "/repos/{owner}/{repo}/statuses/{sha}")
    operation.check_request({}, {"state": "success"})
    with pytest.raises(AssertionError, match="skipped"):
        operation.check_request({}, {"state": "skipped"})
    with pytest.raises(AssertionError, match="no parameter limit"):
        operation.check_request({"limit": "1"}, {"state": "success"})
    with pytest.raises(AssertionError, match="integer"):
        operation.reply(201, {"id": "one"})
