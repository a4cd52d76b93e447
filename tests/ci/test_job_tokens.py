"""Renewing an App's tokens never outlasts the run's secrets."""

import os
import shutil

import pytest

from roost.ci.launch import job_tokens
from roost.store.home import Home
from roost.store.secrets import job_tokens_file
from tests.ci.serving import runs
from tests.project import wait_until, write


@pytest.mark.parametrize("is_halfway", [False, True])
def test_secrets_that_go_during_a_renewal_stay_gone(site, project, monkeypatch, is_halfway):
    gate = project.folder / "gate"
    project.workflow(f"""
        on: push
        jobs:
          a: {{runs-on: ubuntu-latest, steps: [run: "until test -e '{gate}'; do sleep 0.1; done"]}}
          b: {{runs-on: ubuntu-latest, needs: a, steps: [run: "true"]}}
    """)
    site.start()
    site.push()
    wait_until(lambda: any(job.steps for run in runs(project) for job in run.jobs))
    file = job_tokens_file(Home(project.roost_home), runs(project)[0].record.id)

    def make_while_secrets_go(*_):
        (file.parent / "run").unlink()
        if not is_halfway:
            shutil.rmtree(file.parent)
        return {"ci.yml/b": "renewed"}

    monkeypatch.setattr(job_tokens, "make_job_tokens", make_while_secrets_go)
    os.utime(write(file, "{}"), (0, 0))
    wait_until(lambda: not file.parent.exists())
    site.stop()
    assert not file.parent.exists()
    gate.touch()
