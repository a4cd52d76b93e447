import json
import math
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.expressions.evaluator import Scope
from roost.expressions.values import loosely_equal
from roost.planning.matrix import expand_strategy
from roost.workflow.loader import load_workflow
from roost.workflow.problems import InvalidFileError
from roost.workflow.resolver import Resolver
from roost.workflow.source import Source

SOURCE = Source(
    "w.yml", "on: push\njobs:\n a:\n  runs-on: x\n  strategy:\n   matrix: ${{ fromJSON(vars.m) }}"
)


def legs(matrix):
    job = load_workflow(SOURCE)[0].jobs["a"]
    return expand_strategy(job, Resolver(SOURCE, Scope({"vars": {"m": json.dumps(matrix)}}))).legs


def test_include_extends_matches_and_adds_the_rest():
    found = legs({"a": [1, 2], "include": [{"b": "x"}, {"a": 2, "b": "y"}, {"a": 3}]})
    assert [leg.matrix for leg in found] == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}, {"a": 3}]
    assert [leg.label for leg in found] == ["1", "2", "3"]


def test_exclude_matches_loosely_and_in_part():
    matrix = {"a": ["1", "GPU", {"x": 1, "y": 2}, 5]}
    excluded = [{"a": 1}, {"a": "gpu"}, {"a": {"x": 1}}]
    assert [leg.matrix for leg in legs(matrix | {"exclude": excluded})] == [{"a": 5}]


SCALARS = [None, True, False, 0, 1, 10, "", " ", "1", "1.0", "0xa", "0XA", "1E1", "é", "É", "NaN"]


@pytest.mark.parametrize("excluded", SCALARS)
def test_exclude_takes_exactly_the_values_that_are_loosely_equal(excluded):
    matrix = {"a": [{"v": value} for value in SCALARS], "exclude": [{"A": {"V": excluded}}]}
    kept = [value for value in SCALARS if not loosely_equal(value, excluded)]
    assert [leg.matrix["a"]["v"] for leg in legs(matrix)] == kept


def test_a_combination_is_compared_with_few_of_many_excludes(monkeypatch):
    monkeypatch.setattr("roost.planning.matrix.loosely_equal", compare := Mock(wraps=loosely_equal))
    found = legs({"a": list(range(301)), "exclude": [{"a": n} for n in range(300)]})
    assert [leg.label for leg in found] == ["300"] and compare.call_count == 300


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ({"a": [1], "exclude": [{"b": 1}]}, "not a key of the matrix"),
        ({"a": []}, "no values"),
        ({"include": []}, "no combinations"),
        ({"a": list(range(257))}, "more than 256"),
        ({name: list(range(100)) for name in "abcdefgh"}, "more than 256"),
        ([1], "must be a mapping"),
    ],
)
def test_bad_matrix_is_reported_at_its_line(matrix, message):
    with pytest.raises(InvalidFileError, match=f"w.yml:6:.*{message}"):
        legs(matrix)


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from("abc"), st.sets(st.integers(0, 5), min_size=1), min_size=1))
def test_legs_are_the_distinct_combinations(axes):
    found = legs({name: sorted(values) for name, values in axes.items()})
    assert len({leg.label for leg in found}) == len(found) == math.prod(map(len, axes.values()))
