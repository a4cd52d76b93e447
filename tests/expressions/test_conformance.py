"""GitHub's own test data for expressions, from actions/languageservices."""

import json

import pytest

from roost.expressions.availability import find_misuses
from roost.expressions.evaluator import Scope, evaluate
from roost.expressions.parser import parse
from roost.expressions.tree import ExpressionError
from tests.shared_data import shared_files

SDK_MEMORY_LIMIT = 1024 * 1024  # The data was recorded without the larger limit of workflows.


def outcome(case):
    contexts = {name.lower(): value for name, value in case.get("contexts", {}).items()}
    try:
        tree = parse(case["expr"]) if case["expr"].strip() else parse("null")
    except ExpressionError:
        return "refused"
    if list(find_misuses(tree, frozenset(contexts))):
        return "refused"
    try:
        return typed(evaluate(tree, Scope(contexts), SDK_MEMORY_LIMIT))
    except ExpressionError:
        return "failed"


def typed(value):
    return isinstance(value, bool), value


def expected(case):
    if "err" in case:
        return "failed" if case["err"]["kind"] == "evaluation" else "refused"
    return typed(case["result"]["value"])


@pytest.mark.parametrize("path", shared_files("conformance/expressions", "*.json"))
def test_every_case_agrees_with_github(path):
    cases = [case for group in json.loads(path.read_text()).values() for case in group]
    assert [(c["expr"], outcome(c)) for c in cases] == [(c["expr"], expected(c)) for c in cases]
