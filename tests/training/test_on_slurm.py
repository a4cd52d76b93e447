"""Inside an allocation of a real Slurm."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.project import is_running
from tests.training.steps import LOOP, launcher_options, wait_until

pytestmark = pytest.mark.usefixtures("slurm")
LAUNCHERS = ["torch", "mpich", "openmpi", "srun"]
SHOW = "import json; print(json.dumps(dict(os.environ))); sys.exit()"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_it_uses_the_nodes_and_gpus_that_it_was_given(train, launcher):
    hooks = ["--pre", "touch pre-$SLURMD_NODENAME", "--post", "touch post-$ROOST_NODE_RANK"]
    sbatch = ["--nodelist=node2,node3", "--nodes=2", "--gres=gpu:2"]
    step = train(*launcher_options(launcher), *hooks, "script", LOOP, SHOW, sbatch=sbatch)
    names = ("SLURMD_NODENAME", "LOCAL_RANK", "WORLD_SIZE", "CUDA_VISIBLE_DEVICES")
    assert [[json.loads(step.rank_log(rank))[name] for name in names] for rank in range(4)] == [
        [node, local, "4", "0,1"] for node in ("node2", "node3") for local in "01"
    ]
    assert step.has("pre-node2", "pre-node3", "post-0", "post-1")


@pytest.mark.parametrize("launcher", ["torch", "mpich", "srun"])
def test_scaling_spreads_over_the_nodes_as_it_grows(train, launcher):
    report = "print(f'throughput: {ranks} x/s on', os.environ['GROUP_WORLD_SIZE']); sys.exit()"
    options = [*launcher_options(launcher), "--scale", "1,2,4", "--nodes", 2]
    step = train(*options, "script", LOOP, report, sbatch=["--nodes=3", "--ntasks-per-node=2"])
    assert [(r["ranks"], r["nodes"]) for r in step.records] == [(1, 1), (2, 1), (4, 2)]


def test_horovods_usual_open_mpi_options_keep_the_layout(train):
    options = ["--mpirun-options=-bind-to none -map-by slot -x PATH", "--per-node", 2]
    sbatch = ["--nodelist=node1,node2", "--nodes=2"]
    step = train(*launcher_options("openmpi"), *options, "script", LOOP, SHOW, sbatch=sbatch)
    places = [json.loads(step.rank_log(rank))["OMPI_COMM_WORLD_LOCAL_RANK"] for rank in range(4)]
    assert places == ["0", "1", "0", "1"]


def test_slurms_variables_describe_the_ranks_and_not_their_agent(train):
    """Lightning and ColossalAI read them. The user's filters for squeue change nothing."""
    env = {"SQUEUE_PARTITION": "urgent"}
    step = train("--per-node", 2, "script", LOOP, SHOW, env=env, sbatch=["--nodes=2"])
    found = json.loads(step.rank_log(3))
    names = ("PROCID", "LOCALID", "NODEID", "NTASKS", "NPROCS", "NTASKS_PER_NODE", "NNODES")
    assert [int(found[f"SLURM_{name}"]) for name in names] == [3, 1, 1, 4, 4, 2, 2]


def test_it_cannot_have_more_nodes_than_it_was_given(train):
    step = train("--nodes", 2, "script", LOOP, sbatch=["--nodes=1"], code=2)
    assert f"job {step.job} has 1 node" in step.log


def test_one_nodes_failed_hook_launches_nothing(train):
    hook = "test $ROOST_NODE_RANK = 0"
    sbatch = ["--nodelist=node1,node2", "--nodes=2"]
    step = train("--pre", hook, "script", LOOP, sbatch=sbatch, code=1)
    assert "node2: exit code 1" in step.shown
    assert "node1: exit code" not in step.shown
    assert not step.has("ready-0")


def test_a_first_node_that_cannot_be_reached_fails_the_check(train):
    env = {"MASTER_ADDR": "no such host"}  # not a valid name, so no resolver is asked
    step = train("script", LOOP, env=env, sbatch=["--nodes=2"], code=1)
    assert "cannot reach" in step.shown


def test_slurms_own_limit_brings_the_warning(train):
    options = ["--warn-before", 54, "--requeue", 1]
    before = "import roost_stop; stop = roost_stop.Stop(any_rank=bool)"
    turn = "if stop.agreed(0): note('warned'); sys.exit()"
    step = train(*options, "script", LOOP, before, turn, sbatch=["-N2", "--time=1"], code=1)
    assert step.has("warned-0", "warned-1")
    assert step.commands("roost-requeue limit=1") == ["Training was stopped by Slurm's time limit"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_sigterm_to_the_jobs_steps_is_a_warning(start, launcher):
    """That is how Slurm announces a preemption that has a grace time. Saving takes some of it."""
    turn = "if everyone('SIGUSR2'): time.sleep(1); note('saved'); sys.exit()"
    options = [*launcher_options(launcher), "--requeue", 1]
    step = start(*options, "script", LOOP, "on(signal.SIGUSR2)", turn, sbatch=["--nodes=2"])
    step.ready(2)
    subprocess.run(["scancel", "--signal=TERM", step.job], check=True)
    assert step.wait() == 1
    assert step.has("saved-0", "saved-1"), step.log
    assert step.commands("roost-requeue limit=1")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_are_warned_when_slurm_ends_the_job(start, launcher):
    turn = "if everyone('SIGUSR2'): time.sleep(0.2); note('saved'); sys.exit()"
    options = launcher_options(launcher)
    step = start(*options, "script", LOOP, "on(signal.SIGUSR2)", turn, sbatch=["--nodes=2"])
    pids = step.ready(2)
    subprocess.run(["scancel", step.job], check=True)
    wait_until(lambda: not any(map(is_running, pids)))
    assert step.has("saved-0", "saved-1"), step.log


@pytest.mark.parametrize(
    ("launcher", "victim"), [("torch", "rank"), ("torch", "srun"), ("mpich", "roost")]
)
def test_a_kill_leaves_nothing_on_any_node(start, launcher, victim):
    options = [*launcher_options(launcher), "--pre", "echo $PPID > agent-$ROOST_NODE_RANK"]
    options += ["--post", "touch post-$ROOST_NODE_RANK"]
    sbatch = ["--nodelist=node1,node2", "--nodes=2"]
    step = start(*options, "script", LOOP, "start_daemon()", sbatch=sbatch)
    pids = [*step.ready(2), int(step.read("daemon-0")), int(step.read("daemon-1"))]
    stem = psutil.Process(int(step.read("agent-0"))).cmdline()[3]
    sruns = [p for p in psutil.process_iter(["cmdline"]) if stem in (p.info["cmdline"] or ())]
    srun = next(p for p in sruns if p.name() == "srun" and "train" in p.parent().cmdline())
    os.kill({"rank": pids[1], "srun": srun.pid, "roost": srun.ppid()}[victim], signal.SIGKILL)
    assert step.wait() != 0
    wait_until(lambda: not any(map(is_running, pids)), lambda: step.log)
    if victim == "rank":
        assert "rank 1 on node2 was killed by SIGKILL" in step.commands("error")[0]
    if victim != "roost":  # With Roost gone the job ends, and Slurm may not wait for the hook.
        assert step.has("post-0", "post-1")
