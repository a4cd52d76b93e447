"""The warning ahead of a time limit, and preemption."""

import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.project import is_running
from tests.training.steps import LOOP, launcher_options, wait_until

LAUNCHERS = ["torch", "mpich", "openmpi"]
WITH_LOADER = """
on(signal.SIGUSR2)
if not os.fork():
    signal.signal(signal.SIGUSR2, lambda *_: note("loader-warned"))
    note("loader")
    while not everyone("SIGUSR2"): time.sleep(0.05)
    note("loader-went-on")
    time.sleep(600)
"""
LEAVE_AFTER_THE_LOADERS = "if everyone('loader-went-on'): note('saved'); sys.exit()"
# Saving takes time, and nothing may end the ranks meanwhile.
SAVE_WHEN_WARNED = "if everyone('SIGUSR2'): time.sleep(0.3); note('saved'); sys.exit()"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_every_rank_is_warned_and_no_data_loader(start, launcher):
    options = [*launcher_options(launcher), "--per-node", 2, "--requeue", 3]
    step = start(*options, "script", LOOP, WITH_LOADER, LEAVE_AFTER_THE_LOADERS)
    step.ready(2)
    wait_until(lambda: step.has("loader-0", "loader-1"))
    step.process.send_signal(signal.SIGTERM)
    assert step.wait() == 1
    assert step.has("saved-0", "saved-1")
    assert not list(step.folder.glob("loader-warned*"))
    assert step.commands("roost-requeue limit=3") == [
        "Training was stopped by preemption (SIGTERM)"
    ]
    assert step.outputs["status"] == "stopped"


@pytest.mark.parametrize("launcher", [*LAUNCHERS, "openmpi5"])
def test_a_sigterm_to_every_process_is_a_warning_too(start, launcher):
    options = [*launcher_options(launcher), "--per-node", 2]
    step = start(*options, "script", LOOP, "on(signal.SIGUSR2)", SAVE_WHEN_WARNED)
    step.ready(2)
    roost = psutil.Process(step.process.pid)
    for process in [*reversed(roost.children(recursive=True)), roost]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    assert step.wait() == 1
    assert step.has("saved-0", "saved-1"), step.log


def test_the_limit_brings_the_warning_then_term_then_kill(train):
    before = """
import roost_stop
stop = roost_stop.Stop()
on(signal.SIGTERM, lambda: print("warned first:", stop.warned))
"""
    options = ["--time", "22s", "--warn-before", 16, "--per-node", 2]
    step = train(*options, "script", LOOP, before, code=1)
    assert step.rank_log(0) == step.rank_log(1) == "warned first: True"
    assert not is_running(int(step.read("ready-0")))
    assert step.commands("error")[0].startswith("Training was stopped by the --time limit")
    assert "::roost-requeue" not in step.log


@pytest.mark.parametrize("name", ["USR2", "ALRM"])
def test_a_start_that_outlasts_the_warning_still_trains(train, name):
    options = ["--time", "1h", "--warn-before", 3599.5, "--warn-signal", name, "--pre", "sleep 0.5"]
    assert train(*options, "script", LOOP, "sys.exit()").outputs["status"] == "success"


def test_the_jobs_timeout_is_a_limit_too(train):
    before = "import roost_stop; stop = roost_stop.Stop()"
    env = {"ROOST_DEADLINE": str(time.time() + 63)}
    step = train("script", LOOP, before, "stop.agreed(0) and sys.exit()", env=env, code=1)
    assert step.commands("error")[0].startswith("Training was stopped by the job's timeout")


@pytest.mark.parametrize("name", ["USR2", "TERM"])
def test_a_rank_with_no_handler_trains_on(start, name):
    turn = "if Path('finish').exists(): sys.exit()"
    step = start("--per-node", 2, "--warn-signal", name, "--requeue", 1, "script", LOOP, "", turn)
    pids = step.ready(2)
    step.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: f"sent SIG{name}" in step.log)
    assert all(map(is_running, pids))
    (step.folder / "finish").touch()
    assert step.wait() == 0, step.log


@pytest.mark.parametrize(
    ("before", "last", "status"),
    [
        ("stop = roost_stop.Stop(10, bool)", "assert not stop.agreed(1)", "success"),
        ("stop = roost_stop.Stop(10, bool)", "assert stop.agreed(10)", "stopped"),
        ("stop = roost_stop.Stop(10, bool)", "assert stop.warned", "stopped"),
        ("roost_stop.Stop(); on(signal.SIGUSR2)", "pass", "stopped"),
        ("on(signal.SIGUSR2)", "signal.signal(signal.SIGUSR2, signal.SIG_IGN)", "stopped"),
        ("on(signal.SIGUSR2)", "rank or roost_stop.finished()", "success"),
        ("on(signal.SIGTERM)", "pass", "stopped"),
    ],
)
def test_a_warned_job_that_is_known_to_have_finished_is_not_requeued(start, before, last, status):
    program = [LOOP, f"import roost_stop; {before}", f"if Path('go').exists(): {last}; sys.exit()"]
    step = start("--per-node", 2, "--requeue", 1, "script", *program)
    step.ready(2)
    step.process.terminate()
    wait_until(lambda: "sent SIGUSR2" in step.log)
    (step.folder / "go").touch()
    assert step.wait() == (status == "stopped"), step.log
    assert step.outputs["status"] == status
    assert bool(step.commands("roost-requeue limit=1")) == (status == "stopped")
    warnings = [text.partition(" in ")[0] for text in step.commands("warning")]
    assert warnings == (["This attempt left nothing new"] if status == "stopped" else [])


def test_a_rank_with_no_handler_is_ended_by_the_term(start):
    step = start("--warn-before", 1, "--requeue", 1, "script", LOOP)
    step.ready(1)
    step.process.terminate()
    assert step.wait() == 1
    assert step.commands("roost-requeue limit=1")


def test_another_signal_can_be_the_warning(start):
    step = start("--warn-signal", "usr1", "script", LOOP, "on(signal.SIGUSR1, sys.exit)")
    step.ready(1)
    step.process.terminate()
    assert step.wait() == 1
    assert step.has("SIGUSR1-0")


def test_a_rank_that_fails_once_warned_does_not_cut_the_checkpoint_short(start):
    before = "on(signal.SIGUSR2, lambda: 1 / (1 - rank))"
    # Saving outlasts the second after which a failure would end the other ranks.
    turn = "if everyone('SIGUSR2'): time.sleep(2); note('saved'); sys.exit()"
    step = start("--per-node", 2, "--requeue", 1, "script", LOOP, before, turn)
    step.ready(2)
    step.process.terminate()
    assert step.wait() == 1
    assert step.has("saved-0")
    assert "ZeroDivisionError" in step.commands("warning")[0]
    assert step.commands("roost-requeue limit=1")


def test_ranks_agree_on_the_step_though_only_one_hears_the_warning(train, script):
    source = """
import itertools, os, signal
from mpi4py import MPI
import roost_stop
stop = roost_stop.Stop(every=5)
for step in itertools.count():
    if step == 12 and MPI.COMM_WORLD.rank == 1:
        os.kill(os.getpid(), signal.SIGUSR2)
    if stop.agreed(step):
        break
print(step)
"""
    step = train(*launcher_options("mpich"), "--per-node", 3, "script", script(source))
    assert [step.rank_log(rank) for rank in range(3)] == ["15"] * 3


def test_the_helper_hears_a_warning_that_came_before_it_was_made(start):
    turn = "import roost_stop\nif roost_stop.Stop().agreed(0): note('agreed'); sys.exit()"
    waiting = "note('ready', os.getpid())\nwhile not Path('go').exists(): time.sleep(0.05)"
    step = start("--requeue", 1, "script", LOOP, waiting, turn)
    step.ready(1)
    step.process.terminate()
    wait_until(lambda: "sent SIGUSR2" in step.log)
    (step.folder / "go").touch()
    assert step.wait() == 1
    assert step.has("agreed-0")
    assert step.commands("roost-requeue limit=1")


def test_the_helper_refuses_to_guess_for_several_ranks(train, script):
    file = script("import roost_stop; roost_stop.Stop().agreed(0)")
    assert "or give any_rank" in train("--per-node", 2, "script", file, code=1).shown
