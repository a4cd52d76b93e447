import re
from collections.abc import Iterator

from roost.checks.analysis.sites import Site, all_sites
from roost.checks.rule import Finding, Rule
from roost.checks.subject import Subject
from roost.workflow.nodes import as_text, written

_URL = re.compile(r"\b(?:https?|ftp)://(?:\$\{\{.*?\}\}|[^\s'\"])+")
_SECRET = re.compile(r"\$\{\{\s*(?:secrets\.[\w-]+|github\.token)\s*\}\}", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"(?i)(token|key|secret|pass\w*|auth|sig)=$")
_VALUE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}|\$\{\{.*?\}\}|\$\{?(\w+)\}?")


def check(subject: Subject) -> Iterator[Finding]:
    for site in all_sites(subject):
        node = as_text(site.node)
        if node is None or "://" not in node.text:
            continue
        for url in _URL.finditer(node.text):
            for value in _VALUE.finditer(node.text, *url.span()):
                is_password = node.text.startswith("@", value.end())
                before = node.text[url.start() : value.start()]
                is_parameter = "?" in before and _SECRET_PARAMETER.search(before)
                if (is_password or is_parameter) and _is_secret(subject, site, value):
                    yield Finding(
                        subject.locate(node, *value.span()),
                        "this secret is part of a URL, and so of whatever stores or logs the URL",
                        "use a credential helper, or pass it in a variable or header",
                    )


def _is_secret(subject: Subject, site: Site, value: re.Match[str]) -> bool:
    if not (name := value[1] or value[2]):
        return bool(_SECRET.fullmatch(value[0]))
    definition = subject.env_of(site.job, site.step).get(name)
    return bool(_SECRET.search(written(definition)))


RULE = Rule(
    "secret-in-url",
    "A secret is the password or a query parameter of a URL.",
    """git writes such a URL to `.git/config`, and other users of the machine see it in the process
list. Masking covers only the job's log. Use a credential helper, such as the one that
`gh auth setup-git` sets up, or a variable that the program reads by itself.""",
    check,
)
