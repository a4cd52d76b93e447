"""Which runs a forge's events lead to."""

import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from roost.ci.events.schedules import store_due_events
from roost.errors import RoostError
from roost.server.readers.workflows import Workflows
from tests.ci.github_stand_in import REPOSITORY
from tests.ci.openapi import webhook_faults
from tests.ci.serving import Server, credential, ended_runs, logs, runs, signature, workflow
from tests.project import wait_until


def test_200_deliveries_and_a_kill_give_one_run_for_each_event(site, project, github):
    project.workflow(workflow("repository_dispatch"))
    project.commit()
    github.push(project.root, "refs/heads/main")
    site.configure()
    events = [
        site.webhook("repository_dispatch", action="go", client_payload={"number": number})
        for number in range(25)
    ]
    chance = random.Random(1)
    # Each comes eight times, scattered about its place, so some come before and after the kill.
    order = sorted(list(range(25)) * 8, key=lambda number: number + chance.uniform(0, 10))
    deliveries = [events[number] for number in order]
    server = Server(project)

    def deliver(delivery):
        """False where the forge would have to deliver it again."""
        try:
            answer = server.http.post("/webhooks/hub", headers=delivery[0], content=delivery[1])
        except httpx.TransportError:
            return False
        assert answer.is_success
        return True

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(deliver, deliveries[:80]))
        wait_until(lambda: len(runs(project)) >= 3)
        answers = pool.map(deliver, deliveries[80:140])
        assert next(answers)
        server.kill()  # with deliveries in flight, and a queue of runs to start
        lost = [d for d, arrived in zip(deliveries[81:140], answers, strict=True) if not arrived]
        server = Server(project)
        assert all(pool.map(deliver, lost + deliveries[140:]))
    wait_until(lambda: not list(project.roost_home.glob("serve/*/*/events/waiting/[!.]*")), 300)
    site.settle()
    found = ended_runs(project, len(events))
    numbers = sorted(run.record.event.payload["client_payload"]["number"] for run in found)
    assert numbers == list(range(len(events)))
    assert {run.status for run in found} == {"success"}


@pytest.mark.parametrize("run_was_made", [True, False])
def test_a_crash_while_a_run_is_started_leaves_the_event_one_run(site, project, run_was_made):
    project.workflow(workflow("push"))
    site.start()
    site.stop()
    site.push()
    [stored] = project.roost_home.glob("serve/*/*/events/waiting/*")
    content = stored.read_bytes()
    site.restart()
    site.settle()
    site.stop()
    (stored.parents[1] / "done" / stored.name).unlink()
    stored.write_bytes(content)
    if not run_was_made:  # All that is left is the claim of a process that has died.
        shutil.rmtree(runs(project)[0].folder.path)
    site.restart()
    site.settle()
    assert len(runs(project)) == 1


def test_webhooks_are_checked_before_they_are_stored(site, project):
    site.configure()
    service = site.new_service()
    headers, body = site.webhook("push", ref="refs/heads/main", before="0" * 40, after="1" * 40)

    def status(content=body, forge="hub", signed=True, **more):
        own = {"X-Hub-Signature-256": f"sha256={signature(content)}"} if signed else {}
        return service.receive_webhook(forge, headers | own | more, content)[0]

    assert status(forge="other") == 404
    assert status(body + b" ", signed=False) == 401
    for wrong in ("", "sha256=", "sha256=é", f"sha256={signature(body, 'another secret')}"):
        assert status(**{"X-Hub-Signature-256": wrong}) == 401
    assert {status(text) for text in (b"", b"{", b"[]", b"\xff", b"[" * 100_000)} == {400}
    assert status(body.replace(REPOSITORY.encode(), b"some/other")) == 200
    for event in ("ping", "pull_request_target", "schedule"):
        assert status(**{"X-GitHub-Event": event}) == 200
    assert not project.roost_home.exists()
    assert (status(), status()) == (202, 200)


def test_a_push_runs_what_its_filters_select(site, project):
    project.workflow(workflow({"push": {"paths": ["src/**"]}}), "code.yml")
    project.workflow(workflow({"push": {"branches": ["release"]}}), "release.yml")
    site.start()
    site.send("push", ref="refs/heads/main", before="nonsense", after="nonsense")
    project.write("README", "words")
    site.push()
    for number, (sender, message) in enumerate([("bot", "Tidy"), ("maintainer", "WIP [skip ci]")]):
        project.write("src/a.py", str(number))
        site.push(sender=sender, message=message)
    project.write("src/a.py", "code")
    sha = site.push()
    site.settle()
    [run] = runs(project)
    assert (run.record.event.sha, run.record.event.actor) == (sha, "maintainer")
    assert [chosen.path for chosen in run.record.workflows] == [".github/workflows/code.yml"]


def test_a_pull_request_runs_on_the_forges_merge_commit(site, project, github):
    project.workflow("""
        on: pull_request
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - uses: actions/checkout@v4
              - run: cat ours theirs; echo " at $GITHUB_REF $GITHUB_API_URL"
    """)
    start = site.start()
    project.write("theirs", "base")
    site.push()
    project.git("reset", "--hard", start)
    project.write("ours", "head and ")
    site.push_pull()
    [run] = ended_runs(project, 1)
    assert f"head and base at refs/pull/1/merge {github.url}/api/v3" in logs(run)
    assert run.record.event.sha == github.pulls[1]["merge_commit_sha"]


def test_a_conflict_is_reported_and_nothing_runs(site, project, github):
    project.workflow(workflow("pull_request"))
    start = site.start()
    project.write("file", "theirs")
    site.push()
    project.git("reset", "--hard", start)
    project.write("file", "ours")
    sha = site.push_pull()
    site.settle()
    [status] = github.newest_statuses(sha).values()
    assert status["state"] == "failure" and "conflicts with main" in status["description"]
    assert "conflicts" in site.comment_text()
    assert not runs(project)


def test_a_delivery_that_was_overtaken_starts_no_run(site, project):
    project.workflow(workflow("pull_request"))
    site.start()
    older, newer = site.change_pull(), site.change_pull()
    site.send_pull("synchronize", newer)
    site.send_pull("opened", older)
    site.settle()
    assert [run.record.snapshot.head for run in runs(project)] == [newer["head"]["sha"]]


def test_an_invalid_workflow_fails_by_itself(site, project, github):
    project.workflow(workflow("push"), "good.yml")
    project.workflow("on: push\njobs:\n  a:\n    steps: 3\n", "bad.yml")
    project.workflow("on: push\njobs:\n  a:\n    uses: ./.github/workflows/no.yml\n", "calls.yml")
    site.start()
    sha = site.push()
    site.settle()
    assert github.states(sha) == {
        "roost / bad (push)": "failure",
        "roost / calls (push)": "failure",
        "roost / good (push)": "success",
        "roost / good / a (push)": "success",
    }
    assert "calls.yml:4" in github.newest_statuses(sha)["roost / calls (push)"]["description"]


def test_polling_finds_pushes_and_the_life_of_a_pull_request(site, project, github, caplog):
    types = ["opened", "synchronize", "ready_for_review", "labeled", "closed", "reopened"]
    project.workflow(workflow({"push": {"branches": ["main"]}, "pull_request": {"types": types}}))
    site.start(webhook_secret_file=None)
    wait_until(lambda: ("GET", f"/repos/{REPOSITORY}/pulls", 304) in github.requests)
    for login in ("bot", "someone"):
        project.commit()
        github.push(project.root, "refs/heads/main", login)
        wait_until(lambda: "push: ignored: Roost or its bot" in caplog.text)
    wait_until(lambda: runs(project))
    site.change_pull(draft=True)
    wait_until(lambda: len(runs(project)) == 2)
    changes = [{"draft": False}, {"labels": [{"name": "gpu"}]}, {"state": "closed"}]
    for count, change in enumerate([*changes, {"state": "open"}], 3):
        github.pulls[1] |= change
        wait_until(lambda: len(runs(project)) == count)  # noqa: B023
    site.stop()
    site.change_pull(labels=[{"name": "gpu"}])
    site.restart()
    events = [run.record.event for run in ended_runs(project, 7)]
    assert (events[0].name, events[0].actor) == ("push", "someone")
    assert events[0].read("head_commit", "message") == "Change"
    assert (
        events[0].read("head_commit", "url") == f"{github.url}/{REPOSITORY}/commit/{events[0].sha}"
    )
    assert events[0].read("compare").endswith(f"{events[0].read('before')}...{events[0].sha}")
    expected = ["opened", "ready_for_review", "labeled", "closed", "reopened", "synchronize"]
    assert [event.read("action") for event in events[1:]] == expected
    assert not [fault for event in events for fault in webhook_faults(event.name, event.payload)]


def test_a_schedule_fires_once_for_the_times_that_were_missed(site, project):
    hourly = [{"cron": "7 * * * *"}, {"cron": "0 0 1 1 *", "timezone": "Asia/Tokyo"}]
    project.workflow(workflow({"schedule": hourly[:1]}, "echo '${{ github.event.schedule }}'"))
    project.workflow(workflow({"schedule": hourly[1:]}), "new-year.yml")
    site.project.commit()
    site.github.push(project.root, "refs/heads/main")
    site.configure()
    site.service = site.new_service()
    served = site.service._loops[REPOSITORY].repo
    served.mirror.create()
    served.mirror.refresh(time.time())
    noon = 4_102_401_600  # 2099-12-31 12:00 UTC, three hours before the new year in Tokyo

    def due_at(now):
        store_due_events(served, now)
        return [delivery.payload["schedule"] for delivery in served.inbox.in_order()]

    assert due_at(noon) == due_at(noon + 6 * 60) == []
    assert due_at(noon + 2.5 * 3600) == due_at(noon + 2.9 * 3600) == ["7 * * * *"]
    assert due_at(noon + 3 * 3600) == ["7 * * * *", "0 0 1 1 *"]
    site.service.start()
    first, second = ended_runs(project, 2)
    assert "7 * * * *" in logs(first)
    assert [chosen.path for chosen in second.record.workflows] == [".github/workflows/new-year.yml"]


def test_a_workflow_is_dispatched_with_its_inputs_and_run_again(site, project, github):
    size = {"type": "choice", "options": ["small", "large"], "default": "small"}
    script = "echo size ${{ inputs.size }}; test '${{ secrets.KEY }}' = second"
    project.workflow(workflow({"workflow_dispatch": {"inputs": {"size": size}}}, script))
    sha = site.start(repository={"secret_file": credential(project, "secrets", "KEY=first")})
    [repo] = site.service.repositories
    [offered] = wait_until(lambda: Workflows.at_ref(repo, "").dispatchable())
    assert (offered.default_ref, offered.inputs[0].options) == ("main", ("small", "large"))
    for path, ref, inputs, complaint in [
        (offered.path, "main", {"size": "huge"}, "choose from: small, large"),
        (offered.path, "main", {"sise": "large"}, 'did you mean "size"'),
        (offered.path, "--all", {}, 'no branch or tag "--all"'),
        ("../../x.yml", "main", {}, "has no workflow"),
    ]:
        with pytest.raises(RoostError, match=complaint):
            site.service.dispatch(REPOSITORY, path, ref, inputs)
    run_id = site.service.dispatch(REPOSITORY, offered.path, "main", {"size": "large"})
    site.settle()
    [run] = ended_runs(project, 1)
    assert run.record.id == run_id and "size large" in logs(run)
    assert set(github.states(sha).values()) == {"failure"}

    credential(project, "secrets", "KEY=second")
    assert site.service.rerun(run.record, failed_only=True) == ended_runs(project, 2)[1].record.id
    site.settle()
    assert set(github.states(sha).values()) == {"success"}
    local = project.run("--event", "workflow_dispatch", "--repository", REPOSITORY, code=1)
    [record] = [run.record for run in runs(project) if run.record.id == local["id"]]
    assert site.service.rerun(record, failed_only=False) is None


def test_a_second_server_for_the_same_home_is_refused(site):
    site.start()
    with pytest.raises(RoostError, match="another roost serve"):
        site.new_service().start()
