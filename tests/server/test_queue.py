"""The GPUs page's queue: every job that waits, in order, with who is in its way."""

import threading
from contextlib import contextmanager

import msgspec
import pytest
from playwright.sync_api import expect

from roost.admission.leases import Ticket
from roost.admission.line import Claimant
from roost.server.readers.occupants import RedactedRun
from roost.server.readers.resources import Resources, seen_by
from roost.store.home import Home
from tests.project import GATE, Project, wait_until
from tests.server.served import MARKUP, Served

STEPS = f"steps: [run: '{GATE}']"
FIRST = f"""
    name: First
    on: push
    jobs:
      sweep:
        runs-on: [self-hosted, gpu]
        strategy: {{max-parallel: 1, matrix: {{seed: [1, 2, 3]}}}}
        {STEPS}
      publish: {{runs-on: linux, concurrency: docs, {STEPS}}}
      large: {{runs-on: [self-hosted, gpus=2], {STEPS}}}
      deploy: {{runs-on: [self-hosted, gpu], environment: live, {STEPS}}}
"""
SECOND = f"""
    on: push
    jobs:
      small: {{runs-on: [self-hosted, gpu], strategy: {{matrix: {{n: [1, 2]}}}}, {STEPS}}}
      docs: {{runs-on: linux, concurrency: docs, {STEPS}}}
"""
THIRD = f"""
    on: push
    jobs:
      lint: {{runs-on: linux, strategy: {{matrix: {{n: [1, 2]}}}}, {STEPS}}}
"""


@contextmanager
def kept_alive(ticket):
    """A waiter that does not touch its ticket is passed over."""
    done = threading.Event()

    def touch():
        while not done.wait(0.2):
            ticket.file.keep_alive()

    (toucher := threading.Thread(target=touch)).start()
    yield
    done.set()
    toucher.join()
    ticket.close()


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A server over three runs and another user's ticket, which want more than there is."""
    project = Project(tmp_path_factory.mktemp("busy"))
    leases = project.folder / "leases"
    project.config(f"""
        gpus = {{devices = ["0", "1"], leases = "{leases}"}}
        environments.live.reviewers = ["alice"]
    """)
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    with Served(project) as served:

        def start(text, user, running, queued, *options):
            def counts():
                found = served.get("/api/gpus")
                return len(found["running"]), sum(bool(job["cause"]) for job in found["queued"])

            project.workflow(text)
            run_id = project.run("--detach", *options, USER=user)["id"]
            wait_until(lambda: counts() == (running, queued), explain=counts)
            return run_id

        served.first = start(FIRST, "zoe", 2, 4)
        served.second = start(SECOND, "ben", 2, 7)
        start(THIRD, "cy", 3, 8, "--parallel", "1")
        ticket = Ticket(leases, Claimant("stranger", "their-run", MARKUP, 1, ("0", "1")))
        with kept_alive(ticket):
            yield served
    project.close()


def test_every_waiting_job_is_listed_in_order_with_who_is_ahead(busy, page, visit):
    visit(busy, "/gpus")
    rows = page.locator("#queued li")
    in_order = ["large", "small (1)", "small (2)", MARKUP, "lint (2)", "sweep (2)", "sweep (3)"]
    expect(rows.locator(".name")).to_have_text([*in_order, "docs", "deploy"])

    def told(name):
        row = rows.filter(has=page.locator(".name").get_by_text(name, exact=True))
        return " ".join(row.inner_text().split())

    assert "Waits for sweep (1) (zoe, 1 GPU)" in told("large") and "Ahead" not in told("large")
    assert "Ahead of it: large (zoe, 2 GPUs)" in told("small (1)")
    assert "Ahead of it: large (zoe, 2 GPUs), small (1) (ben, 1 GPU)" in told("small (2)")
    assert "max-parallel allows 1 job Waits for sweep (1)" in told("sweep (2)")
    assert "Ahead of it: sweep (2)" in told("sweep (3)")
    assert "--parallel allows 1 job Waits for lint (1)" in told("lint (2)")
    assert f'"docs", which run {busy.first} holds Waits for First (zoe)' in told("docs")
    assert 'a review of the environment "live" by alice' in told("deploy")
    expect(page.locator(".gpu", has_text="free")).to_contain_text("Kept for large (zoe, 2 GPUs)")
    page.set_viewport_size({"width": 375, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_nothing_is_named_of_a_run_that_one_may_not_read(busy):
    whole = msgspec.convert(busy.get("/api/gpus"), Resources)
    seen = seen_by(whole, lambda run_id: run_id == busy.second)
    text = msgspec.json.encode(seen).decode()
    hidden = (
        busy.first,
        "zoe",
        "First",
        "sweep",
        "large",
        "live",
        "alice",
        "stranger",
        "their-run",
    )
    assert [word for word in hidden if word in text] == []
    assert len(seen.queued) == len(whole.queued)
    small = next(job for job in seen.queued if job.name == "small (1)")
    assert small.reason == "waiting for 1 GPU"
    assert [(other.name, other.gpus) for other in small.ahead] == [("Someone else's job", 2)]


def test_a_run_says_what_its_jobs_wait_for_and_not_for_whom(busy):
    whole = " ".join(job["reason"] for job in busy.get(f"/api/runs/{busy.second}")["jobs"])
    assert f"zoe's run {busy.first}" in whole
    run = RedactedRun.read(Home(busy.project.roost_home).run(busy.second))
    assert {job.reason for job in run.jobs} == {
        "waiting for 1 GPU",
        'waiting for the concurrency group "docs"',
    }


def test_jobs_that_wait_for_a_servers_slot_are_listed_in_the_order_of_their_turns(project):
    project.config(f'gpus.leases = "{project.folder}/leases"\nserve.parallel = 1')
    project.workflow("""
        on: workflow_dispatch
        jobs:
          a: {runs-on: linux, strategy: {matrix: {n: [1, 2, 3]}}, steps: [run: sleep 600]}
    """)
    project.commit()
    with Served(project) as served:

        def dispatch(queued):
            body = {"repository": "", "workflow": ".github/workflows/ci.yml"}
            run_id = served.client.post("/api/dispatch", json=body).json()["id"]
            causes = ["slot"] * queued
            wait_until(
                lambda: [job["cause"] for job in served.get("/api/gpus")["queued"]] == causes
            )
            return run_id

        first = dispatch(2)
        project.git("checkout", "-qb", "other")
        second = dispatch(5)
        queued = served.get("/api/gpus")["queued"]
    assert [job["run"] for job in queued] == [second, first, second, first, second]
    assert [job["ahead_count"] for job in queued] == [0, 1, 2, 3, 4]
    assert [(other["run"], other["name"]) for other in queued[0]["holders"]] == [(first, "a (1)")]
