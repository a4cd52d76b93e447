"""What a forge is told of a job with a protected environment."""

import os
import signal

from roost.runs.reviewing import Review, review_run
from roost.store.lease import coordinator_of
from tests.ci.serving import ended_runs, logs, runs
from tests.project import wait_until

RULES = (
    '[environments.live]\nreviewers = ["alice"]\nbranches = ["main"]\nsecrets = {KEY = "hush"}\n'
)


def test_a_status_names_the_reviewers_and_the_wait_outlasts_a_restart(site, project, github):
    project.workflow("""
        on: [push, pull_request]
        jobs:
          a:
            runs-on: ubuntu-latest
            environment: live
            env: {KEY: "${{ secrets.KEY }}"}
            steps: [run: 'echo "key of ${#KEY}"']
    """)
    site.start(more=RULES)
    sha = site.push()

    def described(sha):
        return {status["description"] for status in github.newest_statuses(sha).values()}

    waiting = {'Waiting for a review of the environment "live" by alice', "Waiting for a review"}
    wait_until(lambda: described(sha) == waiting, explain=lambda: described(sha))
    site.stop()
    [run] = runs(project)
    os.kill(coordinator_of(run.folder).pid, signal.SIGKILL)
    wait_until(lambda: run.lacks_coordinator)
    review_run(run, Review("approved", "alice"))
    site.restart()
    assert "key of 4" in logs(ended_runs(project, 1)[0])
    wait_until(lambda: set(github.states(sha).values()) == {"success"})

    head = site.push_pull()
    refusal = 'Failed: refs/pull/1/merge may not deploy to the environment "live"'
    wait_until(lambda: any(text.startswith(refusal) for text in described(head)))
