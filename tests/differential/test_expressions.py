"""Generated expressions, beside @actions/expressions. ROOST_TEST_EXPRESSIONS sets how many."""

import math
import os
import random
import re

import msgspec

from roost.expressions.availability import find_misuses
from roost.expressions.evaluator import Scope, evaluate
from roost.expressions.parser import parse
from roost.expressions.tree import Call, ExpressionError, Index, walk
from roost.expressions.values import format_number, to_string

CONTEXTS = {
    "github": {"1": "one", "ref": "refs/heads/Main", "n": 2, "no": False, "nil": None, "": "empty"},
    "matrix": {
        "list": [1, "a", None, [2, 3], {"name": "x"}],
        "rows": [{"name": "a", "tags": ["t", "u"]}, {"Name": "b", "tags": []}, {}],
    },
}
LITERALS = """null true false 0 1 2 -1 1.5 .5 1e2 0x1F 0o7 -0 NaN Infinity '' 'a' 'A' 'ab' '1' '1.0'
    'true' 'it''s' 'É' 'é' '0x10' '{0}' '{1}-{0}' '{{' 'name' 'main' '[1,2]' '{"a":1}' 'null'"""
KEYS = ["ref", "REF", "n", "no", "nil", "list", "rows", "name", "tags", "none", "*"]
FUNCTIONS = {"contains": 2, "startsWith": 2, "endswith": 2, "format": 3, "join": 2}
FUNCTIONS |= {"toJSON": 1, "fromJSON": 1, "case": 3}
OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "&&", "||"]


def generate(rng, depth):
    def inner():
        return generate(rng, depth - 1)

    kind = rng.randrange(7 if depth else 2)
    if kind == 0:
        return rng.choice([*LITERALS.split(), "' 1 '"])
    if kind in (1, 2):
        text = rng.choice(list(CONTEXTS)) if kind == 1 else f"({inner()})"
        for _ in range(rng.randrange(4)):
            text += f"[{inner()}]" if depth and rng.random() < 0.3 else f".{rng.choice(KEYS)}"
        return text
    if kind == 3:
        return f"!{inner()}"
    if kind == 4:
        name, count = rng.choice(list(FUNCTIONS.items()))
        return f"{name}({', '.join(inner() for _ in range(count - (rng.random() < 0.1)))})"
    return f"{inner()} {rng.choice(OPERATORS)} {inner()}"


def damage(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *"()[].,'!=&|* -"]) + text[at + rng.randrange(2) :]


def tagged(value):
    """So that true differs from 1, and NaN equals itself."""
    if isinstance(value, list):
        return list(map(tagged, value))
    if isinstance(value, dict):
        return {key: tagged(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": format_number(value)}
    return (value,) if isinstance(value, bool) else value


def roost_outcome(text):
    try:
        if any(find_misuses(tree := parse(text), frozenset(CONTEXTS))):
            return ["refused"]
    except ExpressionError:
        return ["refused"]
    try:
        return ["value", tagged(evaluate(tree, Scope(CONTEXTS)))]
    except ExpressionError:
        return ["failed"]


def explanation(text, ours, theirs):
    """Where the package differs from actions/runner, which Roost follows."""
    if "refused" in (ours[0], theirs[0]):
        trailing_comma = ours == ["refused"] and re.search(r",\s*\)", text)
        return "the runner refuses a comma after the last argument" if trailing_comma else None
    for node in walk(parse(text)):
        if isinstance(node, Index) and node.key and theirs == ["failed"] and fails(node.key):
            return "the runner does not evaluate the index of a value that is no collection"
        if not isinstance(node, Call) or not node.arguments or fails(node.arguments[0]):
            continue
        lazy = node.name in ("format", "case")
        if lazy and theirs == ["failed"] and any(map(fails, node.arguments)):
            return "the runner evaluates only the arguments that it uses"
        first = evaluate(node.arguments[0], Scope(CONTEXTS))
        if node.name == "tojson" and isinstance(first, float) and not math.isfinite(first):
            return "the runner writes NaN and Infinity as they are"
        if node.name == "fromjson" and not fails(node) and not is_strict_json(to_string(first)):
            return "the runner reads JSON with Json.NET, which accepts more"
    return None


def fails(tree):
    try:
        evaluate(tree, Scope(CONTEXTS))
    except ExpressionError:
        return True
    return False


def is_strict_json(text):
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError:
        return False
    return True


def test_generated_expressions_agree_with_githubs_package(oracle):
    rng = random.Random(1)
    texts = [generate(rng, 3) for _ in range(int(os.environ.get("ROOST_TEST_EXPRESSIONS", "5000")))]
    texts = [damage(rng, text).strip() or "1" if rng.random() < 0.15 else text for text in texts]
    answers = map(tagged, oracle(CONTEXTS, texts)["expressions"])
    outcomes = zip(texts, map(roost_outcome, texts), answers, strict=True)
    differing = [row for row in outcomes if row[1] != row[2]]
    unexplained = sorted(
        (row for row in differing if not explanation(*row)), key=lambda r: len(r[0])
    )
    print(f"{len(differing)} of {len(texts)} differ")
    assert not unexplained, "\n".join(map(str, [len(unexplained), *unexplained[:60]]))
