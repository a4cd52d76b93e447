from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.expressions.evaluator import Scope, evaluate
from roost.expressions.parser import parse, parse_template
from roost.expressions.tree import ExpressionError
from roost.expressions.values import UNKNOWN, PartlyKnownObject, Unknown, truth

SCOPE = Scope({"later": UNKNOWN, "github": PartlyKnownObject({"ref": "main"})})
CONDITIONS = st.recursive(
    st.sampled_from(["a", "b", "true", "false", "''", "'x'", "0", "null", "a.key"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||", "==", "<"]), inner)
        | st.builds("!{}".format, inner)
        | st.builds("format('{{0}}{{1}}', {}, {})".format, inner, inner)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("later.a[0] == 1", UNKNOWN),
        ("false && later", False),
        ("later && false", Unknown(False)),
        ("later || 'x'", Unknown(True)),
        ("!(later && false)", True),
        ("later && fromJSON('[')", UNKNOWN),
        ("github.REF", "main"),
        ("github.sha", UNKNOWN),
        ("toJSON(github)", UNKNOWN),
        ("case(true, 1, later)", 1),
    ],
)
def test_an_unknown_operand_matters_only_where_it_could(text, value):
    assert evaluate(parse(text), SCOPE) == value


def test_text_around_an_unknown_value_is_known_to_be_true():
    assert evaluate(parse_template("${{ later }} && false"), SCOPE) == Unknown(True)


@settings(max_examples=200)
@given(CONDITIONS)
def test_a_verdict_reached_early_holds_for_every_later_value(text):
    early = truth(evaluate(parse(text), Scope({"a": UNKNOWN, "b": UNKNOWN})))
    values = [None, True, False, "", "x", 0.0, 1.0, {"key": "x"}]
    late = {
        truth(evaluate(parse(text), Scope({"a": a, "b": b}))) for a, b in product(values, values)
    }
    assert early is None or late == {early}


@pytest.mark.parametrize("text", ["format()", "case()", "contains(1)", "fromJSON(1, 2)"])
def test_a_call_with_the_wrong_number_of_arguments_is_an_expression_error(text):
    with pytest.raises(ExpressionError, match="number of arguments"):
        evaluate(parse(text), SCOPE)
