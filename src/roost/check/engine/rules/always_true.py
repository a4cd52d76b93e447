"""A condition is always true.

Anything beside `${{ }}`, even the line break that `if: |` adds, turns a condition into a
string, and every string but the empty one is true. So `${{ always() }} && github.ref == 'x'`
tests nothing. Write `always() && github.ref == 'x'`. `--fix` does that.

`a == 'x' || 'y'` and `a != 'x' || a != 'y'` are reported too. A constant `if: true` is a note.
"""

from roost.check.engine.analysis.events import constant_truth
from roost.check.engine.analysis.locations import expression_locations
from roost.check.engine.analysis.scripts import holes_in
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.expressions.parser import parse
from roost.expressions.tree import (
    Comparison,
    ExpressionError,
    Interpolation,
    Literal,
    Logical,
    Not,
    access_path,
    walk,
)
from roost.expressions.values import loosely_equal
from roost.workflow import shapes
from roost.workflow.nodes import Expression, Span
from roost.workflow.problems import Edit

REPAIRS = True


def check(file: ParsedFile) -> Findings:
    for node, location in expression_locations(file):
        if location.wanted != (shapes.CONDITION,):
            continue
        if isinstance(node.tree, Interpolation):
            around = "".join(part for part in node.tree.parts if isinstance(part, str))
            cause = "white space" if around else "a second expression"
            if around.strip():
                cause = "text"
            yield Finding(
                node.span,
                f"this condition is always true: {cause} beside ${{{{ }}}} makes it a string",
                "put the whole condition inside one ${{ }}, or use none",
                edits=_repair(file, node),
            )
        elif constant_truth(node):
            yield _constant(node)
        elif "!=" in node.text:
            yield from _check_parts(file, node)


def _constant(node: Expression) -> Finding:
    options = node.tree.operands if isinstance(node.tree, Logical) else ()
    for option in options[1:]:
        if isinstance(option, Literal) and isinstance(option.value, str) and option.value:
            message = f"this condition is always true: '{option.value}' stands alone after ||"
            return Finding(node.span, message, "repeat the comparison for each value")
    return Finding(node.span, "this condition is always true", 'remove the "if"', "note")


def _check_parts(file: ParsedFile, node: Expression) -> Findings:
    for expr in walk(node.tree):
        if not isinstance(expr, Logical) or expr.operator != "||":
            continue
        excluded: dict[tuple[str, ...], Literal] = {}
        for test in expr.operands:
            if not (isinstance(test, Comparison) and test.operator == "!="):
                continue
            if isinstance(test.right, Literal) and (path := access_path(test.left)):
                first = excluded.setdefault(path, test.right)
                if not loosely_equal(first.value, test.right.value):
                    name = ".".join(path)
                    message = f"this is always true: {name} differs from one of two values"
                    yield Finding(file.source.locate(node, expr.start, expr.end), message, "use &&")
                    break


def _repair(file: ParsedFile, node: Expression) -> tuple[Edit, ...]:
    """Drops the braces, where what remains is one expression that means what was written."""
    text, holes = node.text, holes_in(node)
    edits, bare = [], text
    for hole in reversed(holes):
        if text.count("'", 0, hole.start) % 2:
            return ()  # inside a quoted string
        inner = text[hole.start + 3 : hole.end - 2]
        start = hole.end - 2 - len(inner.lstrip())
        end = hole.start + 3 + len(inner.rstrip())
        is_alone = text.strip() == text[hole.start : hole.end]
        # A plain YAML scalar cannot start with ! or a quote.
        is_unsafe = not hole.start and not node.style and text[start] in "!'"
        binds_weakly = isinstance(hole.expr, Logical | Comparison | Not) and not is_alone
        opening, closing = ("(", ")") if is_unsafe or binds_weakly else ("", "")
        bare = bare[: hole.start] + opening + text[start:end] + closing + bare[hole.end :]
        for at, stop, new in ((hole.start, start, opening), (end, hole.end, closing)):
            edits.append(_replace_braces(file, node, at, stop, new))
    try:
        parse(bare)
    except ExpressionError:
        return ()
    return tuple(edits)


def _replace_braces(file: ParsedFile, node: Expression, start: int, end: int, new: str) -> Edit:
    """Takes the padding inside the braces with them, unless they have a line of their own."""
    old, span = node.text[start:end], file.source.locate(node, start, end)
    line = file.source.lines()[span.line - 1]
    column = span.column - (len(old) - len(old.lstrip()))
    if column < 1 or not line.startswith(old, column - 1) or line.strip() == old.strip():
        return Edit(span, old.strip(), new)
    return Edit(Span(span.line, column, span.line, column + len(old)), old, new)
