"""`roost serve` against a real Gitea."""

import shutil
import subprocess
from pathlib import Path

import pytest

from roost.forges.base import ForgeSettings
from roost.forges.gitea import Gitea
from roost.forges.payloads import PullRequest, read_as
from tests.ci.openapi import webhook_faults
from tests.ci.real_gitea import Repository
from tests.ci.serving import (
    API_TOKEN,
    WEBHOOK_SECRET,
    Server,
    credential,
    ended_runs,
    is_idle,
    logs,
    results,
    runs,
    toml_table,
    workflow,
)
from tests.project import wait_until
from tests.real_parts import program

EXAMPLES = Path(__file__).parents[2] / "examples"
RUNNERS = """
[[runner]]
name = "cpu"
labels = ["ubuntu-*"]

[[runner]]
name = "cluster"
labels = ["self-hosted", "gpu"]
backend = "slurm"
gpus = 1
"""
JOBS = ("cancel-older", "reviewers", "build", "format")
ONE_JOB = """
    on: [push, pull_request]
    jobs:
      a:
        runs-on: ubuntu-latest
        steps:
          - run: echo "$GITHUB_ACTOR"
"""


def serve(project, repository, by_webhook, more="", content_type="json"):
    gitea = repository.gitea
    forge = {
        "token_file": credential(project, "token", gitea.tokens["server"]),
        "bot_token_file": credential(project, "bot", gitea.tokens["bot"]),
        "poll_seconds": 0.5,
    }
    if by_webhook:
        forge["webhook_secret_file"] = credential(project, "hook", WEBHOOK_SECRET)
    project.config(
        more
        + toml_table("[[serve.forge]]", name="git", kind="gitea", url=gitea.url, **forge)
        + toml_table("[[serve.repository]]", name=repository.name)
    )
    server = Server(project)
    if by_webhook:
        url = f"{server.url}/webhooks/git"
        hook = {"url": url, "content_type": content_type, "secret": WEBHOOK_SECRET}
        events = ["push", "pull_request", "issue_comment", "pull_request_review", "release", "wiki"]
        repository.call("POST", "/hooks", type="gitea", active=True, config=hook, events=events)
    else:
        wait_until(lambda: list(project.roost_home.glob("serve/*/*/polled")))
    return server


def context(job=""):
    return f"roost / pull-request{job and f' / {job}'} (pull_request)"


def is_in_slurm(job_id):
    listed = subprocess.run(["squeue", "-ho", "%i"], capture_output=True, text=True, check=True)
    return job_id in listed.stdout.split()


@pytest.mark.parametrize("by_webhook", [True, False], ids=["webhook", "polling"])
def test_the_example_projects_pull_request_routine(slurm, gitea, project, by_webhook):
    for folder in (".github", "models"):
        shutil.copytree(EXAMPLES / folder, project.root / folder)
    shutil.copy(EXAMPLES / ".gitignore", project.root)
    project.commit()
    repository = gitea.new_repository(project.root)
    server = serve(project, repository, by_webhook, RUNNERS)

    # A draft is skipped.
    project.write("models/new/test_ci.sh", "echo training for ever; sleep 600\n")
    first = project.commit()
    repository.push("feature")
    repository.call("POST", "/pulls", title="WIP: A new model", head="feature", base="main")
    [draft] = ended_runs(project, 1)
    assert results(draft) == dict.fromkeys(JOBS, "skipped")
    wait_until(lambda: repository.states(first).get(context()) == "skipped")
    assert repository.call("GET", "/issues/1/comments") == []

    # Once it is ready, reviewers are requested and the build starts on Slurm.
    repository.call("PATCH", "/pulls/1", title="A new model")
    wait_until(lambda: any("training for ever" in logs(run) for run in runs(project)))
    slurm_job = runs(project)[1].by_key["pull-request/build"].attempt.claim.slurm_job
    assert is_in_slurm(slurm_job)
    asked = repository.call("GET", "/pulls/1")["requested_reviewers"]
    assert [user["login"] for user in asked] == ["reviewer"]
    wait_until(lambda: repository.states(first).get(context("build")) == "pending")

    # A second push cancels that run. Its own turns green, and proposes formatting fixes.
    project.write("models/new/test_ci.sh", 'echo "trained on GPU $CUDA_VISIBLE_DEVICES"\n')
    project.write("models/new/train.py", "rate = 0.1   \n")
    second = project.commit()
    repository.push("feature")
    _, superseded, newest = ended_runs(project, 3)
    assert results(superseded)["build"] == superseded.status == "cancelled"
    wait_until(lambda: not is_in_slurm(slurm_job))
    expected = dict.fromkeys(JOBS, "success") | {"reviewers": "skipped"}
    assert results(newest) == expected, logs(newest)
    wait_until(lambda: is_idle(project))
    assert repository.states(first)[context("build")] == "error"
    by_context = {context(job): state for job, state in expected.items()}
    assert repository.states(second) == by_context | {context(): "success"}
    link = repository.statuses(second)[context("build")]["target_url"]
    assert link == f"{server.url}/runs/{newest.record.id}/jobs/pull-request/build"
    assert server.http.get(link, headers={"Authorization": f"Bearer {API_TOKEN}"}).is_success
    [comment] = repository.call("GET", "/issues/1/comments")
    assert second[:12] in comment["body"] and "trained on GPU" in comment["body"]
    fixes = repository.call("GET", "/pulls/2")
    assert (fixes["user"]["login"], fixes["base"]["ref"]) == ("bot", "feature")
    changed = repository.call("GET", "/pulls/2/files")
    assert [file["filename"] for file in changed] == ["models/new/train.py"]

    # The bot's push and pull request start no run.
    wait_until(lambda: "pull_request opened: ignored: Roost or its bot" in server.log)
    wait_until(lambda: "push: ignored: Roost or its bot" in server.log)
    server.process.terminate()  # Its files must hold still to be searched.
    assert server.process.wait(90) == 0 and len(runs(project)) == 3
    assert not project.stored_files_with(gitea.tokens["server"])
    assert not project.stored_files_with(gitea.tokens["bot"])


def test_work_from_outside_waits_for_a_maintainer(gitea, project):
    project.workflow(ONE_JOB)
    project.commit()
    repository = gitea.new_repository(project.root, private=False)
    repository.call("POST", "/forks", user="outsider", name="fork")
    fork = Repository(gitea, "outsider/fork", project.root)
    server = serve(project, repository, by_webhook=True, content_type="form")
    waiting = {"roost / ci (pull_request)": "pending"}

    forked = project.commit("In a fork")
    fork.push("idea", user="outsider")
    repository.call("POST", "/pulls", "outsider", title="Idea", head="outsider:idea", base="main")
    # Gitea lets any reader push a pull request straight to the repository.
    pushed = project.commit("Without a fork")
    repository.push("refs/for/main/topic", user="outsider")
    wait_until(lambda: repository.states(forked) == repository.states(pushed) == waiting)
    for user in ("outsider", "bot"):
        repository.call("POST", "/issues/1/comments", user, body=f"/roost approve {forked}")

    repository.call("POST", "/pulls/2/reviews", "reviewer", event="APPROVED", commit_id=pushed)
    [run] = ended_runs(project, 1)
    assert (run.record.snapshot.head, run.record.options.trusted) == (pushed, False)
    repository.call("POST", "/issues/1/comments", "reviewer", body=f"/roost approve {forked}")
    _, run = ended_runs(project, 2)
    assert (run.record.snapshot.head, run.record.options.trusted) == (forked, False)
    assert f"reviewer approved commit {forked}" in server.log
    assert [run.record.approved_by for run in runs(project)] == ["reviewer"] * 2


@pytest.mark.parametrize("by_webhook", [True, False], ids=["webhook", "polling"])
def test_a_pull_request_is_cancelled_and_rerun_from_its_comments(gitea, project, by_webhook):
    gate = project.folder / "gate"
    project.workflow(workflow("pull_request", f"test -e '{gate}' || exec sleep 600"))
    project.commit()
    repository = gitea.new_repository(project.root, private=False)
    server = serve(project, repository, by_webhook)
    sha = project.commit()
    repository.push("topic")
    repository.call("POST", "/pulls", title="A change", head="topic", base="main")
    repository.call("POST", "/issues", title="Not a pull request")
    wait_until(lambda: any(job.steps for run in runs(project) for job in run.jobs))

    def say(user, body, number=1):
        return repository.call("POST", f"/issues/{number}/comments", user, body=body)["id"]

    say("reviewer", "/roost cancel", number=2)
    say("outsider", "/roost cancel")
    say("reviewer", "/roost cancel")
    [cancelled] = ended_runs(project, 1)
    assert [asked.by for asked in cancelled.cancels] == ["reviewer"]
    gate.touch()
    comment = say("owner", "/roost rerun failed")
    _, rerun = ended_runs(project, 2)
    assert (rerun.status, rerun.record.event.started_by) == ("success", "owner")
    wait_until(lambda: is_idle(project))
    assert set(repository.states(sha).values()) == {"success"}
    [reaction] = repository.call("GET", f"/issues/comments/{comment}/reactions")
    assert (reaction["user"]["login"], reaction["content"]) == ("server", "+1")
    own = [c for c in repository.call("GET", "/issues/comments") if c["user"]["login"] == "server"]
    assert sorted("write access" in c["body"] for c in own) == [False, True], server.log


def test_access_through_an_organisations_team_counts(gitea, project, caplog):
    gitea.call("owner", "POST", "/orgs", username="lab")
    gitea.call("owner", "POST", "/orgs/lab/repos", name="models", private=True)
    teams = {"reviewer": {"repo.code": "write"}, "bot": {"repo.code": "read"}}
    teams |= {"outsider": {"repo.issues": "write"}, "server": {"repo.code": "admin"}}
    for user, units in teams.items():
        about = {"name": f"of-{user}", "units_map": units, "includes_all_repositories": True}
        level = "admin" if user == "server" else "read"
        team = gitea.call("owner", "POST", "/orgs/lab/teams", permission=level, **about)
        gitea.call("owner", "PUT", f"/teams/{team['id']}/members/{user}")

    def levels(account):
        token = credential(project, "token", gitea.tokens[account])
        forge = Gitea(ForgeSettings("git", "gitea", gitea.url, token_file=token))
        users = ("owner", "reviewer", "bot", "outsider", "nobody")
        return [forge.permission("lab/models", user).level for user in users]

    assert levels("owner") == ["admin", "write", "read", "none", "none"]
    assert levels("server") == ["admin", "none", "none", "none", "none"]
    assert caplog.text.count('"of-reviewer" does not count') == 1


def test_a_private_repositorys_lfs_files_are_fetched_with_the_jobs_token(gitea, project):
    program("git-lfs")
    checkout = {"uses": "actions/checkout@v4", "with": {"lfs": True}}
    project.workflow(workflow({"push": {"branches": ["data"]}}, "cat set.bin", checkout))
    project.commit()
    repository = gitea.new_repository(project.root)
    serve(project, repository, by_webhook=False)
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.write("set.bin", "many rows")
    project.commit()
    repository.push("data")
    [run] = ended_runs(project, 1)
    assert "many rows" in logs(run)


def test_listings_are_read_to_their_last_page(gitea, project):
    project.commit()
    repository = gitea.new_repository(project.root)
    refs = {f"refs/{kind}/{kind}-{number}" for kind in ("heads", "tags") for number in range(7)}
    repository.push(*refs)
    token = credential(project, "token", gitea.tokens["server"])
    # By another name than the one that Gitea's links have, as behind a proxy.
    url = gitea.url.replace("127.0.0.1", "localhost")
    forge = Gitea(ForgeSettings("git", "gitea", url, token_file=token))
    wait_until(lambda: set(forge.refs(repository.name)) == {*refs, "refs/heads/main"})


def test_events_reach_workflows_as_githubs_would(gitea, project):
    on = {
        "pull_request": {"types": ["opened", "labeled", "unlabeled", "synchronize", "edited"]},
        "release": {"types": ["created", "prereleased"]},
        "gollum": None,
        "push": {"branches": ["many"]},
        "issue_comment": None,
    }
    project.workflow(workflow(on))
    project.commit()
    repository = gitea.new_repository(project.root, private=False)
    repository.push("other")
    first = project.commit()
    repository.push("topic")
    gpu, _ = (repository.call("POST", "/labels", name=n, color="#ffffff") for n in ("gpu", "slow"))
    serve(project, repository, by_webhook=True)
    seen = []

    def next_events(count=1):
        wait_until(lambda: len(runs(project)) >= len(seen) + count)
        seen.extend(new := [run.record.event for run in runs(project)[len(seen) :]])
        return new

    def label_events(count=1):
        return [(event.read("action"), event.read("label", "name")) for event in next_events(count)]

    repository.call("POST", "/pulls", title="A change", head="topic", base="main")
    next_events()
    repository.call("POST", "/issues/1/labels", labels=["gpu", "slow"])
    assert sorted(label_events(2)) == [("labeled", "gpu"), ("labeled", "slow")]
    repository.call("DELETE", f"/issues/1/labels/{gpu['id']}")
    assert label_events() == [("unlabeled", "gpu")]
    repository.call("DELETE", "/issues/1/labels")
    assert label_events() == [("unlabeled", "slow")]
    second = project.commit()
    repository.push("topic")
    assert [(e.read("before"), e.read("after")) for e in next_events()] == [(first, second)]
    repository.call("PATCH", "/pulls/1", base="other")
    assert next_events()[0].read("changes", "base", "ref", "from")
    repository.call("POST", "/releases", tag_name="v1", prerelease=True)
    assert [event.read("action") for event in next_events(2)] == ["created", "prereleased"]
    repository.call("POST", "/wiki/new", title="Home", content_base64="aGk=")
    assert next_events()[0].payload["pages"][0]["page_name"] == "Home"
    for user, rights in (("reviewer", "COLLABORATOR"), ("outsider", "NONE")):
        repository.call("POST", "/issues/1/comments", user, body="/test")
        assert next_events()[0].read("comment", "author_association") == rights
    pushed = [project.commit() for _ in range(6)]
    repository.push("many")
    assert [commit["id"] for commit in next_events()[0].payload["commits"]] == pushed
    assert [event.read("pull_request", "commits") for event in seen[4:6]] == ["1", "2"]
    faults = [fault for event in seen for fault in webhook_faults(event.name, event.payload)]
    assert not faults, "\n".join(sorted(set(faults)))


def test_polling_copes_with_what_gitea_leaves_out(gitea, project):
    project.commit()
    repository = gitea.new_repository(project.root)
    repository.push("short-lived")
    project.commit()
    repository.push("topic")
    repository.call("POST", "/pulls", title="A change", head="topic", base="short-lived")
    repository.call("PATCH", "/pulls/1", state="closed")
    repository.call("DELETE", "/branches/short-lived")
    token = credential(project, "token", gitea.tokens["server"])
    forge = Gitea(ForgeSettings("git", "gitea", gitea.url, token_file=token))
    assert read_as(PullRequest, forge.pull(repository.name, 1)).base.sha == ""
    repository.call("PATCH", "", has_pull_requests=False)
    assert forge.open_pulls(repository.name) == []
