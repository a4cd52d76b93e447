"""A job that waits for a review, in a run that goes on through a real Slurm alone."""

from tests.backends.login_node import jobs_in_slurm, leave_alone, wait_for_end
from tests.project import GATE, job, wait_until


def test_slurm_has_nothing_of_a_run_that_waits_for_a_review(site):
    site.config("""
        runner = [{ name = "cluster", backend = "slurm" }]
        environments.live = { reviewers = ["alice"], secrets = { KEY = "hush-hush-hush" } }
    """)
    site.workflow(f"""
        on: push
        jobs:
          build:
            runs-on: linux
            steps:
              - run: {GATE}
          deploy:
            needs: build
            runs-on: [linux, gpus=1]
            environment: live
            env: {{KEY: "${{{{ secrets.KEY }}}}"}}
            steps: [run: 'echo "${{#KEY}}" >> $TRACE']
    """)
    assert "needs its coordinator" not in leave_alone(site)
    site.release()
    wait_until(lambda: not jobs_in_slurm(site, "pending,running"))
    assert job(site.show(), "deploy")["review"]["state"] == "waiting"
    assert site.stored_files_with("hush-hush") == []
    site.roost("approve", USER="alice")
    wait_for_end(site)
    assert site.trace == ["14"]
