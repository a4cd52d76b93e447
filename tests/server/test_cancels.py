from types import SimpleNamespace

import pytest

from roost.server.readers.cancels import Cancels
from roost.store.journal import CancelAsked, JobConcluded, JobListed
from roost.store.view import JobView

KEYS = ["ci/test.1", "ci/test.10", "ci/call/build", "ci-docs/build"]


def cancels_of(asked, ended=()):
    jobs = [JobView(JobListed(key, key, key, "ci.yml", 1)) for key in KEYS]
    for job in (job for job in jobs if job.key in ended):
        job.conclusion = JobConcluded(job.key, "cancelled")
    partial = [CancelAsked(key, "it was displaced") for key in asked]
    folder = SimpleNamespace(waiting_requests=dict)
    run = SimpleNamespace(
        jobs=jobs, cancels=[], partial_cancels=partial, folder=folder, conclusion=None
    )
    return Cancels.of(run)


@pytest.mark.parametrize(
    ("key", "jobs"), [("ci/test.1", KEYS[:1]), ("ci/call", KEYS[2:3]), ("ci/", KEYS[:3])]
)
def test_a_cancel_of_a_part_names_its_jobs_and_is_over_once_they_are(key, jobs):
    cancels = cancels_of([key])
    assert [job.key for job in cancels.asked[0].jobs] == jobs
    assert cancels.are_under_way and not cancels.are_ending_the_run
    assert not cancels_of([key], ended=jobs).are_under_way


def test_cancels_of_all_workflows_for_one_reason_are_one_of_the_run():
    cancels = cancels_of(["ci/", "ci-docs/"])
    assert len(cancels.asked) == 1 and cancels.are_ending_the_run
