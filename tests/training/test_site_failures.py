"""A training goes on after what the site does to it, elsewhere if a node is bad."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.hardware import avoided, configure
from tests.nvml import stand_in
from tests.project import ROOST, wait_until, write
from tests.slurm.sandbox import running_cluster

PROGRAM = """
    import os, sys, time
    rank, node = int(os.environ["RANK"]), os.environ.get("SLURMD_NODENAME", "here")
    attempt = int(os.environ["ROOST_JOB_ATTEMPT"]) + int(os.environ.get("SLURM_RESTART_COUNT", 0))
    with open("../trace", "a") as trace:
        print(attempt, rank, node, os.getpid(), file=trace)
    exec(sys.argv[1])
"""
HEALTH = 'test ! -e "$HOME/sick-$SLURMD_NODENAME"'
FALL_SICK = "open(os.path.expanduser(f'~/sick-{node}'), 'w'); 1 / 0"


def train(project, *options, code="pass"):
    return ["train", *options, "script", project.write("train.py", PROGRAM), code]


def nodes_of(project, attempt):
    return sorted(line.split()[2] for line in project.trace if line.startswith(f"{attempt} "))


def rank_process(project, attempt, rank=0):
    def find():
        return next((t for t in project.trace if t.startswith(f"{attempt} {rank} ")), None)

    return psutil.Process(int(wait_until(find).split()[3]))


def kill(rank, victim):
    """Kills one of Roost's processes above a rank of a local training."""
    supervisor = next(p for p in rank.parents() if "train" in p.cmdline())
    agent = next(p for p in rank.parents() if "node.agent" in p.cmdline())
    worker, keeper = supervisor.parents()[:2]
    {"agent": agent, "supervisor": supervisor, "worker": worker, "keeper": keeper}[victim].kill()


def test_a_kill_of_roosts_own_processes_uses_a_retry_and_then_a_requeue(project):
    project.config("[slurm]\nretries = 1")
    running = project.start(*train(project, "--requeue", 3, code="time.sleep(600)"))
    for attempt, victim in enumerate(["supervisor", "worker", "keeper", "agent", "supervisor"], 1):
        kill(rank_process(project, attempt), victim)
    assert running.wait(90) == 1
    (result,) = project.show()["jobs"]
    assert (result["attempts"], result["failure_kind"]) == (5, "infrastructure")
    assert result["reason"] == "roost train was killed by SIGKILL"
    assert "its keeper was killed (requeue 2 of 3)" in result["notes"][2]


@pytest.mark.parametrize(
    ("options", "code"), [([], "time.sleep(600)"), (["--requeue", 3], "os.kill(os.getpid(), 9)")]
)
def test_neither_a_kill_without_requeue_nor_a_programs_failure_runs_again(project, options, code):
    running = project.start(*train(project, *options, code=code))
    if not options:
        kill(rank_process(project, 1), "supervisor")
    assert running.wait(90) == 1 and project.show()["jobs"][0]["attempts"] == 1


def test_a_node_that_is_lost_during_post_is_not_the_programs_failure(project):
    post = "test $ROOST_JOB_ATTEMPT = 2 || kill -9 $PPID"
    project.roost(*train(project, "--requeue", 1, "--post", post))
    assert "roost train lost" in project.show()["jobs"][0]["notes"][0]


def test_in_a_workflow_only_a_kill_of_the_training_runs_it_again(project):
    program = project.write("train.py", PROGRAM.replace("../trace", str(project.trace_file)))
    project.steps(f"""
        - run: |
            roost train --requeue 5 script '{program}' 'time.sleep(600 * (attempt == 1))'
            kill -9 $$
    """)
    running = project.start("run")
    kill(rank_process(project, 1), "supervisor")
    assert running.wait(90) == 1
    (result,) = project.show()["jobs"]
    assert (result["attempts"], result["failure_kind"]) == (2, "code")


def test_bad_nodes_at_the_start_count_against_requeue(slurm, project):
    configure(project, "slurm", gpus=0, health=HEALTH)
    for node in ("node1", "node2"):
        (project.home / f"sick-{node}").touch()
    project.roost(*train(project, "--runner", "r", "--requeue", 2))
    assert nodes_of(project, 3) == ["node3"]


@pytest.mark.parametrize("rank", [0, 1])
def test_ranks_are_not_restarted_on_a_node_that_has_gone_bad(slurm, project, rank):
    configure(project, "slurm", gpus=0, health=HEALTH, retries=1)
    options = ["--runner", "r", "--nodes", 2, "--max-restarts", 3, "--post", "echo posted"]
    code = f"if (attempt, rank) == (1, {rank}): time.sleep(1); {FALL_SICK}"
    shown = project.roost(*train(project, *options, code=code)).stdout
    ((bad, _),) = avoided(project)
    assert len(nodes_of(project, 1)) == 2 and f"1 {rank} {bad} " in project.trace_file.read_text()
    assert len(nodes_of(project, 2)) == 2 and bad not in nodes_of(project, 2)
    assert shown.count("posted") == 4


def test_ranks_are_restarted_on_sound_nodes(project):
    configure(project, gpus=0, health="echo checked >> $HOME/checks")
    code = "assert os.environ['ROOST_RESTART_COUNT'] == '1'"
    project.roost(*train(project, "--runner", "r", "--max-restarts", 1, code=code))
    assert (project.home / "checks").read_text() == "checked\n" * 2


@pytest.mark.parametrize(
    ("broken", "how", "bad"),
    [
        ("node1", "unset PYTHONPATH", ["node1"]),
        ("node2", "exit 1", ["node2"]),
        ("node[23]", "unset PYTHONPATH", []),
        ("*", "unset PYTHONPATH", []),
    ],
)
def test_a_node_that_alone_fails_the_supervisors_check_is_left_out(
    slurm, project, broken, how, bad
):
    """What fails on every node but the first is the job's mistake, and leaves no node marked."""
    configure(project, "slurm", gpus=0)
    write(project.folder / "mount/torch/__init__.py", "")
    script = f"""
        #!/bin/sh
        export PYTHONPATH={project.folder}/mount:$PYTHONPATH
        case $SLURMD_NODENAME in {broken}) {how} ;; esac
        exec {sys.executable} "$@"
    """
    (python := write(project.folder / "python", script)).chmod(0o755)
    options = ["--runner", "r", "--nodes", 2, "--python", python, "--framework", "torch"]
    project.roost(*train(project, *options, "--requeue", 5), code=0 if bad else 1)
    assert [node for node, _ in avoided(project)] == bad
    assert project.show()["jobs"][0]["attempts"] == (1 if broken == "*" else 2)


def test_a_node_that_dies_before_slurm_notices_is_left_out(project):
    with running_cluster() as conf:
        project.env["SLURM_CONF"] = str(conf)
        configure(project, "slurm", gpus=0, retries=1)
        options = ["--runner", "r", "--nodes", 2]
        running = project.start(*train(project, *options, code="time.sleep(600 * (attempt == 1))"))
        rank = rank_process(project, 1, 1)
        node = rank.environ()["SLURMD_NODENAME"]
        step = next(p for p in rank.parents() if p.name() == "slurmstepd")
        os.kill(int((conf.parent / f"slurmd-{node}.pid").read_text()), signal.SIGKILL)
        for process in [step, *step.children(recursive=True)]:
            process.kill()
        events = next(project.roost_home.glob("runs/*/jobs/*/1/events.jsonl"))
        wait_until(lambda: "Cleared" in events.read_text(), 180, running.log.read_text)
        # Until the node is down, Slurm holds the job as COMPLETING, and Roost waits a minute.
        down = ["scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test"]
        subprocess.run(down, env=project.env, check=True)
        assert running.wait(180) == 0, running.log.read_text()
    assert list(avoided(project)) == [(node, "")]


@pytest.mark.parametrize("when", ["at the start", "after a failure"])
def test_the_users_own_batch_job_is_requeued_without_its_bad_node(slurm, project, nvml, when):
    def slurm_says(*argv):
        return subprocess.check_output(argv, cwd=project.root, env=project.env, text=True).strip()

    lose = nvml.command("error", stand_in.GPU_IS_LOST)
    code = f"if (attempt, rank) == (1, 1): os.system({lose!r}); 1 / 0"
    if when == "at the start":
        nvml.set("error", stand_in.GPU_IS_LOST, node="node2")
    argv = [*ROOST, *map(str, train(project, "--requeue", 1, code=code))]
    script = write(project.folder / "job.sh", '#!/bin/sh\nexec "$@"')
    options = ["-N2", "--gres=gpu:1", "--exclude=node3", "--open-mode=append", "-o", "log"]
    job = slurm_says("sbatch", "--parsable", *options, script, *argv)
    log = Path(project.root, "log")
    try:
        wait_until(lambda: log.exists() and "requeued" in log.read_text(), explain=log.read_text)
        assert "is requeued (1 of 1), without node2" in log.read_text()
        assert slurm_says("squeue", "-h", "-j", job, "-o", "%x") == "node[2-3]"
    finally:
        slurm_says("scancel", job)
