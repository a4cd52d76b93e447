"""Checks that an expression uses only the contexts and functions that its key offers."""

from collections.abc import Iterator

from roost.errors import nearest, suggest
from roost.expressions.functions import SCOPED_FUNCTIONS, SIGNATURES
from roost.expressions.tree import Call, Context, Expr, ExpressionError, walk

CONTEXTS = frozenset(
    {"env", "github", "inputs", "job", "jobs", "matrix", "needs", "runner"}
    | {"secrets", "steps", "strategy", "vars"}
)


def find_misuses(expr: Expr, available: frozenset[str]) -> Iterator[ExpressionError]:
    """Finds the use of what is not `available`: lower-case names of contexts and functions."""
    for node in walk(expr):
        if isinstance(node, Context) and node.name not in available:
            yield _unavailable_context(node, sorted(available - SCOPED_FUNCTIONS))
        elif isinstance(node, Call) and (error := _call_error(node, available)):
            yield error


def _unavailable_context(node: Context, offered: list[str]) -> ExpressionError:
    listing = f"this key offers: {', '.join(offered)}"
    if node.name in CONTEXTS:
        message = f'the "{node.name}" context is not available here'
        return ExpressionError(message, node.start, node.end, listing)
    match = nearest(node.name, [*offered, "true", "false", "null"])
    hint = f'did you mean "{match}"?' if match else f"put text in single quotes; {listing}"
    return ExpressionError(f'there is no context "{node.name}"', node.start, node.end, hint)


def _call_error(call: Call, available: frozenset[str]) -> ExpressionError | None:
    signature = SIGNATURES.get(call.name)
    count, hint = len(call.arguments), ""
    if signature is None:
        message = f'there is no function "{call.name}"'
        hint = suggest(call.name, (known.name for known in SIGNATURES.values()))
    elif call.name in SCOPED_FUNCTIONS and call.name not in available:
        message = f"{signature.name}() is not available here"
        hint = "it works only in steps" if call.name == "hashfiles" else 'it works only in "if"'
    elif _names_jobs(call, available):
        return None
    elif count < signature.fewest:
        message = f"{signature.name}() takes at least {signature.fewest} arguments, not {count}"
    elif count > signature.most:
        message = f"{signature.name}() takes at most {signature.most} arguments, not {count}"
    elif call.name == "case" and count % 2 == 0:
        message, hint = "case() lacks its default value", "add one as the last argument"
    else:
        return None
    return ExpressionError(message, call.start, call.end, hint)


def _names_jobs(call: Call, available: frozenset[str]) -> bool:
    """Whether the call may name jobs, as `success` and `failure` may in a job's condition."""
    return call.name in ("success", "failure") and "steps" not in available
