"""Jobs that wait for an environment's reviewers, in real runs."""

import json

import pytest

from roost.admission.leases import claimants
from roost.backends.activity import remove_idle_secrets
from roost.store.home import Home
from roost.store.view import RunView
from tests.project import GATE, job, statuses, wait_until

SECRET = "hush-hush-hush"
DEPLOY = '- run: echo "deploy ${#KEY}" >> $TRACE\n  env: {KEY: "${{ secrets.KEY }}"}'


@pytest.fixture
def project(project):
    project.env["USER"] = "alice"
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.config(f"""
        gpus = {{devices = ["0"], leases = "{project.folder}/leases"}}
        [environments]
        live = {{reviewers = ["Alice", "bob"], secrets = {{KEY = "{SECRET}"}}}}
        strict = {{reviewers = ["alice", "bob"], prevent-self-review = true}}
        tagged = {{reviewers = ["alice"], tags = ["v*"]}}
    """)
    return project


def last_run(project):
    home = Home(project.roost_home)
    return next((RunView.read(home.run(run_id)) for run_id in home.run_ids()), None)


def wait_for_reviews(project, *names):
    def waiting():
        run = last_run(project)
        return run and [job.name for job in run.jobs if job.awaited_review] == list(names) and run

    return wait_until(waiting)


def test_a_job_waits_with_nothing_while_others_go_on_and_a_review_covers_those_waiting(project):
    project.workflow(
        """
        on: workflow_call
        jobs:
          again: {runs-on: linux, environment: live, steps: [run: echo again >> $TRACE]}
        """,
        "called.yml",
    )
    project.workflow("""
        on: push
        jobs:
          deploy:
            runs-on: [self-hosted, gpu]
            strategy: {matrix: {to: [live, LIVE]}}
            environment: ${{ matrix.to }}
            env: {KEY: "${{ secrets.KEY }}"}
            steps: [run: 'echo "deploy ${#KEY}" >> $TRACE']
          train: {runs-on: [self-hosted, gpu], steps: [run: echo train >> $TRACE]}
          mac: {runs-on: macos-latest, environment: live, steps: [run: "true"]}
          call: {needs: deploy, uses: ./.github/workflows/called.yml}
    """)
    process = project.start("run")
    run_id = wait_for_reviews(project, "deploy (live)", "deploy (LIVE)").record.id
    wait_until(lambda: last_run(project).by_key["ci/train"].conclusion)
    assert project.trace == ["train"] and claimants(project.folder / "leases") == []
    assert project.stored_files_with(SECRET) == []
    told = f'waiting for a review of the environment "live" by Alice or bob: roost approve {run_id}'
    wait_until(lambda: told in process.log.read_text())
    assert told in project.roost("show").output

    refused = project.roost("approve", code=2, USER="carol").output
    assert 'carol is not a reviewer of the environment "live"; ask Alice or bob' in refused
    assert "deploy (live), deploy (LIVE)" in project.roost("approve", "--comment", "Go").output
    wait_for_reviews(project, "call / again")
    project.roost("approve", "--reject", "--comment", "Not twice", USER="bob")
    assert process.wait(90) == 1 and project.trace == ["train", "deploy 14", "deploy 14"]
    run = project.show()
    approved, rejected = job(run, "deploy (live)"), job(run, "call / again")
    assert approved["notes"] == ['alice approved it for the environment "live": Go']
    assert (approved["review"]["state"], approved["review"]["by"]) == ("approved", "alice")
    assert rejected["reason"] == 'bob rejected it for the environment "live": Not twice'
    assert (rejected["status"], job(run, "mac")["review"]) == ("failure", None)
    assert "; bob rejected the last that did" in project.roost("approve", code=2).output


def test_a_ref_that_is_not_allowed_fails_without_a_review_as_the_plan_says(project):
    project.steps(DEPLOY, "environment: tagged")
    refusal = 'refs/heads/main may not deploy to the environment "tagged", which allows the tags v*'
    assert refusal in project.roost("plan").output
    assert job(project.run(code=1))["reason"] == refusal and project.trace == []


def test_a_wait_outlasts_its_coordinator_and_its_settings(project):
    project.steps(DEPLOY, "environment: strict")
    process = project.start("run", "--secret", "KEY", KEY="given")
    wait_for_reviews(project, "a")
    process.kill()
    process.wait()
    remove_idle_secrets(Home(project.roost_home))
    project.config("")
    refused = project.roost("approve", code=2).output
    assert "alice started this run" in refused and "--bypass" in refused
    assert "the secret KEY is not set" in project.roost("approve", "--bypass", code=2).output
    assert project.trace == []
    project.roost("approve", "--secret", "KEY=given")
    wait_until(lambda: last_run(project).conclusion)
    assert project.trace == ["deploy 5"] and job(project.show())["review"]["bypassed"]


def test_thirty_days_without_a_review_fail_the_job(project):
    project.steps(DEPLOY, "environment: live")
    process = project.start("run")
    journal = wait_for_reviews(project, "a").folder.journal
    process.kill()
    process.wait()
    entries = [json.loads(line) for line in journal.read_text().splitlines()]
    earlier = (entry | {"time": entry["time"] - 30 * 86400} for entry in entries)
    journal.write_text("".join(f"{json.dumps(entry)}\n" for entry in earlier))
    assert "no job of run" in project.roost("approve", code=2).output
    assert 'nobody reviewed the environment "live" in 30' in project.roost("attach", code=1).output


def test_a_resume_and_a_rerun_ask_again_and_a_cancel_ends_the_wait(project):
    step = '- run: "false"\n  env: {KEY: "${{ secrets.KEY }}"}'
    project.steps(step, "environment: live\nif: always()")
    first = project.start("run")
    run_id = wait_for_reviews(project, "a").record.id
    project.roost("approve")
    assert first.wait(90) == 1
    assert project.roost("shell", "-c", 'echo "${#KEY}"').stdout == f"{len('***')}\n"
    for command in ("resume", "rerun"):
        process = project.start(command, run_id)
        wait_for_reviews(project, "a")
        project.roost("cancel")
        process.wait(90)
        [waited] = last_run(project).jobs
        assert (waited.status, waited.attempts) == ("cancelled", [])


def test_legs_behind_max_parallel_say_so_once_even_after_a_takeover(project):
    strategy = "strategy: {max-parallel: 1, matrix: {n: [1, 2, 3]}}"
    project.steps(f"- run: echo ${{{{ matrix.n }}}} >> $TRACE; {GATE}", strategy)
    process = project.start("run")
    wait_until(lambda: project.trace)
    assert [job.cause for job in last_run(project).jobs] == ["", "max-parallel", "max-parallel"]
    process.kill()
    process.wait()
    project.release()
    run = json.loads(project.roost("attach", "--json").stdout)
    assert set(statuses(run).values()) == {"success"}
    assert last_run(project).folder.journal.read_text().count("max-parallel allows 1 job") == 2
