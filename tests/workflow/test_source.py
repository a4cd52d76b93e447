import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.workflow.nodes import Span
from roost.workflow.problems import Problem, Report
from roost.workflow.source import Source
from roost.workflow.yaml_reader import read_yaml


def text_at_target(text):
    source = Source("a.yml", text)
    node = read_yaml(Report(source)).get("key")
    start = node.text.index("TARGET")
    span = source.locate(node, start, start + len("TARGET"))
    return text[
        source.offset(span.line, span.column) : source.offset(span.end_line, span.end_column)
    ]


@pytest.mark.parametrize(
    "value",
    [
        "plain TARGET",
        "folded\n  plain TARGET",
        "'it''s TARGET'",
        '"\\"a\\"\\n\\u00e9 \\\n  TARGET"',
        "| # comment\n  a\n\n    TARGET b\n",
        ">-\r\n  a\r\n  TARGET\r\n",
        "&anchor !!str a TARGET",
    ],
)
def test_an_offset_is_found_through_quotes_and_folding(value):
    assert text_at_target(f"key: {value}") == "TARGET"


@settings(max_examples=150)
@given(st.text("ab '\"\\\n\t#:é", max_size=40), st.sampled_from([None, "'", '"', "|", ">"]))
def test_an_offset_is_found_however_a_writer_lays_the_text_out(before, style):
    text = yaml.dump({"key": f"{before} TARGET"}, default_style=style, width=20)
    assert text_at_target(text) == "TARGET"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_decoded_by_their_byte_order_mark(encoding):
    assert Source.decode("a.yml", "é: 1".encode(encoding)).text == "é: 1"


def test_the_caret_stands_under_its_text_after_wide_characters():
    problem = Problem(Source("a.yml", "名前: bad"), Span(1, 5, 1, 8), "rule", "wrong", "mend it")
    assert problem.render().splitlines() == [
        "a.yml:1:5: error: wrong [rule]",
        "    1 | 名前: bad",
        "      |       ^^^ mend it",
    ]
