"""With --requeue, the warnings about a program that would start over in each attempt."""

import os
import signal

import pytest

from roost.training.request.settings import Program, Settings
from roost.training.supervisor import messages as m
from roost.training.supervisor.readiness import Readiness
from tests.training.steps import LOOP, wait_until

UNHANDLED = "No rank handles"
NOTHING_NEW = "left nothing new"
SAVE = "Path(os.environ['ROOST_CHECKPOINT_DIR'], {!r})"


@pytest.mark.parametrize("name", ["USR2", "TERM"])
def test_a_program_that_trains_without_a_handler_is_reported_early(start, name):
    turn = f"print('step 1')\nif Path('go').exists(): on(signal.SIG{name})"
    options = ["--requeue", 1, "--time", "10h", "--per-node", 2, "--warn-signal", name]
    step = start(*options, "script", LOOP, "", turn)
    wait_until(lambda: f"{UNHANDLED} SIG{name}" in step.log, lambda: step.log)
    (step.folder / "go").touch()
    wait_until(lambda: f"now handles SIG{name}" in step.log, lambda: step.log)
    assert step.log.count(UNHANDLED) == 1


def test_a_slow_import_is_no_cause_for_a_warning(start, script):
    """Without the import, it would be due 2 s after the start."""
    script("import time; time.sleep(4)", "slow.py")
    file = script("import signal, time, slow; signal.signal(signal.SIGUSR2, print); time.sleep(1)")
    options = ["--requeue", 1, "--time", "1h", "--warn-before", 3596]
    step = start(*options, "script", file)
    step.wait()
    assert "sent SIGUSR2" in step.log and UNHANDLED not in step.log


@pytest.mark.parametrize(
    ("requeue", "stages", "output", "due"),
    [
        (1, ["running", "running"], "", 60),
        (1, ["running", "running"], "Loading 3 shards", 60),
        (1, ["running", "running"], "{'loss': 0.3}", 4),
        (1, ["preparing", "preparing"], "Epoch 0: 10%", 4),
        (1, ["preparing", "preparing"], "", None),
        (1, ["running", "importing"], "step 3", None),
        (1, ["running", "handles"], "step 3", None),
        (1, ["running"], "", None),
        (0, ["running", "running"], "step 3", None),
    ],
)
def test_when_a_program_counts_as_under_way(capfd, requeue, stages, output, due):
    readiness = Readiness(Settings(Program("script", (), ""), requeue=requeue), 2, 0, 36_000)
    for rank, stage in enumerate(stages):
        readiness.on_report(m.Stage(rank, stage), 0)
    told = []
    for now in range(100):
        readiness.on_report(m.Output(0, output), now)
        readiness.tell(now)
        told += [now] * (UNHANDLED in capfd.readouterr().out)
    assert told == ([due] if due else [])


@pytest.mark.parametrize(
    ("saving", "is_new"),
    [
        ("pass", False),
        (f"rank and {SAVE.format('old')}.write_text('again')", True),
        (f"os.makedirs({SAVE.format('a/b')}, exist_ok=True)", False),
        (
            f"rank or [{SAVE.format('.draft-1')}.mkdir(), {SAVE.format('.draft-1/a')}.touch()]",
            False,
        ),
    ],
)
def test_an_attempt_that_leaves_nothing_new_is_reported(start, tmp_path, saving, is_new):
    (folder := tmp_path / "saved").mkdir()
    (folder / "old").touch()
    turn = f"if everyone('SIGUSR2'): {saving}; sys.exit()"
    options = ["--requeue", 1, "--per-node", 2, "--checkpoint-dir", folder]
    step = start(*options, "script", LOOP, "on(signal.SIGUSR2)", turn)
    step.ready(2)
    step.process.terminate()
    assert step.wait() == 1
    assert step.commands("roost-requeue limit=1")
    assert (NOTHING_NEW in step.log) != is_new, step.log


def test_a_sigusr1_that_reaches_the_ranks_too_lets_them_save(start):
    turn = f"if everyone('SIGUSR2'): {SAVE.format('a')}.touch(); sys.exit()"
    step = start("--requeue", 1, "script", LOOP, "on(signal.SIGUSR2)", turn)
    for pid in [*step.ready(1), step.process.pid]:
        os.kill(pid, signal.SIGUSR1)
    assert step.wait() == 1
    assert step.has("checkpoints/a") and step.commands("roost-requeue limit=1")
