"""A new push cancels its branch's or pull request's older runs, in whatever order events come."""

import pytest

from tests.ci.serving import ended_runs, results, runs
from tests.project import wait_until, write

WAIT = """
    on: pull_request
    {concurrency}
    jobs:
      {job}:
        runs-on: ubuntu-latest
        steps:
          - {first_step}
          - run: until test -e '{gate}'; do sleep 0.1; done
"""
GROUP = "concurrency: {group: '${{ github.ref }}', cancel-in-progress: true}"
EITHER_WAY = pytest.mark.parametrize(
    ("concurrency", "first_step"),
    [(GROUP, "run: 'true'"), ("", "uses: styfle/cancel-workflow-action@0.9.1")],
    ids=["concurrency", "action"],
)


@EITHER_WAY
def test_only_that_workflow_of_that_pull_request_is_cancelled(
    site, project, concurrency, first_step
):
    gate = project.folder / "gate"
    for name, own in (("ci", (concurrency, first_step)), ("other", ("", "run: 'true'"))):
        text = WAIT.format(concurrency=own[0], first_step=own[1], job=name, gate=gate)
        project.workflow(text, f"{name}.yml")
    site.start(more="[serve]\nparallel = 6\n")  # All three runs' jobs wait at once.
    for count, number in enumerate((1, 2, 1), 1):
        site.push_pull(number)
        wait_until(lambda: len(runs(project)) == count and is_waiting(runs(project)[-1]))  # noqa: B023
    wait_until(lambda: results(runs(project)[0])["ci"] == "cancelled")
    gate.touch()
    passed = {"ci": "success", "other": "success"}
    assert list(map(results, ended_runs(project, 3))) == [
        passed | {"ci": "cancelled"},
        passed,
        passed,
    ]


def is_waiting(run):
    job = run.by_key.get("ci/ci")
    return job and len(job.steps) == 2


def gated(project, on="push", concurrency=GROUP, first_step="run: 'true'", name="ci"):
    gate = project.folder / "gate"
    text = WAIT.format(concurrency=concurrency, first_step=first_step, job=name, gate=gate)
    project.workflow(text.replace("on: pull_request", f"on: {on}"), f"{name}.yml")
    return gate


def push_quietly(site, commit=None):
    """Moves main on the forge, to a new commit or by force, and returns the webhook's fields."""
    before = site.project.git("rev-parse", "HEAD")
    if commit:
        site.project.git("reset", "-q", "--hard", commit)
    else:
        site.project.commit(f"After {before}")
    after = site.github.push(site.project.root, "refs/heads/main")
    return {"ref": "refs/heads/main", "before": before, "after": after}


def deliver(site, *pushes):
    for push in pushes:
        site.send("push", **push)
    taken(site.project)


def taken(project):
    """Waits until each event has been dealt with, and each run has got as far as it can."""
    wait_until(lambda: not list(project.roost_home.glob("serve/*/*/events/waiting/[!.]*")))

    def is_held(job):
        return job.conclusion or "concurrency" in job.waiting_for or len(job.steps) == 2

    wait_until(lambda: all(run.jobs and all(map(is_held, run.jobs)) for run in runs(project)))


def outcomes(project, gate):
    gate.touch()
    return [(run.record.event.sha, results(run)) for run in ended_runs(project, len(runs(project)))]


@pytest.mark.parametrize("history", ["linear", "rewound", "rewritten", "tip unannounced"])
def test_a_late_push_does_not_cancel_a_newer_one(site, project, history):
    gate = gated(project)
    first = site.start()
    late = push_quietly(site)
    newer = push_quietly(site, first if history in ("rewound", "rewritten") else None)
    if history == "rewritten":
        write(project.root / "file", "another change")
        newer = push_quietly(site) | {"before": late["after"]}
    if history == "tip unannounced":
        push_quietly(site)
    deliver(site, newer)
    deliver(site, late, newer)
    assert outcomes(project, gate) == [(newer["after"], {"ci": "success"})]


def test_a_force_push_to_an_older_commit_cancels_the_newer(site, project):
    gate = gated(project)
    first = site.start()
    deliver(site, undone := push_quietly(site))
    deliver(site, push_quietly(site, first))
    wait_until(lambda: runs(project)[0].conclusion)
    assert outcomes(project, gate) == [
        (undone["after"], {"ci": "cancelled"}),
        (first, {"ci": "success"}),
    ]


@EITHER_WAY
def test_a_late_push_still_runs_what_the_newer_one_did_not(site, project, concurrency, first_step):
    step = first_step if concurrency else f"{{{first_step}, with: {{workflow_id: all}}}}"
    gated(project, "{push: {paths: [code]}}", concurrency, step)
    gated(project, "push", "", name="plain")
    gate = gated(project, "{push: {paths: [manual]}}", concurrency, step, name="docs")
    site.start()
    write(project.root / "manual", "")
    late = push_quietly(site)
    write(project.root / "code", "")
    tip = push_quietly(site)
    deliver(site, tip)
    deliver(site, late)
    assert outcomes(project, gate) == [
        (tip["after"], {"ci": "success", "plain": "success"}),
        (late["after"], {"docs": "success", "plain": "success"}),
    ]


def test_late_and_repeated_events_do_not_cancel_a_pull_requests_tip(site, project, github):
    gate = gated(project, "pull_request")
    site.start()
    # The forge's clock cannot tell these two apart.
    old, tip = (site.change_pull(updated_at="2026-01-02T00:00:00Z") for _ in range(2))
    site.send_pull("synchronize", tip)
    taken(project)
    site.send_pull("opened", old)
    site.send_pull("synchronize", tip)
    site.send_pull("reopened", tip | {"updated_at": "2026-01-01T00:00:00Z"})
    taken(project)
    gate.touch()
    assert [(run.record.event.read("action"), run.status) for run in ended_runs(project, 2)] == [
        ("synchronize", "success"),
        ("reopened", "success"),
    ]


@pytest.mark.parametrize("own_part", ["github.sha", "github.head_ref || github.run_id"])
def test_a_late_push_runs_where_each_commit_has_its_own_group(site, project, own_part):
    gate = gated(project, concurrency=GROUP.replace("github.ref", own_part))
    site.start()
    late, tip = push_quietly(site), push_quietly(site)
    deliver(site, tip)
    deliver(site, late)
    assert outcomes(project, gate) == [(push["after"], {"ci": "success"}) for push in (tip, late)]


@EITHER_WAY
def test_a_late_pull_request_does_not_cancel_the_push_of_its_tip(
    site, project, concurrency, first_step
):
    by_branch = concurrency.replace("github.ref", "github.head_ref || github.ref_name")
    gate = gated(project, "[push, pull_request]", by_branch, first_step)
    site.start()
    old = site.change_pull()
    tip = site.push("topic-1")
    taken(project)
    site.send_pull("opened", old)
    taken(project)
    assert outcomes(project, gate)[0] == (tip, {"ci": "success"})
