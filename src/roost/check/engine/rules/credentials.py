"""A registry password is written out, or half of a login is missing.

Whoever can read the repository or its history can read the password. Store it as a secret.
A container's `credentials` need both `username` and `password`.
"""

from roost.check.engine.analysis.locations import locations_of
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.nodes import Mapping, Scalar


def check(file: ParsedFile) -> Findings:
    for location in locations_of(file, "credentials"):
        if not (_is_login(location.keys) and isinstance(location.node, Mapping)):
            continue
        password = location.node.get("password")
        if isinstance(password, Scalar) and password.text:
            hint = "use ${{ secrets.NAME }}, and change the password"
            yield Finding(password.span, "this password is readable in the repository", hint)
        if lacking := [key for key in ("username", "password") if not location.node.get(key)]:
            message = f'"credentials" lacks "{lacking[0]}", so no login happens'
            yield Finding(location.key_span, message, "give both a username and a password")


def _is_login(keys: tuple[str, ...]) -> bool:
    match keys:
        case ("jobs", _, "container", "credentials") | ("jobs", _, "services", _, "credentials"):
            return True
    return False
