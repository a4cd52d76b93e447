"""What an ordinary user does on the first day, at a site with limits and `PrivateData`."""

import subprocess

import pytest

from tests.backends.login_node import leave_alone, listed_status, wait_for_end
from tests.backends.steps import FIRST_ATTEMPT_HANGS, preempt_by_signal
from tests.slurm.newcomer import EVERYTHING

WHERE = "import os; print('rank', os.environ['RANK'], 'meets at', os.environ['MASTER_ADDR'])"
OPEN_ACCOUNT = '[[runner]]\nname = "r"\nbackend = "slurm"\naccount = "project"\n'


@pytest.fixture
def user(newcomer):
    newcomer.site.hide(EVERYTHING)
    return newcomer


@pytest.mark.parametrize("lost", [(), ("scontrol", "squeue", "sinfo")])
def test_training_spans_nodes_that_slurm_will_not_describe(user, lost):
    user.config(OPEN_ACCOUNT)
    user.lose(*lost)
    user.write("where.py", WHERE)
    user.roost("train", "--backend", "slurm", "--nodes", 2, "script", "where.py")
    assert "rank 1 meets at 127.0.0.1" in user.roost("logs", "last", "--rank", 1).stdout


@pytest.mark.parametrize("nodes", [1, 2])
def test_training_under_salloc_finds_the_nodes_from_outside(user, nodes):
    user.write("where.py", WHERE)
    salloc = ["salloc", "--account=project", f"--nodes={nodes}", "--time=7"]
    train = [user.site.python, "-m", "roost", "train", "script", "where.py"]
    shown = subprocess.check_output(
        user.command(*salloc, *train), cwd=user.root, env=user.env, text=True
    )
    assert "rank 0 meets at 127.0.0.1" in shown
    assert "until Slurm's time limit" in shown


def test_a_shell_gets_the_account_and_the_gpus_that_its_job_had(user):
    extra = '["--comment", "mine", "--no-requeue", "--output", "/dev/null"]'
    user.config(f'[[runner]]\nname = "r"\nbackend = "slurm"\ngpus = 2\nsbatch = {extra}')
    user.steps("- run: exit 1")
    user.run(code=1, SBATCH_ACCOUNT="project")
    shell = user.roost(
        "shell", "-c", "echo $CUDA_VISIBLE_DEVICES; squeue -hj $SLURM_JOB_ID -o%a,%k"
    )
    assert shell.stdout.split() == ["0,1", "project,mine"]


@pytest.mark.parametrize(("hidden", "share"), [("nodes", "4 6000M"), (EVERYTHING, "2 512M")])
def test_a_gpu_job_fits_the_limits_and_a_closed_account_fails_it(user, hidden, share):
    user.site.hide(hidden)
    show = 'squeue -hj $SLURM_JOB_ID -o "%l %C %m" >> "$TRACE"'
    user.steps(f"- run: {show}", job="runs-on: [self-hosted, gpus=2]")
    shown = user.roost("run", "--backend", "slurm", code=1).output
    assert "the account closed limits jobs to 0" in shown
    user.run("--backend", "slurm", SBATCH_ACCOUNT="project")
    assert user.trace == [f"4:00:00 {share}"]


def test_a_run_goes_on_without_the_login_node(user):
    user.config(OPEN_ACCOUNT)
    workflow = user.steps(FIRST_ATTEMPT_HANGS)
    later = "  b: {runs-on: linux, needs: a, steps: [run: echo b >> $TRACE]}\n"
    workflow.write_text(workflow.read_text() + later)
    assert "needs its coordinator" not in leave_alone(user)
    preempt_by_signal(user)
    wait_for_end(user)
    assert user.trace[2:] == ["b"] and listed_status(user) == "success"
