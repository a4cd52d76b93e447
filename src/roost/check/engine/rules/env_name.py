import re
from collections.abc import Iterator

from roost.check.engine.analysis.locations import all_locations
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.workflow.nodes import Scalar, entries


def check(subject: Subject) -> Iterator[Finding]:
    for site in all_locations(subject):
        if site.keys[-1:] == ("env",) and "matrix" not in site.keys:
            for key, _ in entries(site.node):
                if isinstance(key, Scalar) and (found := re.search(r"[=&\s]", key.text)):
                    message = f'a variable\'s name cannot have "{found[0]}" in it'
                    yield Finding(key.span, message, 'write "NAME: value"')


RULE = Rule(
    "env-name",
    "An environment variable has a name that no program can read.",
    "A name with `=`, `&` or a space in it is usually `NAME=value` written for `NAME: value`.",
    check,
)
