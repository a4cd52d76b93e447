"""JUnit reports for tests, and a workflow that writes the one that it is given."""

from xml.sax.saxutils import quoteattr

WRITES_REPORT = """
    on: [push, pull_request, workflow_dispatch]
    jobs:
      a:
        runs-on: ubuntu-latest
        steps:
          - {name: Lint, run: ":"}
          - run: echo "$REPORT" > junit.xml; ! grep -q "<failure" junit.xml
"""


def report(failed="", passed="", message="boom", seconds={}):  # noqa: B006
    """Each letter of `failed` and `passed` is a test, whose id is `suite::LETTER`."""
    failure = f"<failure message={quoteattr(message)}/>"
    cases = (
        f'<testcase classname="suite" name={quoteattr(name)} time="{seconds.get(name, 0.1)}">'
        f"{failure if name in failed else ''}</testcase>"
        for name in (*failed, *passed)
    )
    return f"<testsuite>{''.join(cases)}</testsuite>"


def verdicts(job):
    """Those of a job in `show --json`."""
    return {test["id"].removeprefix("suite::"): test["verdict"] for test in job["failed_tests"]}
