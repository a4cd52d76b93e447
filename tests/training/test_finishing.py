"""A program that has finished counts as finished, whatever comes while Python shuts down."""

import signal
from contextlib import suppress

import psutil
import pytest

from tests.training.steps import LOOP, launcher_options, wait_until

LINGER = """
import atexit, threading, roost_stop
def linger(*_, exists=os.access, sleep=time.sleep, make=os.mkdir, name=f"lingers-{rank}"):
    make(name)
    while not exists("go", 0): sleep(0.05)
class Teardown:
    __del__ = linger
"""
PLACES = {"destructor": "time.kept = Teardown()", "atexit": "atexit.register(linger)"}


def lingering(start, setup, *options):
    program = [LOOP, f"{LINGER}\n{setup}", "sys.exit()"]
    step = start("--per-node", 2, "--requeue", 1, *options, "script", *program)
    wait_until(lambda: step.has("lingers-0", "lingers-1"), lambda: step.log)
    return step


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("handler", ["", "roost_stop.Stop()", "on(signal.SIGUSR2)"])
def test_a_preemption_while_python_shuts_down_is_too_late(start, handler, place):
    step = lingering(start, f"{handler}\n{PLACES[place]}")
    roost = psutil.Process(step.process.pid)
    for process in [roost, *roost.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    wait_until(lambda: "sent SIGUSR2" in step.log, lambda: step.log)
    (step.folder / "go").touch()
    assert step.wait() == 0, step.log
    assert not step.commands("roost-requeue limit=1")
    assert not step.commands("warning")


@pytest.mark.parametrize("launcher", ["torch", "mpich"])
def test_a_shutdown_that_outlasts_the_limit_is_cut_short_and_succeeds(start, launcher):
    setup = f"roost_stop.Stop(); {PLACES['destructor']}"
    step = lingering(start, setup, *launcher_options(launcher), "--warn-before", 2)
    step.process.send_signal(signal.SIGUSR2)
    assert step.wait() == 0, step.log
    assert "time ran out as Python shut down in rank 0" in step.commands("warning")[0]


def test_a_thread_that_is_still_at_work_has_not_finished(start):
    step = lingering(start, "threading.Thread(target=linger).start()", "--warn-before", 1)
    step.process.send_signal(signal.SIGUSR2)
    assert step.wait() == 1
    assert step.commands("roost-requeue limit=1")


def test_a_thread_that_outlives_the_main_one_may_obey_the_warning(start):
    setup = """
stop = roost_stop.Stop()
def train():
    while threading.main_thread().is_alive(): time.sleep(0.05)
    note("lingers")
    while not Path("go").exists(): time.sleep(0.05)
    print(stop.warned)
threading.Thread(target=train).start()
"""
    step = lingering(start, setup)
    step.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: "sent SIGUSR2" in step.log)
    (step.folder / "go").touch()
    assert step.wait() == 1, step.log
    assert step.commands("roost-requeue limit=1")


@pytest.mark.usefixtures("slurm")
def test_a_slurm_job_that_is_preempted_as_it_shuts_down_is_not_requeued(roost):
    """The first rank has Slurm signal every process, the batch script too."""
    setup = f"""{LINGER}
roost_stop.Stop(); {PLACES["destructor"]}
script = '''until [ -e lingers-0 -a -e lingers-1 ]; do sleep 0.1; done
trap "" TERM; scancel --batch --signal=TERM $SLURM_JOB_ID; scancel --signal=TERM $SLURM_JOB_ID
until [ -e $ROOST_TRAIN_NODE/warned ]; do sleep 0.1; done; sleep 1; touch go'''
rank or subprocess.Popen(["sh", "-c", script])
"""
    said = roost(
        "train", "--backend=slurm", "--nodes=2", "--requeue=1", "script", LOOP, setup, "sys.exit()"
    )
    assert "for preemption" in said and "requeued" not in said
