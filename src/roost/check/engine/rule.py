"""What a rule is, and what it reports."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from roost.check.engine.subject import Subject
from roost.workflow.nodes import Span
from roost.workflow.problems import Severity


class Edit(Struct, frozen=True):
    """A repair. It is made only where the file has exactly `old` at the span."""

    span: Span
    old: str
    new: str


class Finding(Struct, frozen=True):
    span: Span
    message: str
    hint: str
    severity: Severity = "warning"
    edits: tuple[Edit, ...] = ()


class Rule(Struct, frozen=True):
    name: str
    summary: str
    explanation: str  # Markdown
    check: Callable[[Subject], Iterable[Finding]] | None = None  # none where the loader does it all
    repairs: bool = False
