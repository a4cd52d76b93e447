"""The syntax tree of an expression. `start` and `end` are offsets into its text."""

from msgspec import Struct

from roost.errors import RoostError


class ExpressionError(RoostError):
    """An expression that cannot be read or evaluated."""

    def __init__(self, message: str, start: int = 0, end: int = 0, hint: str = "") -> None:
        super().__init__(message)
        self.start, self.end, self.hint = start, end, hint


class Expr(Struct, frozen=True):
    """A node of the syntax tree."""

    start: int
    end: int


class Literal(Expr, frozen=True):
    value: bool | float | str | None


class Context(Expr, frozen=True):
    name: str  # lower case


class Index(Expr, frozen=True):
    """`target.name`, `target[key]`, or with no key `target.*`."""

    target: Expr
    key: Expr | None


class Call(Expr, frozen=True):
    name: str  # lower case
    arguments: tuple[Expr, ...]


class Not(Expr, frozen=True):
    operand: Expr


class Comparison(Expr, frozen=True):
    operator: str
    left: Expr
    right: Expr


class Logical(Expr, frozen=True):
    operator: str  # "&&" or "||"
    operands: tuple[Expr, ...]


class Interpolation(Expr, frozen=True):
    """Text with `${{ }}` in it. Its value is always a string."""

    parts: tuple[str | Expr, ...]


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Index():
            return (expr.target, expr.key) if expr.key else (expr.target,)
        case Call():
            return expr.arguments
        case Not():
            return (expr.operand,)
        case Comparison():
            return (expr.left, expr.right)
        case Logical():
            return expr.operands
        case Interpolation():
            return tuple([part for part in expr.parts if not isinstance(part, str)])
    return ()


def walk(expr: Expr) -> list[Expr]:
    """The expression and all that is in it, in reading order."""
    found, pending = [], [expr]
    while pending:
        found.append(node := pending.pop())
        if type(node) is not Literal and type(node) is not Context:
            pending += children(node)[::-1]
    return found


def access_path(expr: Expr) -> tuple[str, ...] | None:
    """`("secrets", "TOKEN")` for `secrets.TOKEN`. A filter or computed key appears as `*`."""
    if isinstance(expr, Context):
        return (expr.name,)
    if isinstance(expr, Index) and (path := access_path(expr.target)):
        key = expr.key.value if isinstance(expr.key, Literal) else None
        return (*path, key if isinstance(key, str) else "*")
    return None
