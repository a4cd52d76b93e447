import re
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.planning import filters
from roost.planning.event import Event
from roost.planning.filters import Filter, PatternError
from roost.planning.triggers import why_not_triggered
from roost.workflow.loader import load_workflow
from roost.workflow.source import Source


@pytest.mark.parametrize(
    ("patterns", "name", "expected"),
    [
        (["feature/*"], "feature/a", True),
        (["feature/*"], "feature/a/b", False),
        (["feature/**"], "feature/a/b", True),
        (["**/README.md"], "README.md", True),
        (["docs/**/*.md"], "docs/a.md", True),
        (["**.js"], "src/a/b.js", True),
        (["*.jsx?"], "page.js", True),
        (["v[12].[0-9]+.[0-9]+"], "v1.10.1", True),
        (["v[12].[0-9]+.[0-9]+"], "v3.1.1", False),
        (["a.b"], "axb", False),
        (["c\\+\\+"], "c++", True),
        (["app-\\w+-\\d+\\.\\d"], "app-aws-10.2", True),
        (["v\\d"], "vd", False),
        (["*.md", "!README.md"], "README.md", False),
        (["*.md", "!README.md", "README*"], "README.md", True),
    ],
)
def test_filter_patterns(patterns, name, expected):
    assert Filter(patterns).selects(name) is expected


AS_REGEX = {
    "a": "a",
    "/": "/",
    "b?": "b?",
    "a+": "a+",
    "[?a]": "[?a]",
    "[ab]+": "[ab]+",
    "*a": "[^/]*a",
    "**b": ".*b",
    "**/": "(.*/)?",
}


@given(st.lists(st.sampled_from(list(AS_REGEX)), max_size=4), st.text("ab/", max_size=5))
def test_a_pattern_matches_what_its_regular_expression_does(pieces, name):
    expected = re.fullmatch("".join(map(AS_REGEX.get, pieces)), name)
    assert Filter(["".join(pieces)]).selects(name) is bool(expected)


@pytest.mark.parametrize("pattern", ["packages/p{}/**", "**/p{}/**", "**{}/file.py"])
def test_a_path_is_compared_with_few_of_many_patterns(monkeypatch, pattern):
    monkeypatch.setattr(filters, "_matches", compare := Mock(wraps=filters._matches))
    paths = Filter([pattern.format(n) for n in range(100, 400)])
    selected = [n for n in range(300, 500) if paths.selects(f"packages/p{n}/file.py")]
    assert selected == list(range(300, 400)) and compare.call_count == len(selected)


@pytest.mark.parametrize("pattern", ["+a", "a[", "[z-a]", "*?"])
def test_malformed_pattern_is_refused(pattern):
    with pytest.raises(PatternError):
        Filter([pattern])


def reason(on, name="push", ref="refs/heads/main", changed=("src/a.py",), **payload):
    workflow, _ = load_workflow(Source("w.yml", f"on: {on}\njobs: {{a: {{runs-on: x}}}}"))
    return why_not_triggered(workflow, Event(name, payload, "o/r", ref, "0", "me", changed))


INTO_MAIN = {"name": "pull_request", "pull_request": {"base": {"ref": "main"}}}


@pytest.mark.parametrize(
    ("on", "event", "why_not"),
    [
        ("push", {}, None),
        ("[issues, fork]", {}, "runs on issues, fork"),
        ("{push: {branches: [dev]}}", {}, 'branch "main" does not match'),
        ("{push: {branches-ignore: [main]}}", {}, "matches branches-ignore"),
        ("{push: {tags: [v*]}}", {}, "only for tags"),
        ("{push: {branches: ['**']}}", {"ref": "refs/tags/v1"}, "only for branches"),
        ("{push: {tags: [v*], paths: [none]}}", {"ref": "refs/tags/v1"}, None),
        ("{push: {paths: [docs/**]}}", {}, "changed: src/a.py"),
        ("{push: {paths-ignore: [src/**]}}", {}, "every changed file"),
        ("{push: {paths-ignore: [src/**]}}", {"changed": ("src/a", "b")}, None),
        ("{pull_request: {branches: [main]}}", INTO_MAIN | {"action": "opened"}, None),
        ("{pull_request: {branches: [dev]}}", INTO_MAIN | {"action": "opened"}, "does not match"),
        ("pull_request", INTO_MAIN | {"action": "closed"}, "not among types"),
        ("{pull_request: {types: closed}}", INTO_MAIN | {"action": "closed"}, None),
        ("issues", {"name": "issues", "action": "closed"}, None),
    ],
)
def test_triggers_say_why_not(on, event, why_not):
    found = reason(on, **event)
    assert found is None if why_not is None else why_not in found
