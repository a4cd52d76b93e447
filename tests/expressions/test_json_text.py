import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.expressions.json_text import from_json, to_json
from roost.expressions.tree import ExpressionError
from roost.expressions.values import parse_number

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9).map(float) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab\"'"), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("['a', \"it's\", 'say \"b\"']", ["a", "it's", 'say "b"']),
        ("{key: 1,}", {"key": 1}),
        ("[1, /* two */ 2,] // end", [1, 2]),
        ('{"a": 1, "A": 2}', {"a": 2}),
        ("true and the rest", True),
    ],
)
def test_what_github_lets_through_is_read(text, value):
    assert from_json(text) == value


@pytest.mark.parametrize("text", ["", " ", "[secret]", '{"secret"}', '["secret"', "[" * 1000])
def test_an_error_never_quotes_the_text(text):
    with pytest.raises(ExpressionError) as raised:
        from_json(text)
    assert "secret" not in str(raised.value)


@given(VALUES)
def test_json_goes_both_ways_with_the_standard_library(value):
    assert json.loads(to_json(value)) == value == from_json(json.dumps(value))


def test_a_million_digits_that_are_no_number_are_refused():
    text = "1" * 10**6 + "x"
    assert math.isnan(parse_number(text))
    with pytest.raises(ExpressionError):
        from_json(text)


def test_many_keys_that_differ_only_in_case_are_merged():
    text = "{" + "".join(f"a{n}: 1, A{n}: 2," for n in range(50_000)) + "}"
    assert from_json(text) == {f"a{n}": 2 for n in range(50_000)}
