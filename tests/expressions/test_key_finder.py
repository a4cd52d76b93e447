from unittest.mock import Mock

from roost.expressions import values
from roost.expressions.evaluator import Scope, evaluate
from roost.expressions.parser import parse
from roost.expressions.values import CaseSensitiveObject


def test_a_large_object_is_read_in_any_case_without_a_search_for_each_key(monkeypatch):
    monkeypatch.setattr(values, "fold_case", fold := Mock(wraps=values.fold_case))
    scope = Scope({"big": {f"key{n}": n for n in range(300)}})
    found = [evaluate(parse(f"big.KEY{n}"), scope) for n in range(400)]
    assert found == [*range(300), *[None] * 100] and fold.call_count == 300 + 400


def test_a_large_object_follows_the_rules_of_a_small_one():
    big = {"ab": 1, "Ab": 2} | {f"key{n}": n for n in range(100)}
    scope = Scope({"big": big, "env": CaseSensitiveObject(big)})

    def read(*texts):
        return [evaluate(parse(text), scope) for text in texts]

    assert read("big.AB", "big.Ab", "env.AB", "big.LATE") == [1, 2, None, None]
    big["late"] = 3
    assert read("big.LATE") == [3]
