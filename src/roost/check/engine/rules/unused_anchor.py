"""A YAML anchor is never used.

`&name` defines an anchor and `*name` uses it; they are easily mixed up. This is a note.
"""

import re

from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    from roost.workflow.yaml_composer import unused_anchors  # PyYAML is slow to import.

    if re.search(r"&(?<=[\s\[{,]&)[\w-]", file.source.text):
        for name, span in unused_anchors(file.source.text):
            hint = f"remove it, or did you mean *{name}?"
            yield Finding(span, f"no alias uses the anchor &{name}", hint, "note")
