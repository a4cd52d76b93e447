"""Which earlier figures one is compared with."""

import json
import shutil

import pytest
from msgspec.structs import replace

from roost.planning.runners import Placement
from roost.sources.code_stamps import has_edits
from roost.store.home import Home
from roost.store.record import DirectCommand, RunOptions
from roost.store.view import RunView
from roost.training.measure.code import Code, code_of
from roost.training.measure.figures import Leg, describe, measured_runs
from tests.accounting.stored import StoredRun

LEGS = """
    on: push
    jobs:
      speed:
        runs-on: self-hosted
        strategy: {fail-fast: false, matrix: {rate: RATES}}
        env: {RATE: "${{ matrix.rate }}"}
        steps:
          - uses: actions/checkout@v4
          - run: roost train --fail-below 95% script train.py
"""
TRAIN = "import os; print('throughput:', {} * int(os.environ.get('RATE', 100)), 'x/s')"


def test_a_leg_is_compared_with_its_own_commits_wherever_it_stands_in_the_matrix(project):
    project.workflow(LEGS.replace("RATES", "[100, 900]"))
    project.write("train.py", TRAIN.format(1))
    project.commit()
    project.run()
    project.write("train.py", TRAIN.format(50))
    project.run("--matrix", "rate=100")
    project.write("train.py", TRAIN.format(1))
    project.workflow(LEGS.replace("RATES", "[10, 100]"))
    project.git("switch", "-qc", "change")
    project.commit()
    said = project.roost("run", "-v").stdout
    assert "100.0 x/s is 100.0% of main's 100.0 (median of 1 run;" in said
    assert "Nothing to compare with" in said and "900" not in said.replace(str(project.folder), "")


def test_a_training_with_edits_or_a_rerun_on_other_code_stands_for_no_commit(project):
    project.write("train.py", TRAIN.format(1))
    first = project.commit()
    project.roost("train", "script", "train.py")
    home = Home(project.roost_home)
    [clean] = home.run_ids()
    project.write("train.py", TRAIN.format(2))
    said = project.roost("train", "--fail-below", "95%", "script", "train.py").stdout
    assert "200.0 x/s is 200.0% of main's 100.0" in said
    project.commit()
    project.roost("rerun", clean)
    runs = [(run.code, run.stands_for("refs/heads/main")) for run in measured_runs(home)]
    assert runs == [(Code(first, True), False)] * 2 + [(Code(first, False), True)]


@pytest.mark.parametrize(
    ("path", "is_edit"),
    [
        ("notes.md", True),  # which is tracked
        ("new.py", True),
        ("new.yaml", True),
        ("layers/new.py", True),
        ("slurm-1.out", False),
        ("lightning_logs/version_0/hparams.yaml", False),
    ],
)
def test_a_trainings_own_output_is_no_edit(project, path, is_edit):
    project.write("notes.md", "old")
    commit = project.commit()
    project.write(path, "new")
    assert has_edits(project.root, commit) == is_edit


@pytest.mark.parametrize("step", ["uses: actions/checkout@v4", "run: ':'"])
def test_edits_are_found_in_a_run_of_an_earlier_release(project, step):
    project.steps(f"- {step}")
    commit, home = project.commit(), Home(project.roost_home)
    project.run()
    project.write("edit.py", "")
    project.run()

    def code(run_id):
        file = home.run(run_id).path / "run.json"
        record = json.loads(file.read_text())
        record["event"] = {
            k: v for k, v in record["event"].items() if k not in ("head", "has_edits")
        }
        file.write_text(json.dumps(record))
        return code_of(home.run(run_id), home.run(run_id).read_record())

    edited, clean = map(code, home.run_ids())
    assert edited.has_edits and clean == Code(commit, False)
    if step.startswith("uses"):  # Its snapshot tells, even without the checkout.
        shutil.rmtree(project.root / ".git")
        assert list(map(code, home.run_ids())) == [Code(commit, True), clean]


@pytest.mark.parametrize(
    ("of_event", "options", "stands"),
    [
        ({}, {}, True),
        ({"standing": "behind"}, {}, True),
        ({"standing": "off"}, {}, False),
        ({"name": "pull_request_target"}, {}, False),
        ({"name": "issue_comment"}, {}, False),
        ({"name": "workflow_run", "payload": {"workflow_run": {"head_sha": "f" * 40}}}, {}, False),
        ({}, {"trusted": False}, False),
        # An earlier release's.
        ({"head": ""}, {"direct": DirectCommand(Placement("local"))}, False),
    ],
)
def test_only_a_commit_of_the_branch_stands_for_it(tmp_path, of_event, options, stands):
    folder = StoredRun(Home(tmp_path)).folder
    record = folder.read_record()
    event = replace(record.event, **{"head": record.event.sha} | of_event)
    run = RunView(folder, replace(record, event=event, options=RunOptions(**options)))
    assert describe(run).stands_for("refs/heads/main") == stands


def test_a_job_that_runs_only_off_the_base_is_compared_with_the_one_job_that_is_like_it():
    pull, push, nightly = (Leg(f"{name}.yml", "speed", "") for name in ("pull", "push", "nightly"))
    assert pull.counterpart([push, Leg("push.yml", "speed", "fp: 16")], []) == push
    assert pull.counterpart([push, pull], []) == pull
    assert pull.counterpart([push, nightly], []) == pull
    assert pull.counterpart([push], [push]) == pull
