"""Statuses and the pull request's comment."""

import os
import signal

import msgspec
import pytest
from markdown_it import MarkdownIt

from roost.backends.activity import remove_idle_secrets
from roost.ci.launch import launch
from roost.ci.report.pr_comment import fenced, plain, whole_comment
from roost.processes import ProcessId
from roost.runs.spawn import take_over_detached
from roost.store.home import Home
from tests.ci.serving import credential, ended_runs, runs
from tests.project import is_running, wait_until


def gated(project):
    """A job that ends when the file that this returns appears."""
    gate = project.folder / "gate"
    project.workflow(f"""
        on: pull_request
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - run: until test -e '{gate}'; do sleep 0.1; done
    """)
    return gate


def test_each_job_ends_with_a_status_but_another_systems_job_has_none(site, project, github):
    project.workflow(
        """
        on: push
        jobs:
          test:
            name: On ${{ matrix.os }}
            strategy:
              matrix:
                os: [ubuntu-latest, windows-latest]
            runs-on: ${{ matrix.os }}
            steps: [run: "true"]
          mac:
            runs-on: macos-latest
            steps: [run: "true"]
          after-mac:
            needs: mac
            runs-on: ubuntu-latest
            steps: [run: "true"]
          flaky:
            continue-on-error: true
            runs-on: ubuntu-latest
            steps: [run: "false"]
          never:
            if: github.actor == '🦆, and a reason that is far too long for a status, ${ "x" * 99 }'
            runs-on: ubuntu-latest
            steps: [run: "true"]
    """.replace('${ "x" * 99 }', "x" * 99)
    )
    site.start(more='[serve]\nurl = "https://ci.example/"\n')
    sha = site.push()
    site.settle()
    assert github.states(sha) == {
        "roost / ci / test (ubuntu-latest) (push)": "success",
        "roost / ci / flaky (push)": "failure",
        "roost / ci / never (push)": "success",
        "roost / ci (push)": "success",
    }
    shown = github.newest_statuses(sha)
    assert shown["roost / ci / never (push)"]["description"].startswith("Skipped: if:")
    assert "3 not run here" in shown["roost / ci (push)"]["description"]
    link = f"https://ci.example/runs/{runs(project)[0].record.id}/jobs/ci/flaky"
    assert shown["roost / ci / flaky (push)"]["target_url"] == link


def test_one_comment_has_failures_summaries_and_throughput(site, project, github):
    project.workflow("""
        on: [push, pull_request]
        jobs:
          train:
            runs-on: ubuntu-latest
            steps:
              - uses: actions/checkout@v4
              - run: roost train script train.py
              - run: echo 'Accuracy **0.93**' >> "$GITHUB_STEP_SUMMARY"
          lint:
            name: <img src=x> @everyone
            runs-on: ubuntu-latest
            steps:
              - uses: actions/checkout@v4
              - run: |
                  test -e broken || exit 0
                  echo '::error file=a.py,line=3::no such name'
                  echo "the token is ${{ github.token }}"; exit 1
    """)
    project.write("train.py", "print('throughput: 200 samples/s')")
    site.start()
    site.push()
    site.settle()
    project.write("train.py", "print('throughput: 150 samples/s')")
    broken = project.write("broken", "")
    site.push_pull()
    site.settle()
    text = site.comment_text()
    assert "a.py:3: no such name" in text and "the token is ***" in text
    assert "Accuracy **0.93**" in text
    assert "| 150.0 samples/s | 200.0 samples/s | -25.0% |" in text
    assert "<img" not in MarkdownIt().render(text) and "@everyone" not in text

    broken.unlink()
    sha = site.push_pull()
    site.settle()
    assert sha[:12] in site.comment_text() and "no such name" not in site.comment_text()


def test_a_bad_node_is_reported_as_the_sites_failure_and_not_the_codes(site, project, github):
    project.workflow("""
        on: pull_request
        jobs:
          a: {runs-on: ubuntu-latest, steps: [run: "true"]}
    """)
    site.start(more='[[runner]]\nname = "r"\nhealth = "echo no fan; false"\n')
    sha = site.push_pull()
    site.settle()
    shown = github.newest_statuses(sha)["roost / ci / a (pull_request)"]
    assert shown["state"] == "failure" and shown["description"].startswith("Infrastructure failure")
    assert "infrastructure, not the code" in site.comment_text() and "no fan" in site.comment_text()


def test_an_outage_and_a_restart_delay_results_and_lose_none(site, project, github):
    gate = gated(project)
    site.start()
    github.loses_reply_to = "/comments"
    sha = site.push_pull()
    wait_until(lambda: github.comments)
    assert set(github.states(sha).values()) == {"pending"}
    github.is_down = True
    site.push_pull(2)
    gate.touch()
    ended_runs(project, 1)
    site.restart()
    github.is_down = False
    site.settle()
    for pull in github.pulls.values():
        assert set(github.states(pull["head"]["sha"]).values()) == {"success"}
    assert sorted(comment["on"] for comment in github.comments.values()) == [1, 2]
    assert all("passed" in comment["body"] for comment in github.comments.values())


def kill_coordinator(project):
    lease = max(runs(project)[0].folder.path.glob("lease-*"))
    coordinator = msgspec.json.decode(lease.read_bytes(), type=ProcessId).pid
    os.kill(coordinator, signal.SIGKILL)
    wait_until(lambda: not is_running(coordinator))


def test_a_run_that_lost_its_coordinator_is_picked_up(site, project, github):
    gate = gated(project)
    site.start()
    sha = site.push_pull()
    wait_until(lambda: any(job.steps for run in runs(project) for job in run.jobs))
    kill_coordinator(project)
    gate.touch()
    site.settle()
    assert set(github.states(sha).values()) == {"success"}


@pytest.mark.parametrize("when", ["before the takeover", "during it"])
def test_a_run_that_lost_its_secrets_too_is_granted_them_again(
    site, project, github, monkeypatch, when
):
    gate = project.folder / "gate"
    project.workflow(f"""
        on: push
        jobs:
          first:
            runs-on: ubuntu-latest
            steps: [run: "until test -e '{gate}'; do sleep 0.1; done"]
          second:
            needs: first
            runs-on: ubuntu-latest
            steps: [run: "echo ${{{{ secrets.KEY }}}} ${{{{ github.token }}}} > '{project.trace_file}'"]
    """)
    site.start(repository={"secret_file": credential(project, "secrets", "KEY=hidden")})
    sha = site.push()
    wait_until(lambda: any(job.steps for run in runs(project) for job in run.jobs))
    site.stop()
    kill_coordinator(project)
    home = Home(project.roost_home)

    def end_the_job():
        gate.touch()
        wait_until(lambda: runs(project)[0].jobs[0].is_over)
        wait_until(lambda: remove_idle_secrets(home) or not list(home.root.glob("secrets/*")))

    def take_over_late(*arguments):
        end_the_job()
        take_over_detached(*arguments)

    if when == "during it":
        monkeypatch.setattr(launch, "take_over_detached", take_over_late)
    else:
        end_the_job()
    site.restart()
    site.settle()
    assert set(github.states(sha).values()) == {"success"} and project.trace == ["hidden bot-token"]
    wait_until(lambda: not list(home.root.glob("secrets/*")))


def test_an_older_run_does_not_overwrite_a_newer_ones_result(site, project, github):
    project.workflow("""
        on: pull_request
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - run: test ${{ github.event.action }} = reopened || sleep 600
    """)
    site.start()
    sha = site.push_pull()
    site.send_pull("reopened", github.pulls[1])
    wait_until(lambda: set(github.states(sha).values()) == {"success"})
    runs(project)[0].folder.ask_to_cancel("enough")
    site.settle()
    assert set(github.states(sha).values()) == {"success"}
    assert "cancelled" not in site.comment_text()


def test_what_is_remembered_of_an_old_push_is_forgotten(site, project):
    project.steps("- run: 'true'")
    site.start()
    site.push()
    site.settle()
    site.stop()
    [state] = project.roost_home.glob("serve/hub/*")
    folders = ("events/done", "claims", "statuses", "webhooks/announced")
    files = [next((state / folder).iterdir()) for folder in folders]
    for file in files:
        os.utime(file, (0, 0))
    site.restart()
    wait_until(lambda: not any(file.exists() for file in files))


def test_text_from_a_job_stays_text():
    hostile = "[a](http://x) <b>*b*</b> ``` `c` | \\ &amp;\n```\n<i>"
    for markdown in (plain(hostile), fenced(hostile)):
        html = MarkdownIt().render(markdown)
        assert "&lt;b&gt;*b*&lt;/b&gt;" in html and "&lt;i&gt;" in html and "<a " not in html


def test_a_comment_keeps_within_githubs_limit():
    text = whole_comment("a" * 40, [tuple(fenced(f"{n:x>7000}") for n in range(20)), ("the end",)])
    assert len(text) < 65_536 and text.count("```") % 2 == 0
    assert "the end" in text and "The dashboard has the rest" in text
