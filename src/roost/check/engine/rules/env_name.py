"""An environment variable has a name that no program can read.

A name with `=`, `&` or a space in it is usually `NAME=value` written for `NAME: value`.
"""

import re

from roost.check.engine.analysis.locations import locations_of
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.nodes import Scalar, entries


def check(file: ParsedFile) -> Findings:
    for location in locations_of(file, "env"):
        if "matrix" not in location.keys:
            for key, _ in entries(location.node):
                if isinstance(key, Scalar) and (found := re.search(r"[=&\s]", key.text)):
                    message = f'a variable\'s name cannot have "{found[0]}" in it'
                    yield Finding(key.span, message, 'write "NAME: value"')
