"""Outside a job, `roost train` is a stored run of its own."""

import shlex
import signal
import subprocess

import psutil
import pytest

from tests.project import is_running
from tests.training.steps import LOOP, PATIENCE, ROOST, user_environment, wait_until

# Stopped in its first attempt, finished in its second.
RESUMING = """
saved = Path(os.environ["ROOST_CHECKPOINT_DIR"], "saved")
if saved.exists():
    print("resumed on", os.environ.get("SLURMD_NODENAME"))
    note("resumed")
    sys.exit()
import roost_stop
stop = roost_stop.Stop(any_rank=bool)
"""
SAVING = """
if stop.agreed(0): note("warned")
if everyone("warned"): saved.touch(); sys.exit()
"""


@pytest.fixture
def begin(tmp_path):
    processes = []

    def begin_command(*arguments):
        with open(tmp_path / "log", "wb") as log:
            argv, env = [*ROOST, "train", *map(str, arguments)], user_environment(tmp_path)
            processes.append(subprocess.Popen(argv, cwd=tmp_path, env=env, stdout=log, stderr=log))
        wait_until(lambda: all((tmp_path / f"ready-{rank}").exists() for rank in range(2)))
        return processes[-1]

    yield begin_command
    for process in processes:
        process.kill()
        process.wait()


def test_it_is_stored_with_each_ranks_log(roost):
    shown = roost("train", "--per-node", 2, "script", LOOP, "print('I am', rank); sys.exit()")
    assert "I am 0" in shown
    assert "I am 1" not in shown
    assert "::roost" not in shown
    assert roost("logs", "last", "--rank", 1) == "I am 1\n"


def test_its_runners_env_reaches_it_and_is_not_stored(project):
    project.config('[[runner]]\nname = "box"\nenv = {PROXY = "http://me:hunter2@proxy"}')
    script = project.write("train.py", "import os; print(len(os.environ['PROXY']), 'letters')")
    assert "23 letters" in project.roost("train", "--runner", "box", "script", script).stdout
    assert project.stored_files_with("hunter2") == []


def test_a_failure_is_its_exit_code(roost):
    assert "First failure: rank 0" in roost("train", "script", LOOP, "1 / 0", code=1)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--nodes", 2], "add --backend slurm"),
        (["--runner", "big"], 'no runner "big"'),
        (["--series", "caf\udce9"], "is not UTF-8"),
    ],
)
def test_what_cannot_be_had_is_refused(roost, options, complaint):
    assert complaint in roost("train", *options, "script", LOOP, code=2)


def test_nothing_outlives_a_kill_of_roost(begin, tmp_path):
    process = begin("--per-node", 2, "script", LOOP, "on(signal.SIGTERM); start_daemon()")
    pids = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert int((tmp_path / "daemon-1").read_text()) in pids
    process.kill()
    wait_until(lambda: not any(map(is_running, pids)))


def test_ctrl_c_cancels_it_and_post_runs(begin, tmp_path):
    process = begin("--per-node", 2, "--post", "echo $ROOST_TRAIN_STATUS > post", "script", LOOP)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert (tmp_path / "post").read_text() == "cancelled\n"


def test_sigterm_lets_it_save_and_does_not_start_it_again(begin, tmp_path):
    options = ["--per-node", 2, "--requeue", 1, "--checkpoint-dir", "kept"]
    process = begin(*options, "script", LOOP, RESUMING, SAVING)
    process.terminate()
    assert process.wait() == 1
    assert (tmp_path / "kept" / "saved").exists()
    assert not (tmp_path / "resumed-0").exists()


def test_it_submits_itself_and_is_requeued_at_its_limit(roost, slurm):
    options = ["--backend", "slurm", "--nodes", 2, "--time", "60s", "--warn-before", 52]
    roost("train", *options, "--requeue", 1, "script", LOOP, RESUMING, SAVING)
    places = {roost("logs", "last", "--rank", rank).split("resumed on ")[1] for rank in range(2)}
    assert len(places) == 2


def test_it_needs_no_time_limit_to_submit_itself(roost, slurm):
    assert (
        "trained"
        in roost(
            "train", "--backend", "slurm", "script", LOOP, "sys.exit(print('trained'))"
        ).splitlines()
    )


@pytest.fixture
def spot(slurm):
    """A partition whose jobs get 12 s of grace when one of the partition `urgent` wants a node."""
    create = ["PartitionName=spot", "Nodes=node1,node2", "PriorityTier=1", "GraceTime=12"]
    subprocess.run(["scontrol", "create", *create], check=True)
    yield "spot"
    subprocess.run(["scancel", "--partition=spot"], check=True)
    wait_until(lambda: not subprocess.check_output(["squeue", "--noheader", "--partition=spot"]))
    subprocess.run(["scontrol", "delete", "PartitionName=spot"], check=True)


def test_preempted_by_slurm_it_tears_down_within_the_grace_time_and_resumes(spot, begin, tmp_path):
    options = ["--backend", "slurm", "--partition", spot, "--nodes", 2, "--requeue", 1]
    options += [
        "--warn-before",
        "30m",
        "--post",
        "echo $ROOST_TRAIN_STATUS >>post-$ROOST_NODE_RANK",
    ]
    saving_and_going_on = SAVING.replace("; sys.exit()", "")
    process = begin(*options, "script", LOOP, RESUMING, saving_and_going_on)
    urgent = ["--partition=urgent", "--nodelist=node2", "--exclusive", "--wrap=true"]
    subprocess.run(["sbatch", "--output=/dev/null", *urgent], check=True)
    assert process.wait(PATIENCE) == 0, (tmp_path / "log").read_text()
    assert (tmp_path / "resumed-1").exists()
    assert (tmp_path / "post-1").read_text().split() == ["stopped", "success"]


def submit(folder, *arguments):
    script = "exec " + shlex.join([*ROOST, "train", *map(str, arguments)])
    argv = [
        "sbatch",
        "--parsable",
        "--nodes=2",
        "--open-mode=append",
        "-o",
        "log",
        "--wrap",
        script,
    ]
    job = subprocess.check_output(argv, cwd=folder, env=user_environment(folder), text=True).strip()
    wait_until(lambda: all((folder / f"ready-{rank}").exists() for rank in range(2)))
    return job


def describe(job):
    return subprocess.check_output(["scontrol", "show", "job", job], text=True)


def test_in_the_users_own_batch_job_slurm_requeues_it(tmp_path, slurm):
    job = submit(tmp_path, "--requeue", 1, "script", LOOP, RESUMING, SAVING)
    subprocess.run(["scancel", "--signal=TERM", job], check=True)
    wait_until(lambda: "JobState=PENDING" in describe(job), (tmp_path / "log").read_text)
    # Slurm would hold a requeued job for two minutes. Started within the second, it would be refused.
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now+3"], check=True)
    wait_until(lambda: "JobState=COMPLETED" in describe(job), (tmp_path / "log").read_text)
    assert "Restarts=1" in describe(job)
    assert (tmp_path / "resumed-1").exists()


def test_a_batch_job_that_its_user_cancels_saves_and_is_not_requeued(tmp_path, slurm):
    job = submit(tmp_path, "--requeue", 1, "script", LOOP, RESUMING, SAVING)
    subprocess.run(["scancel", job], check=True)
    wait_until(lambda: "JobState=COMPLETING" not in describe(job))
    assert "JobState=CANCELLED" in describe(job)
    assert "Restarts=0" in describe(job)
    assert list(tmp_path.glob("home/checkpoints/*/saved"))
