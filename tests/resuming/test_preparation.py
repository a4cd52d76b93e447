"""`prepare-on`: a job's first steps run where the network is."""

import json
import sys
import textwrap

import pytest

from tests.backends.steps import FIRST_ATTEMPT_HANGS, preempt_by_signal
from tests.project import job, wait_until
from tests.resuming.steps import (
    CHECKOUT,
    TEST,
    closed_nodes,
    failing,
    fix,
    index_with,
    resume,
    says,
    write_package,
)

TWO_RUNNERS = """
    [[runner]]
    name = "own"
    backend = "{}"
    env = {{WHERE = "own"}}
    prepare-on = "login"
    prepare-until = "install*"
    [[runner]]
    name = "login"
    backend = "{}"
    labels = []
    env = {{WHERE = "login"}}
"""


def at(word, more=""):
    return f"- {{name: {word}, run: 'echo {word} $WHERE >> $TRACE; {more}'}}"


@pytest.fixture
def split(project):
    project.config(TWO_RUNNERS.format("local", "local"))
    return project


@pytest.fixture
def closed(slurm, project):
    project.config(closed_nodes(project, sys.executable))
    return project


def test_pip_installs_on_the_login_node_for_nodes_that_cannot_reach_the_index(closed):
    with index_with(closed.folder / "index", "needed") as index:
        closed.steps(f"""
            {CHECKOUT}
            - name: Install
              run: pip install {index} needed; echo "GPUS=[$CUDA_VISIBLE_DEVICES]" >> $GITHUB_ENV
            - name: Train
              run: |
                ! pip download {index} needed || exit 1
                echo $(python -c 'import needed; print(needed.WORD)') "$GPUS" >> $TRACE
                echo "$ROOST_JOB_ATTEMPT $ROOST_GPUS ${{SLURM_JOB_ID:+slurm}}" >> $TRACE
        """)
        told = 'it is prepared on login (this machine), up to and including "Install"'
        assert told in closed.roost("plan").stdout
        (planned,) = json.loads(closed.roost("plan", "--json").stdout)["jobs"]
        assert (planned["prepare_on"], planned["prepare_until"]) == ("login", "Install")
        result = job(closed.run())
    assert closed.trace == ["installed []", "1 1 slurm"]
    assert (result["attempts"], result["runner"]) == (1, "nodes")
    names = ["Run actions/checkout@v4", "Install", "Set up job on nodes", "Train"]
    assert [step["name"] for step in result["steps"]] == names
    log = closed.roost("logs").stdout
    assert [line[6:] for line in log.splitlines() if line.startswith("[a] ▶")] == names
    assert "Checked out" in log


def test_a_resume_installs_again_on_the_login_node_and_goes_on_in_the_hold(closed):
    write_package(closed)
    install = says("install", 'pip install -q --no-index .; echo "[$SLURM_JOB_ID]" >> $TRACE')
    test = "- run: echo $SLURM_JOB_ID >> $TRACE; python tests/check.py"
    held = job(failing(closed, install, test, options=("--hold", "10m")))["slurm_job"]
    resume(closed, code=1)
    assert closed.trace == [held]
    closed.write("lib/__init__.py", "ANSWER = 2\n")
    resume(closed)
    assert closed.trace == ["install", "[]", held]


def test_a_preempted_job_keeps_its_preparation_which_may_be_on_slurm_too(slurm, project):
    project.config(TWO_RUNNERS.format("slurm", "slurm"))
    report = 'echo $WHERE >> "$TRACE.where"'
    install, stage = (f"- {{name: {name}, run: '{report}'}}" for name in ("Install", "Stage"))
    project.steps("\n".join([install, stage, textwrap.dedent(FIRST_ATTEMPT_HANGS)]))
    process = project.start("run")
    preempt_by_signal(project)
    assert process.wait() == 0, process.log.read_text()
    assert project.trace_file.with_suffix(".where").read_text().split() == ["login", "own", "own"]
    assert job(project.show())["attempts"] == 2


def test_both_parts_share_one_time_limit(split):
    report = "echo $((ROOST_DEADLINE - $(date +%s))) >> $TRACE"
    split.steps(f"- {{name: Install, run: sleep 3}}\n- run: {report}", "timeout-minutes: 1")
    split.run()
    assert 40 < int(split.trace[0]) <= 57


def test_a_failed_preparation_ends_the_job_there_and_can_be_resumed(split):
    tidy = "- {if: always(), run: echo tidy $WHERE >> $TRACE}"
    run = failing(split, at("first"), at("install", 'grep -q right a""nswer'), at("train"), tidy)
    assert (split.trace[1:], job(run)["runner"]) == (["install login", "tidy login"], "login")
    fix(split)
    resume(split)
    assert split.trace == ["install login", "train own", "tidy own"]


def test_a_job_that_is_cancelled_between_its_parts_does_not_pass(split):
    leases = f'[gpus]\ndevices = ["0"]\nleases = "{split.folder}/leases"\n'
    split.config(
        leases + TWO_RUNNERS.format("local", "local").replace('"own"\n', '"own"\ngpus=1\n')
    )
    failing(split, at("install"), TEST, options=("--hold", "10m"))
    process = split.start("run")
    wait_until(lambda: "waiting for 1 GPU" in process.log.read_text())
    split.roost("cancel")
    assert (process.wait(), job(split.show())["status"]) == (1, "cancelled")
    assert len(list(split.roost_home.glob("work/slot-*"))) == 1  # the first run's


def test_a_job_that_cannot_be_split_runs_whole_and_says_why(split):
    split.steps(at("train"))
    assert 'no step matches "install*"' in job(split.run())["notes"][0]
    split.steps("\n".join(["- {name: Server, background: true, run: ':'}", at("install")]))
    assert '"Server" would still run in the background' in job(split.run())["notes"][0]
    assert split.trace == ["train own", "install own"]


def test_mistakes_in_the_settings_are_named(project):
    project.steps(at("install"))
    project.config('[[runner]]\nname = "a"\nprepare-on = "b"')
    assert "roost.toml:1: runner[0]: set both" in project.roost("run", code=2).stderr
    project.config(TWO_RUNNERS.format("local", "local").replace('on = "login', 'on = "logn'))
    assert 'did you mean "login"' in job(project.run(code=1))["reason"]
