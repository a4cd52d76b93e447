"""The checker's work grows no faster than its input. Calls are counted, since time is noisy."""

import cProfile
import json

import pytest

from benchmarks.growth import LOADS
from roost.check.driver import formats
from roost.check.engine.repair import repair
from roost.workflow.source import Source
from tests.check.test_rules import problems_in

CHECK_LOADS = {name: make for name, (make, _) in LOADS.items() if name.startswith("check-")}


def as_text(case):
    return json.dumps({"on": case.on, "jobs": case.jobs}, indent=1)


def count_calls(case):
    text = as_text(case)
    with cProfile.Profile() as profile:
        problems = problems_in(text)
        report = formats.as_text(problems, in_color=False)
        repair(Source("", text), problems)
    assert "Roost failed" not in report
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("name", CHECK_LOADS)
def test_three_times_the_input_takes_three_times_the_calls(name):
    _, small, large = (count_calls(CHECK_LOADS[name](size)) for size in (1, 100, 300))
    assert large < 3.3 * small


def test_a_long_trail_keeps_its_source_and_its_end():
    problems = problems_in(as_text(CHECK_LOADS["check-step-outputs"](50)))
    trail = problems[-1].message.partition(": ")[2].split(" -> ")
    assert (len(trail), trail[0], trail[10]) == (21, "github.event.issue.title", "...")
    assert trail[-1].startswith("steps.s49.outputs.v ")


def test_all_unknown_names_are_reported_though_only_the_first_get_a_suggestion():
    problems = problems_in(as_text(CHECK_LOADS["check-unknown-names"](200)))
    hints = [problem.hint for problem in problems if "does not exist" in problem.message]
    assert (len(hints), hints[-1]) == (200, "remove it")
    assert hints[0].startswith("choose from: j2, j3")
