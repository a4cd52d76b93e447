import pytest

from roost.check.engine.analysis.taint import Taint
from roost.check.engine.analysis.taint_history import TaintHistory

TITLE, INPUT = Taint("outsider", ("title",)), Taint("caller", ("input",))


def test_each_moment_keeps_its_values_and_a_block_takes_its_changes_back():
    history, moments = TaintHistory(), [0]
    history.change(("a",), INPUT)
    moments.append(history.now)
    with history.block():
        history.change(("a",), TITLE)
        with history.block():
            history.change(("a",), None)
            moments.append(history.now)
        moments.append(history.now)
    moments.append(history.now)
    assert [history.at(("a",), moment) for moment in moments] == [None, INPUT, None, TITLE, INPUT]


@pytest.mark.parametrize(
    ("path", "whole", "expected"),
    [
        ("steps.a.v", False, INPUT),
        ("steps.a.v.inner", False, INPUT),
        ("steps.a.other", True, None),
        ("steps.*.v", False, TITLE),
        ("steps", False, None),
        ("steps", True, TITLE),
        ("matrix.any", False, INPUT),
    ],
)
def test_a_read_finds_the_worst_value_that_it_can_reach(path, whole, expected):
    history = TaintHistory()
    for known, taint in {"steps.a.v": INPUT, "steps.b.v": TITLE, "matrix.*": INPUT}.items():
        history.change(tuple(known.split(".")), taint)
    assert history.read(tuple(path.split(".")), whole, history.now) == expected
