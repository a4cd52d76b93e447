"""What a rule is, and what it reports."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from roost.check.engine.parsed_file import ParsedFile
from roost.workflow.nodes import Span
from roost.workflow.problems import Edit, Severity


class Finding(Struct, frozen=True):
    """What a rule reports. The file and the rule's name are added to make it a `Problem`."""

    span: Span
    message: str
    hint: str
    severity: Severity = "warning"
    edits: tuple[Edit, ...] = ()


Findings = Iterator[Finding]


class Rule(Struct, frozen=True):
    """A kind of mistake: its name, its documentation, and the function that finds it."""

    name: str
    summary: str
    explanation: str  # Markdown
    check: Callable[[ParsedFile], Findings] | None = None  # none where the loader does it all
    repairs: bool = False
