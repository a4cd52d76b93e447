"""`/roost rerun`, `/roost rerun failed` and `/roost cancel`, against the stand-in for GitHub."""

import time

import pytest

from roost.ci.launch import launch
from roost.ci.state.commands import words_of
from tests.ci.serving import ended_runs, results, runs, workflow
from tests.project import wait_until

FORK = "outsider/models"


def send(site, comment, action="created"):
    """Sends the comment's webhook, under a new delivery id."""
    issue = {"number": comment["on"], "pull_request": {}, "user": {"login": "author"}}
    given = {key: value for key, value in comment.items() if key != "on"}
    site.send("issue_comment", comment["user"]["login"], action=action, issue=issue, comment=given)


def say(site, body, login="maintainer", number=1):
    send(site, comment := site.github.comment(number, login, body))
    site.settle()
    return comment


def replies(github):
    bodies = [comment["body"] for comment in list(github.comments.values())]
    return [body.partition("\n")[2] for body in bodies if body.startswith("<!-- answer")]


def polled_again(site):
    """Waits until the server has looked at the comments afresh, and dealt with what it found."""
    requests, seen = site.github.requests, len(site.github.requests)
    wait_until(lambda: sum(path.endswith("/branches") for _, path, _ in requests[seen:]) > 1)
    site.settle()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("/roost rerun", "rerun"),
        ("\r\n  /Roost  Rerun\u00a0failed \r\nIt is flaky.", "rerun failed"),
        ("/roost", ""),
        ("> /roost cancel\n\nWhy?", None),
        ("```\n/roost cancel\n```", None),
        ("`/roost cancel`", None),
        ("    /roost cancel", None),
        ("Try\n/roost cancel", None),
        ("/rooster cancel", None),
        ("", None),
    ],
)
def test_a_command_is_a_comments_first_line_and_is_not_quoted(body, words):
    assert words_of(body) == words


def test_a_writer_reruns_and_cancels_and_is_on_record(site, project, github):
    flag = project.folder / "flag"
    project.workflow(f"""
        on: pull_request
        jobs:
          good:
            runs-on: ubuntu-latest
            steps: [run: "echo good >> '{project.trace_file}'"]
          bad:
            runs-on: ubuntu-latest
            steps: [run: "test -e '{flag}' && exec sleep $(cat '{flag}')"]
    """)
    site.start()
    sha = site.push_pull()
    site.settle()
    flag.write_text("0")
    github.writers.add("ada")
    first = say(site, "/roost rerun failed", "ada")
    old, new = ended_runs(project, 2)
    assert (new.record.rerun_of, new.record.event.started_by) == (old.record.id, "ada")
    assert results(new)["bad"] == "success" and project.trace == ["good"]
    assert set(github.states(sha).values()) == {"success"}
    assert github.reactions == [(first["id"], "+1")] and not replies(github)

    say(site, "/roost rerun failed")
    say(site, "/roost cancel")
    say(site, "/roost rerun everything")
    no_failure, no_run, usage = replies(github)
    assert no_failure == "@maintainer Nothing to rerun: no job has failed."
    assert "Nothing to cancel" in no_run and "`/roost rerun failed`" in usage

    flag.write_text("600")
    send(site, github.comment(1, "server", "/roost rerun"))  # A person may own that token.
    wait_until(lambda: project.trace == ["good", "good"])
    send(site, github.comment(1, "ada", "/roost rerun"))
    say(site, "/roost cancel", "ada")
    *_, cancelled = ended_runs(project, 3)
    assert "is still under way" in replies(github)[3]
    assert cancelled.status == "cancelled" and [asked.by for asked in cancelled.cancels] == ["ada"]


def test_a_comment_acts_once_however_it_arrives(site, project, github, monkeypatch):
    project.workflow(workflow("pull_request"))
    too_old = github.comment(1, "maintainer", "/roost rerun", seconds_ago=60)
    site.start()
    site.push_pull()
    site.settle()
    rerun, crashes = launch.rerun, [OSError("the server dies with the run just made")]

    def rerun_and_crash(*arguments):
        run_id = rerun(*arguments)
        if crashes:
            ended_runs(project, 2)
            raise crashes.pop()
        return run_id

    monkeypatch.setattr(launch, "rerun", rerun_and_crash)
    comment = say(site, "/roost rerun")
    assert not crashes
    for again in (comment, too_old):
        send(site, again)
    send(site, github.edit(comment, "/roost rerun\nPlease."), "edited")
    send(site, github.edit(say(site, "Hello"), "/roost rerun"), "edited")
    site.settle()
    site.configure(webhook_secret_file=None)
    site.restart()
    polled_again(site)
    assert len(runs(project)) == 2 and len(github.reactions) == 1
    assert replies(github) == [
        "@maintainer An edited comment does not count as a command. Write a new one."
    ]


@pytest.mark.parametrize(
    "lacks", [(), ("/issues/comments", "/reactions")], ids=["whole", "minimal"]
)
def test_polling_finds_new_commands_and_costs_nothing_in_between(site, project, github, lacks):
    project.workflow(workflow("pull_request"))
    github.lacks = lacks
    ancient = github.comment(1, "maintainer", "Hello", seconds_ago=10**7)
    site.start(webhook_secret_file=None)
    polled_again(site)
    site.change_pull()
    ended_runs(project, 1)
    site.stop()
    github.edit(ancient, "/roost rerun")
    github.comment(99, "maintainer", "/roost rerun")  # on an issue
    github.comment(1, "maintainer", "/roost rerun")
    site.restart()
    polled_again(site)
    ended_runs(project, 2)
    assert len(github.reactions) == (not lacks)
    assert [text.endswith("has started.") for text in replies(github)] == [True] * bool(lacks)
    polled_again(site)
    github.requests.clear()
    polled_again(site)
    assert {status for _, path, status in github.requests if not path.endswith(lacks)} == {304}


def test_strangers_share_one_answer_and_the_bot_gets_none(site, project, github):
    project.workflow(workflow("pull_request"))
    site.start()
    site.push_pull()
    site.settle()
    say(site, "/roost rerun", "bot")
    assert not replies(github)
    for number in range(4):
        say(site, "/roost rerun", f"stranger-{number}")
    [reply] = replies(github)
    assert "write access" in reply and len(runs(project)) == 1 and not github.reactions


def test_only_the_approved_head_of_an_open_fork_is_rerun_and_it_stays_untrusted(
    site, project, github
):
    project.workflow(workflow("pull_request"))
    site.start()
    sha = site.push_pull(fork=FORK)
    say(site, "/roost rerun")
    assert f"/roost approve {sha}" in replies(github)[0] and not runs(project)
    github.writers.add("ada")
    github.comment(1, "ada", f"/roost approve {sha}")
    ended_runs(project, 1)
    say(site, "/roost rerun")
    for run in ended_runs(project, 2):
        assert (run.record.options.trusted, run.record.approved_by) == (False, "ada")

    # The server has yet to hear of these changes.
    newer = site.change_pull(fork=FORK)
    say(site, "/roost rerun")
    newer["state"] = "closed"
    say(site, "/roost rerun")
    site.change_pull(2)
    say(site, "/roost rerun", number=2)
    _, unapproved, closed, no_run = replies(github)
    assert newer["head"]["sha"] in unapproved and "closed" in closed and "has no run" in no_run
    assert len(runs(project)) == 2


def test_a_command_that_is_read_late_leaves_later_runs_alone(site, project, github, monkeypatch):
    project.workflow(workflow("pull_request"))
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda now=time.time: now() - 7200)
        site.start(webhook_secret_file=None)
        polled_again(site)
    site.change_pull()
    ended_runs(project, 1)
    github.comment(1, "maintainer", "/roost rerun", seconds_ago=30)
    ended_runs(project, 2)
    site.configure()
    site.restart()
    send(site, github.comment(1, "maintainer", "/roost rerun", seconds_ago=3600))
    site.settle()
    assert "began after this comment" in replies(github)[0] and len(runs(project)) == 2
