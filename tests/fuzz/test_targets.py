"""A seeded slice of the fuzzing, which needs no atheris."""

import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused_without_a_traceback(name):
    target, rng = TARGETS[name], random.Random(1)
    for _ in range(400):
        text = rng.choice(target.seeds)
        for _ in range(rng.randint(1, 3)):
            text = target.mutate(text, rng)
        try:
            target.run(text.encode())
        except Exception as error:
            error.add_note(f"the input: {text!r}")
            raise


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glob", "*a" * 30 + "b\n" + "a" * 60),
        ("command", "##[" * 10**6),
        ("matcher", '{"problemMatcher": [{"owner": "o", "pattern": [{"regexp": "(?u)(?a)"}]}]}'),
        ("docker-options", "a\rb"),
        ("docker-options", "--health-interval " + "1" * 30_000),
        ("settings", "a = " + "[" * 5000),
        ("settings", "a = " + "1" * 5000),
    ],
    ids=lambda value: value[:20],
)
def test_input_that_once_hung_or_crashed_is_read_or_refused(name, text):
    TARGETS[name].run(text.encode())
