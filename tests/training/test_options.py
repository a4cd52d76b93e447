"""The options that say where and how `roost train` is submitted."""

import json

from tests.training.steps import LOOP, wait_until


def last_run(roost):
    return json.loads(roost("show", "last", "--json"))


def test_detached_it_prints_its_id_and_trains_on(roost, tmp_path):
    waiting = "if Path('go').exists(): sys.exit(print('trained'))"
    shown = roost("train", "-d", "script", LOOP, "", waiting)
    wait_until((tmp_path / "ready-0").exists)
    assert f"Run {last_run(roost)['id']}: train loop.py" in shown
    (tmp_path / "go").touch()
    assert "trained" in roost("logs", "last", "--follow")
    assert last_run(roost)["status"] == "success"


def test_detach_is_refused_inside_a_job(train):
    assert "inside a job" in train("--detach", "script", LOOP, code=2).log
