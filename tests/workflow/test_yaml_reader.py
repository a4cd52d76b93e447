import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.workflow import yaml_reader
from roost.workflow.nodes import Span
from roost.workflow.problems import Report
from roost.workflow.source import Source


def read(text):
    report = Report(Source.decode("a.yml", text if isinstance(text, bytes) else text.encode()))
    return yaml_reader.read_yaml(report), report.problems


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, word) for word in ("on", "yes", "1_000", "1:30", "2024-01-01")],
        *[("010", 10.0), ("0x1f", 31.0), ("0o17", 15.0), ("1.10", 1.1), ("-.inf", -math.inf)],
        *[("True", True), ("~", None), ("", None), ("'1'", "1"), ("!!str true", "true")],
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    found = read(f"key: {text}")[0].get("key").value
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("# only a comment", 1, "empty"),
        ("a: 1\n---\nb: 2", 2, "second YAML document"),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: 1\nb: 'open\nc: 2\n", 2, "close the quote"),
        ("a: 1\nb: echo a: b", 2, "quote a value"),
        ("a: 1\nif: !cancelled()", 2, "wrap a condition"),
        ("a: {{ b }}", 1, "a key must be text"),
        ("a: !!int x", 1, "remove the tag"),
        (b"a: 1\nb: caf\xe9", 2, "UTF-8"),
        ("a: " + "[" * 10_000, 1, "nest"),
        pytest.param("a: " + "x" * yaml_reader.MAX_CHARACTERS, 1, "characters", id="long"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_text_is_reported_at_its_line(text, line, words):
    node, (problem,) = read(text)
    assert (node, problem.span.line) == (None, line)
    assert words in f"{problem.message} {problem.hint}"


def test_aliases_cannot_blow_a_file_up():
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
    node, (problem,) = read(f"a0: &a0 x\n{levels}")
    assert node is None and "too large" in problem.message


def test_a_bad_alias_leaves_the_rest_readable():
    node, problems = read("a: &a [*a]\nb: *nowhere\nc: 1")
    assert [problem.span.line for problem in problems] == [1, 2]
    assert node.get("c").value == 1


def test_nodes_know_where_they_were_written():
    node, _ = read("é: 1\r\nlist:\r\n  - 'ab'\r\n")
    assert node.get("é").span == Span(1, 4, 1, 5)
    assert node.get("list").items[0].span == Span(3, 5, 3, 9)


@settings(max_examples=200)
@given(st.text("ab:-[]{},&*!|>'\"#? \n\t\\%é\u2028", max_size=30))
def test_any_text_gives_a_node_or_a_problem(text):
    node, problems = read(text)
    assert node is not None or problems[0].render()
