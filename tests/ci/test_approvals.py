"""What comes of approving a fork's commit, when things have changed while it waited."""

import pytest

from tests.ci.serving import ended_runs, runs, workflow
from tests.project import wait_until

FORK = "outsider/models"
CONTEXT = "roost / ci (pull_request)"


def change_base(site, base, path, text):
    """Commits a file to the default branch, which the forge merges afresh. No webhook is sent."""
    pull = site.github.pulls[1]
    site.project.git("checkout", "-q", base)
    site.project.write(path, text)
    site.project.commit()
    site.github.push(site.project.root, "refs/heads/main")
    site.github.set_pull(1, pull["head"]["sha"], "topic-1", "outsider", FORK)


def conflict(site, base):
    change_base(site, base, "model.py", "the base's")


def break_workflow(site, base):
    change_base(site, base, ".github/workflows/ci.yml", "on: pull_request\njobs: 3")


def drop_trigger(site, base):
    change_base(site, base, ".github/workflows/ci.yml", workflow("release"))


def close(site, _):
    site.github.pulls[1]["state"] = "closed"


def push_again(site, _):
    site.change_pull(fork=FORK)


def waiting_pull(site):
    """Returns the commits of the base and the head."""
    site.project.workflow(workflow("pull_request"))
    base = site.start()
    site.project.write("model.py", "the fork's")
    sha = site.push_pull(fork=FORK)
    site.settle()
    return base, sha


def approve(site):
    [waiting] = site.service.pending_approvals()
    site.service.approve(waiting.id, "ada")
    [outcome] = wait_until(lambda: [a for a in site.service.recent_approvals() if a.is_settled])
    site.settle()
    return outcome


@pytest.mark.parametrize(
    ("change", "reason", "state"),
    [
        (conflict, "it conflicts with main", "failure"),
        (break_workflow, "invalid (.github/workflows/ci.yml)", "failure"),
        (drop_trigger, "it triggers no workflow", "error"),
        (close, "the pull request closed", "error"),
        (push_again, "a newer commit came", "error"),
    ],
)
def test_an_approval_that_leads_to_no_run_says_why(site, project, github, change, reason, state):
    base, sha = waiting_pull(site)
    change(site, base)
    outcome = approve(site)
    assert outcome.message.startswith("Approved, but nothing runs") and reason in outcome.message
    assert github.states(sha) == {CONTEXT: state} and not runs(project)
    assert "/roost approve" not in site.comment_text()


def test_the_run_records_its_approver_and_no_workflow_is_left_waiting(site, project, github):
    project.workflow(workflow("pull_request"), "other.yml")
    base, sha = waiting_pull(site)
    drop_trigger(site, base)
    outcome = approve(site)
    [run] = ended_runs(project, 1)
    assert (outcome.runs, run.record.approved_by) == ((run.record.id,), "ada")
    assert outcome.message == "Approved. Its run has started."
    assert github.states(sha)[CONTEXT] == "error" and "pending" not in github.states(sha).values()
