"""Writes stay within the forge's limits, and the most important go first."""

import time
from bisect import bisect_right
from contextlib import suppress

import pytest

from roost.ci.state.write_budget import LaterError, Priority, WriteBudget
from roost.forges.base import ForgeSettings, NotSentError, WriteLimits
from roost.forges.gitea import Gitea
from roost.forges.github import GitHub
from tests.ci.serving import ended_runs, is_idle, workflow
from tests.project import GATE, wait_until

GITHUB = GitHub(ForgeSettings("hub", "github", token_file="unread")).write_limits


@pytest.fixture
def clock(monkeypatch):
    """A list of one number, which is the time."""
    now = [1_800_000_000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def writes(budget, priority=Priority.RESULT, repository="a"):
    with suppress(LaterError), budget.spend(repository, priority):
        return True
    return False


def test_githubs_limits_hold_over_all_repositories_and_through_restarts(tmp_path, clock):
    made, limits = [], WriteLimits(0, GITHUB.per_minute, GITHUB.per_hour)
    for step in range(400):
        budget = WriteBudget(tmp_path / "hub", limits)
        while len(made) < 620 and writes(budget, repository=str(step % 3)):
            made.append(clock[0])
        clock[0] += 10

    def most_within(seconds):
        return max(bisect_right(made, start + seconds) - n for n, start in enumerate(made))

    assert (len(made), most_within(60), most_within(3600)) == (620, 80, 500)


def test_progress_leaves_room_for_the_results_that_are_to_come(tmp_path, clock):
    budget = WriteBudget(tmp_path / "hub", WriteLimits(per_hour=20))
    budget.expect("b", 4)
    counts = [sum(writes(budget, priority) for _ in range(20)) for priority in reversed(Priority)]
    assert counts == [6, 12, 2]
    with pytest.raises(LaterError) as raised, budget.spend("a", Priority.RESULT):
        pass
    assert (raised.value.seconds, raised.value.limit) == (3601, "20 of 20 writes an hour")


def test_the_next_second_goes_to_the_most_important_write_and_then_round(tmp_path, clock):
    budget, order = WriteBudget(tmp_path / "hub", GITHUB), ""
    wanted = {"a": [Priority.PROGRESS] * 3, "b": [Priority.PROGRESS] * 2, "c": [Priority.RESULT]}
    for _ in range(6):
        for name, left in [*wanted.items()] * 2:
            if left and writes(budget, left[0], name):
                order += name
                left.pop()
        order += " "
        clock[0] += 1
    assert order == "a c b a b a "


def test_a_repository_that_has_stopped_asking_holds_up_no_other(tmp_path, clock):
    budget = WriteBudget(tmp_path / "hub", GITHUB)
    assert writes(budget) and not writes(budget)
    clock[0] += 2
    assert writes(budget, Priority.PROGRESS, "b")


def test_neither_an_outage_nor_a_clock_that_is_set_back_uses_the_budget_up(tmp_path, clock):
    budget = WriteBudget(tmp_path / "hub", WriteLimits(per_minute=1))
    with pytest.raises(NotSentError), budget.spend("a", Priority.RESULT):
        raise NotSentError("no route to the forge")
    assert writes(budget)
    clock[0] -= 86400
    assert not writes(budget)
    clock[0] += 61
    assert writes(budget)


def test_the_limits_are_githubs_alone_and_can_be_set():
    gitea = Gitea(ForgeSettings("git", "gitea", "https://git.example", token_file="unread"))
    own = ForgeSettings(
        "hub", "github", token_file="x", seconds_between_writes=3, writes_per_hour=0
    )
    assert (GITHUB, gitea.write_limits) == (WriteLimits(1, 80, 500), WriteLimits(0, 0, 0))
    assert GitHub(own).write_limits == WriteLimits(3, 80, 0)


def test_results_go_first_and_the_rest_waits_and_is_not_lost(site, project, github, caplog):
    text = """
        on: pull_request
        env: {TRACE: "%s"}
        jobs:
          a:
            strategy: {fail-fast: false, matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}
            runs-on: ubuntu-latest
            steps: [run: '%s', run: "test ${{ matrix.n }} != 8"]
    """
    project.workflow(text % (project.trace_file, GATE))
    site.start(writes_per_hour=1)
    sha = site.push_pull()
    wait_until(lambda: github.statuses)  # The hour's one write is not a result.
    project.release()
    ended_runs(project, 1)
    wait_until(lambda: "1 of 1 writes an hour are used" in caplog.text)
    site.restart()
    site.send("push", ref="refs/heads/main", before=sha, after=sha, deleted=True)
    wait_until(lambda: "the ref was deleted" in caplog.text)  # Events are still taken.
    assert sum(method != "GET" for method, _, _ in github.requests) == 1

    site.stop()
    github.statuses.clear()
    site.configure(writes_per_hour=5)
    site.restart()
    wait_until(lambda: len(github.statuses) == 2 and github.comments)
    states = github.states(sha)
    assert (
        states["roost / ci (pull_request)"]
        == states["roost / ci / a (8) (pull_request)"]
        == "failure"
    )
    assert "failed" in site.comment_text() and not is_idle(project)

    site.configure()
    site.restart()
    site.settle()
    assert sorted(s["state"] for s in github.statuses) == ["failure"] * 2 + ["success"] * 8


def test_an_unapproved_forks_notices_cannot_use_up_the_budget(site, project, github):
    for number in range(12):
        project.workflow(workflow("pull_request"), f"many-{number}.yml")
    project.workflow(workflow("push"))
    site.start(writes_per_hour=10)
    site.push_pull(fork="outsider/models")
    wait_until(lambda: len(github.statuses) == 4)
    sha = site.push()
    wait_until(
        lambda: set(github.states(sha).values()) == {"success"} and len(github.states(sha)) == 2
    )
    assert sum(status["sha"] != sha for status in github.statuses) == 4


def test_a_comment_that_is_refused_or_deleted_holds_up_no_status(site, project, github):
    project.workflow(workflow("pull_request"))
    site.start()
    site.push_pull()
    site.settle()
    github.comments.clear()
    sha = site.push_pull()
    site.settle()
    assert sha[:12] in site.comment_text()
    github.lacks = ("/2/comments",)
    sha = site.push_pull(2)
    wait_until(lambda: list(github.states(sha).values()) == ["success"] * 2)
