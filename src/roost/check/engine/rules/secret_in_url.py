"""A secret is the password or a query parameter of a URL.

git writes such a URL to `.git/config`, and other users of the machine see it in the process
list. Masking covers only the job's log. Use a credential helper, such as the one that
`gh auth setup-git` sets up, or a variable that the program reads by itself. The job's own token,
which expires with the job, is a note.
"""

import re

from roost.check.engine.analysis.locations import NodeLocation, all_locations
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.nodes import as_text, written

_URL = re.compile(r"\b(?:https?|ftp)://(?:\$\{\{.*?\}\}|[^\s'\"])+")
_COMPUTED_URL = re.compile(r"://[^\s$\\]*[$\\]")  # In YAML, an escape may hide the $.
_SECRET = re.compile(r"\$\{\{\s*(?:secrets\.[\w-]+|github\.token)\s*\}\}", re.IGNORECASE)
_OWN_TOKEN = re.compile(r"\bgithub[._]token\b", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"(?i)(token|key|secret|pass\w*|auth|sig)=$")
_VALUE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}|\$\{\{.*?\}\}|\$\{?(\w+)\}?")


def check(file: ParsedFile) -> Findings:
    for location in all_locations(file) if _COMPUTED_URL.search(file.source.text) else ():
        node = as_text(location.node)
        if node is None or "://" not in node.text:
            continue
        for url in _URL.finditer(node.text):
            for value in _VALUE.finditer(node.text, *url.span()):
                is_password = node.text.startswith("@", value.end())
                before = node.text[url.start() : value.start()]
                is_parameter = "?" in before and _SECRET_PARAMETER.search(before)
                if (is_password or is_parameter) and (secrets := _secrets(file, location, value)):
                    yield Finding(
                        file.source.locate(node, *value.span()),
                        "this secret is part of a URL, and so of whatever stores or logs the URL",
                        "use a credential helper, or pass it in a variable or header",
                        "note" if all(map(_OWN_TOKEN.search, secrets)) else "warning",
                    )


def _secrets(file: ParsedFile, location: NodeLocation, value: re.Match[str]) -> list[str]:
    if name := value[1] or value[2]:
        return _SECRET.findall(written(file.env_of(location.job, location.step).get(name)))
    return _SECRET.findall(value[0])
