import re
from collections.abc import Iterator

from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.workflow.yaml_reader import unused_anchors


def check(subject: Subject) -> Iterator[Finding]:
    if re.search(r"[\s\[{,]&[\w-]", subject.source.text):
        for name, span in unused_anchors(subject.source.text):
            hint = f"remove it, or did you mean *{name}?"
            yield Finding(span, f"no alias uses the anchor &{name}", hint, "note")


RULE = Rule(
    "unused-anchor",
    "A YAML anchor is never used.",
    "`&name` defines an anchor and `*name` uses it; they are easily mixed up. This is a note.",
    check,
)
