"""As a step of a workflow that `roost run` runs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.real_parts import program
from tests.training.steps import EXAMPLES, PATIENCE, horovod_python, wait_until

GATE = """
on: [push, pull_request]
jobs:
  speed:
    runs-on: self-hosted
    outputs: {rate: "${{ steps.train.outputs.throughput }}"}
    steps:
      - uses: actions/checkout@v4
      - id: train
        run: roost train --per-node 2 --fail-below 95% script train.py
"""


@pytest.fixture
def git(tmp_path):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True)

    run_git("init", "-qb", "main")
    (tmp_path / ".gitignore").write_text("home\n")
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    return run_git


@pytest.fixture
def commit(tmp_path, git):
    def commit_files(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        git("add", ".")
        git("commit", "-qm", "Change")

    return commit_files


def speed(rate):
    return {"train.py": f"for noise in (-1, 0, 1): print('throughput:', {rate} + noise, 'x/s')"}


def test_a_pull_request_that_slows_training_fails(roost, git, commit):
    commit({".github/workflows/gate.yml": GATE, **speed(1000)})
    assert "Nothing to compare with" in roost("run", "--event", "push")
    assert json.loads(roost("show", "last", "--json"))["jobs"][0]["outputs"] == {"rate": "1000"}
    git("switch", "-qc", "change")
    for rate, code, said in [
        (960, 0, "960.0 x/s is 96.0% of main's 1000.0"),
        # The pull request's own earlier figure is no part of the baseline.
        (940, 1, "Training got slower: 940.0 x/s is 94.0% of main's 1000.0 (median of 1 run"),
    ]:
        commit(speed(rate))
        assert said in roost("run", "--event", "pull_request", "--base", "main", code=code)


def test_a_secret_is_masked_in_every_ranks_log(roost, commit, tmp_path):
    workflow = GATE.replace("--fail-below 95%", "") + "        env: {KEY: '${{ secrets.KEY }}'}\n"
    source = "import os; print('key', os.environ['KEY']); raise ValueError(os.environ['KEY'])"
    commit({".github/workflows/gate.yml": workflow, "train.py": source})
    shown = roost("run", "--event", "push", "--secret", "KEY", env={"KEY": "100%sesame"}, code=1)
    assert roost("logs", "last", "--rank", 1).startswith("key ***\n")
    stored = [file for file in (tmp_path / "home" / "runs").rglob("*") if file.is_file()]
    assert "sesame" not in shown
    assert not [file for file in stored if b"sesame" in file.read_bytes()]


@pytest.mark.parametrize(("shell", "post_takes"), [("bash", 8), ("busybox sh -e {0}", 0)])
def test_a_cancel_reaches_it_in_the_middle_of_a_script(project, shell, post_takes):
    """bash waits, until a step's SIGTERM after 7.5 s. BusyBox's shell leaves at once."""
    program(shell.split()[0])
    rank = """
        import os, signal, sys, time
        def trace(word): print(word, file=open(os.environ["TRACE"], "a"), flush=True)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(trace("TERM")))
        trace("ready")
        time.sleep(600)
    """
    project.steps(f"""
        - shell: {shell}
          run: |
            echo before >>$TRACE
            roost train --python {sys.executable} \\
              --post 'sleep {post_takes}; echo $ROOST_TRAIN_STATUS >>$TRACE' \\
              script '{project.write("rank.py", rank)}' >train.log
            echo after >>$TRACE
        - if: always()
          run: echo always >>$TRACE
    """)
    process = project.start("run")
    wait_until(lambda: "ready" in project.trace, process.log.read_text)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    assert project.trace == ["before", "ready", "TERM", "cancelled", "always"]


def test_the_example_trains_on_two_nodes(roost, commit, tmp_path, slurm):
    shutil.copytree(EXAMPLES, tmp_path / "distributed")
    name = ".github/workflows/train.yml"
    commit({name: (EXAMPLES.parent / name).read_text()})
    path = os.pathsep.join([os.path.dirname(horovod_python()), os.environ["PATH"]])
    shown = roost(
        "run", "train.yml", "--backend", "slurm", "--input", "steps=41", env={"PATH": path}
    )
    assert "4 (2 per node on 2 nodes)" in shown
    logs = [roost("logs", "last", "--rank", rank) for rank in range(4)]
    assert len({re.search(r"weights (\w+)", log)[1] for log in logs}) == 1
    assert "model" in roost("artifacts", "last")


def test_stopped_by_its_limit_and_requeued_it_ends_as_if_never_stopped(roost, commit, slurm):
    training = f"--python {horovod_python()} script {EXAMPLES}/train_ddp.py --steps 101"
    workflow = f"""
on: push
jobs:
  train:
    runs-on: [self-hosted, nodes=2]
    steps:
      - run: |
          [ $ROOST_JOB_ATTEMPT = 1 ] && time=70s pause=0.5 || time=1h pause=0
          roost train --time $time --requeue 1 {training} --pause $pause
"""
    commit({".github/workflows/train.yml": workflow})
    roost("run", "--event", "push", "--backend", "slurm")
    requeued = [roost("logs", "last", "--rank", rank) for rank in range(2)]
    roost("train", "--per-node", 2, *training.split())
    unbroken = [roost("logs", "last", "--rank", rank) for rank in range(2)]

    assert len({re.search(r"resuming at step (\d+)", log)[1] for log in requeued}) == 1
    assert len({re.search(r"weights (\w+)", log)[1] for log in requeued + unbroken}) == 1
    losses = [[float(loss) for loss in re.findall(r"loss (\S+)", log)] for log in unbroken]
    assert losses[0] != losses[1]
    assert all(own[-1] < own[0] / 2 for own in losses)
