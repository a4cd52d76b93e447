"""Every release must open whole what format 1 stored. Only the public surface is used here."""

import hmac
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.ci.github_stand_in import REPOSITORY, GitHubStandIn, about_repository
from tests.project import git, statuses, wait_until, write
from tests.server.served import Served

FIXTURE = Path(__file__).with_name("format-1-full")
NOTES = FIXTURE.with_suffix(".json")  # what format 1 showed of each run, and what the forge held
MADE_IN = "/tmp/format-1"


def configure_forge(project, github):
    project.config(f"""
        [host]
        virtualenv = false
        [[serve.forge]]
        name = "hub"
        kind = "github"
        url = "{github.url}"
        token-file = "{write(project.folder / "token", "server-token")}"
        webhook-secret-file = "{write(project.folder / "hook", "secret")}"
        seconds-between-writes = 0
        [[serve.repository]]
        name = "{REPOSITORY}"
    """)


def send(server, event, **fields):
    """Whether the webhook was news to the server."""
    common = {"repository": about_repository(), "sender": {"login": "maintainer"}}
    body = json.dumps(common | fields, sort_keys=True).encode()
    signature = hmac.new(b"secret", body, "sha256").hexdigest()
    headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"}
    answer = server.stranger.post("/webhooks/hub", headers=headers, content=body)
    assert answer.text.strip() in ("stored", "stored before")
    return answer.status_code == 202


def notes():
    return json.loads(NOTES.read_text())


def run_id(name):
    return notes()["shown"][name]["id"]


@pytest.fixture
def stored(project):
    """The fixture as the project's home, as if it had been written there long ago."""
    shutil.copytree(FIXTURE, project.roost_home)
    for file in list(project.roost_home.rglob("*")):
        if file.name == "HEAD":  # Git keeps no empty folders.
            (file.parent / "refs").mkdir(exist_ok=True)
        if file.suffix in (".json", ".jsonl") or file.name == "alternates":
            file.write_text(file.read_text().replace(f"{MADE_IN}/roost", str(project.roost_home)))
        if file.name.startswith("lease-") or file.parent.name == ".owners":
            os.utime(file, (0, 0))  # Another host's process is judged by its heartbeat.
    project.config("[host]\nvirtualenv = false")
    return project


def assert_includes(found, old, where="run"):
    """Later releases may add fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in found, where
            assert_includes(found[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(found) == len(old), where
        for index, value in enumerate(old):
            assert_includes(found[index], value, f"{where}[{index}]")
    else:
        assert found == old, where


def test_the_fixture_has_every_kind_of_entry_and_event():
    def kinds(name):
        lines = (line for file in FIXTURE.rglob(name) for line in file.read_text().splitlines())
        return {json.loads(line)["type"] for line in lines}

    assert kinds("journal.jsonl") == {
        "JobListed",
        "JobWaiting",
        "GroupEntered",
        "JobLaunched",
        "CancelAsked",
        "JobConcluded",
        "RunConcluded",
    }
    assert kinds("events.jsonl") == {
        "Claimed",
        "StepStarted",
        "StepEnded",
        "Annotated",
        "Recorded",
        "RequeueAsked",
        "JobEnded",
        "Cleared",
    }


def test_each_run_is_shown_and_listed_as_it_was(stored):
    shown = notes()["shown"]
    for name, old in shown.items():
        assert_includes(stored.show(old["id"]), old, name)
    listed = json.loads(stored.roost("runs", "--json").stdout)
    assert {r["id"]: r["status"] for r in listed} == {r["id"]: r["status"] for r in shown.values()}


def test_logs_summaries_and_artifacts_are_read(stored):
    main = run_id("main")
    logs = stored.roost("logs", main).stdout
    assert "[call / inner] called with 42" in logs
    assert "[Every step] broken" in logs
    assert "# Built small" in stored.roost("show", main).stdout
    requeued = stored.roost("logs", run_id("slurm"), "--rank", 1).stdout
    assert requeued == "rank 1 attempt 1\nrank 1 attempt 2\n"
    assert "throughput: 101" in stored.roost("logs", run_id("direct"), "--rank", 0).stdout
    stored.roost("artifacts", run_id("rerun"), "-o", "out")
    copied = {file.parent.name: file.read_text() for file in stored.root.glob("out/*/model")}
    assert copied == {"model-small": "weights\n", "model-large": "weights\n"}


def test_a_shell_opens_in_the_failed_step_of_a_job_with_every_kind_of_step(stored):
    [failure] = (stored.roost_home / "runs" / run_id("main")).rglob("failed-step.json")
    Path(json.loads(failure.read_text())["cwd"]).mkdir(parents=True)
    shell = stored.roost("shell", run_id("main"), "-c", 'echo "$STAGE $KEY ${PWD##*/}"', KEY="new")
    assert "last new action" in shell.stdout


def test_an_interrupted_run_goes_on_with_its_outputs_source_and_cache(stored):
    stored.roost("attach", run := run_id("interrupted"))
    assert [job["attempts"] for job in stored.show(run)["jobs"]] == [1, 1]
    assert "[second] early weights train.py" in stored.roost("logs", run).stdout


def test_a_stored_request_to_cancel_is_obeyed(stored):
    stored.roost("attach", run := run_id("asked to cancel"), code=None)
    assert statuses(stored.show(run)) == {"queued": "cancelled"}


def test_a_budget_spares_a_stored_runs_checkpoint_and_an_interrupted_runs_source(stored):
    trained = run_id("direct")
    spec = json.loads(next(stored.roost_home.glob(f"runs/{trained}/jobs/*/1.json")).read_text())
    job = spec["key"].replace("/", "+")
    model = write(Path(spec["scratch"], job, "checkpoint/model.pt"), "weights")
    stored.config('[host]\nvirtualenv = false\n[storage]\nruns-budget = "1K"')
    assert f"Deleted run {run_id('main')}" in stored.roost("prune").stdout
    assert model.exists() and stored.show(trained)["kept"] is False
    stored.roost("attach", run_id("interrupted"))


def test_the_dashboard_shows_each_run(stored):
    with Served(stored) as server:
        for name, old in notes()["shown"].items():
            assert_includes(server.get(f"/api/runs/{old['id']}"), old, name)
            page = server.get(f"/runs/{old['id']}")
            for job in old["jobs"]:
                assert job["name"].rpartition(" / ")[2] in page
                if job["attempts"]:
                    assert job["name"] in server.get(f"/runs/{old['id']}/jobs/{job['key']}")
        assert len(server.get("/api/runs")) == len(notes()["shown"])
        assert "samples/s" in server.get("/throughput")


@pytest.fixture
def github(stored):
    """The forge as it was when the server stopped."""
    forge, github = notes()["forge"], GitHubStandIn(stored.folder / "github")
    mirror = stored.roost_home / "serve/hub/team+models/mirror.git"
    git(github.git_dir, "fetch", "-q", mirror, "refs/*:refs/*")
    github.pulls = {pull["number"]: pull for pull in forge["pulls"]}
    github.comments = {comment["id"]: comment for comment in forge["comments"]}
    configure_forge(stored, github)
    yield github
    github.close()
    assert not github.faults, github.faults[0]


def test_the_ci_service_takes_up_its_state(stored, github):
    forge, old = notes()["forge"], {run["id"] for run in notes()["shown"].values()}
    unreported, approved, held = (github.pulls[number]["head"]["sha"] for number in (1, 2, 3))
    [comment] = (comment for comment in github.comments.values() if comment["on"] == 1)
    said = comment["body"]
    stored.git("pull", "-q", github.git_dir, "main")
    stored.commit()
    github.push(stored.root, "refs/heads/main")  # Only the stored look shows that this is new.

    def wait_for(sha, state):
        wait_until(lambda: set(github.states(sha).values()) == {state}, 30, lambda: server.output)

    def new_events():
        runs = [run for run in server.get("/api/runs") if run["id"] not in old]
        return all(run["ended"] for run in runs) and sorted(run["event"] for run in runs)

    with Served(stored) as server:
        wait_for(unreported, "success")
        wait_for(held, "pending")
        wait_for(approved, "failure")  # It is run, but a fork's job needs a container.
        wait_until(lambda: comment["body"] != said)
        assert not send(server, "push", **forge["heard"])
        assert not send(server, "push", **forge["lost"])
        # Only the stored labels tell that one has gone.
        assert send(server, "issues", action="unlabeled", issue={"number": 9, "labels": []})
        [waiting] = server.get("/api/approvals")
        assert waiting["sha"] == held
        server.client.post(f"/api/approvals/{waiting['id']}/approve", json={}).raise_for_status()
        wait_for(held, "failure")
        missed = ["schedule"] if time.time() > forge["schedule_due"] else []
        expected = ["issues", "issues", "pull_request", "pull_request", "push", *missed]
        wait_until(lambda: new_events() == expected, 30, lambda: server.output)
    assert "damaged" not in server.output
