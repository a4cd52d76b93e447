"""A new push cancels the same pull request's older runs, and nothing else."""

import pytest

from tests.ci.serving import ended_runs, results, runs
from tests.project import wait_until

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


@pytest.mark.parametrize(
    ("concurrency", "first_step"),
    [(GROUP, "run: 'true'"), ("", "uses: styfle/cancel-workflow-action@0.9.1")],
    ids=["concurrency", "action"],
)
def test_only_that_workflow_of_that_pull_request_is_cancelled(
    site, project, concurrency, first_step
):
    gate = project.folder / "gate"
    for name, own in (("ci", (concurrency, first_step)), ("other", ("", "run: 'true'"))):
        text = WAIT.format(concurrency=own[0], first_step=own[1], job=name, gate=gate)
        project.workflow(text, f"{name}.yml")
    site.start()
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
