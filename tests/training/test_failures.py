"""When something dies or hangs: who is blamed, and that nothing is left."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.project import is_running
from tests.training.steps import (
    LOOP,
    ROOST,
    horovod_python,
    launcher_options,
    user_environment,
    wait_until,
)

LAUNCHERS = ["torch", "mpich", "openmpi"]
STUBBORN = "signal.signal(signal.SIGTERM, signal.SIG_IGN); start_daemon()"


def family(step, ranks):
    return [*step.ready(ranks), *(int(step.read(f"daemon-{rank}")) for rank in range(ranks))]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_report_leads_with_the_first_failure(train, launcher):
    # Rank 2 fails first but exits last, as when a framework is slow to shut down.
    before = "import atexit; rank == 2 and atexit.register(lambda: (note('gone'), time.sleep(600)))"
    turn = "if rank == 2 and everyone('ready'): 1 / 0\nif Path('gone-2').exists(): sys.exit(7)"
    step = train(*launcher_options(launcher), "--per-node", 3, "script", LOOP, before, turn, code=1)
    node = os.uname().nodename
    assert step.commands("error") == [
        f"First failure: rank 2 on {node} raised ZeroDivisionError: division by zero"
    ]
    assert "  | Traceback (most recent call last):" in step.shown
    assert "ZeroDivisionError" in step.read("summary")
    assert step.outputs == {"failed-rank": "2", "status": "failure"}


@pytest.mark.parametrize(
    ("failure", "what", "evidence"),
    [
        ("print('bad data'); sys.exit(3)", "exited with code 3", "bad data"),
        ("os._exit(4)", "exited with code 4", ""),
        ("import ctypes; ctypes.string_at(0)", "was killed by SIGSEGV", "in string_at"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "was killed by SIGTERM", ""),
        ("sys.excepthook = print; {}['key']", "raised KeyError: 'key'", "Traceback"),
    ],
)
def test_each_way_to_fail_is_named(train, failure, what, evidence):
    step = train("--per-node", 2, "script", LOOP, f"if rank == 1: {failure}", code=1)
    assert step.commands("error")[0].endswith(f"rank 1 on {os.uname().nodename} {what}")
    assert evidence in step.shown


def test_an_exit_that_was_caught_is_no_failure(train, script):
    source = """
import sys
try:
    sys.exit(2)
except SystemExit:
    sys.excepthook(*sys.exc_info())
"""
    assert train("script", script(source)).outputs["status"] == "success"


@pytest.mark.parametrize("failure", ["sys.exit(3)", "MPI.COMM_WORLD.Abort(3)"])
def test_an_mpi_rank_that_gives_up_does_not_leave_the_others_waiting(train, script, failure):
    source = f"""
import sys
from mpi4py import MPI
MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 1:
    {failure}
MPI.COMM_WORLD.recv(source=1)
"""
    step = train("--python", horovod_python(), "--per-node", 2, "script", script(source), code=1)
    assert step.commands("error")[0].startswith("First failure: rank 1 ")


def victim_above(rank_pid, name):
    shim = psutil.Process(rank_pid).parent()
    agent = next(above for above in shim.parents() if "node.agent" in above.cmdline())
    launcher = next((above for above in shim.parents() if above.parent() == agent), None)
    return {"rank": rank_pid, "shim": shim.pid, "agent": agent.pid}.get(name) or launcher.pid


@pytest.mark.parametrize(
    ("launcher", "victim", "blamed"),
    [
        *((launcher, "rank", "rank 1 on") for launcher in LAUNCHERS),
        ("torch", "shim", "was killed"),
        ("torch", "launcher", "was killed"),
        ("torch", "agent", "was lost"),
        ("mpich", "agent", "was lost"),
        ("mpich", "launcher", "the launcher was killed by SIGKILL"),
        ("openmpi", "launcher", "the launcher was killed by SIGKILL"),
    ],
)
def test_nothing_outlives_a_kill_below_roost(start, launcher, victim, blamed):
    options = [*launcher_options(launcher), "--per-node", 2, "--post", "echo ran >> post"]
    step = start(*options, "script", LOOP, STUBBORN)
    pids = family(step, 2)
    os.kill(victim_above(pids[1], victim), signal.SIGKILL)
    assert step.wait() == 1
    assert blamed in step.commands("error")[0]
    assert not [pid for pid in pids if is_running(pid)]
    assert step.read("post") == "ran\n"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_nothing_outlives_a_kill_of_roost(start, launcher):
    options = [*launcher_options(launcher), "--per-node", 2, "--post", "touch post"]
    step = start(*options, "script", LOOP, STUBBORN)
    pids = family(step, 2) + [p.pid for p in psutil.Process(step.process.pid).children(True)]
    step.process.kill()
    wait_until(lambda: not any(map(is_running, pids)))
    assert step.has("post")


def test_a_cancelled_job_gets_term_then_kill_then_post(start):
    options = ["--per-node", 2, "--max-restarts", 1, "--post", "echo $ROOST_TRAIN_STATUS > post"]
    step = start(*options, "script", LOOP, "on(signal.SIGTERM)")
    pids = step.ready(2)
    step.process.send_signal(signal.SIGINT)
    assert step.wait() == 130
    assert step.has("SIGTERM-0", "SIGTERM-1")
    assert not any(map(is_running, pids))
    assert step.read("post") == "cancelled\n"


def test_a_cancel_does_not_cut_post_short(start):
    post = "touch begun; until [ -e go ]; do sleep 0.1; done; touch post"
    step = start("--post", post, "script", LOOP, "sys.exit()")
    wait_until(lambda: step.has("begun"))
    step.process.send_signal(signal.SIGINT)
    (step.folder / "go").touch()
    assert step.wait() == 0
    assert step.has("post")


def test_a_cancel_cuts_a_pre_hook_short(start):
    step = start("--pre", "touch pre; sleep 600", "--post", "touch post", "script", LOOP)
    wait_until(lambda: step.has("pre"))
    step.process.send_signal(signal.SIGINT)
    assert step.wait() == 130
    assert step.has("post")


@pytest.mark.parametrize("launcher", ["torch", "mpich"])
def test_a_restart_finds_the_checkpoint(train, launcher):
    before = """
saved = Path(os.environ["ROOST_CHECKPOINT_DIR"], "saved")
if rank == 1:
    print("found", saved.exists() and saved.read_text())
    saved.write_text(str(restarts))
sys.exit(rank == 1 and restarts < 2)
"""
    options = [*launcher_options(launcher), "--per-node", 2, "--max-restarts", 2]
    step = train(*options, "--pre", "echo once >> pre", "script", LOOP, before)
    assert step.rank_log(1).splitlines() == ["found False", "found 0", "found 1"]
    assert (len(step.commands("warning")), step.commands("error")) == (2, [])
    assert step.read("pre") == "once\n"


def test_restarts_run_out(train):
    step = train("--max-restarts", 1, "script", LOOP, "print(restarts); sys.exit(1)", code=1)
    assert step.rank_log(0) == "0\n1"


def test_a_silent_job_is_ended_with_each_ranks_stack(train, script):
    source = """
import ctypes, os, time
def stuck_in_c():
    while True: ctypes.PyDLL(None).sleep(600)
def waiting(): time.sleep(600)
stuck_in_c() if os.environ["RANK"] == "2" else waiting()
"""
    step = train("--per-node", 3, "--hang-timeout", "6s", "script", script(source), code=1)
    assert step.commands("error") == ["No rank has written anything for 6 s"]
    assert step.shown.index("in stuck_in_c") < step.shown.index("in waiting")
    assert "in waiting" in step.rank_log(0)
    assert "in waiting" in step.rank_log(1)
    assert "in stuck_in_c" in step.rank_log(2)


def test_bytes_that_are_not_utf_8_pass_through_arguments_and_tracebacks(train, script):
    source = "import os, sys; print(os.fsencode(sys.argv[1])); raise OSError(sys.argv[1])"
    step = train("script", script(source), os.fsdecode(b"caf\xe9"), code=1)
    assert step.rank_log(0).startswith(r"b'caf\xe9'")
    assert step.commands("error")[0].endswith(r"raised OSError: caf\udce9")


def test_post_runs_when_the_reader_of_the_output_has_gone(tmp_path):
    argv = [*ROOST, "train", "--post", "touch post", "script", LOOP, "", "print('more')"]
    env = user_environment(tmp_path) | {"ROOST_RUN_ID": "this-run"}
    with subprocess.Popen(argv, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as process:
        assert b"more\n" in process.stdout
    assert (tmp_path / "post").exists()
    assert not is_running(int((tmp_path / "ready-0").read_text()))
