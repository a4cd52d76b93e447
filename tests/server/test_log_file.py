from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roost.server.readers import log_file
from roost.server.readers.log_file import MAX_GROUPS, MAX_LINE_BYTES, Group, Line, LogFile

PIECES = st.sampled_from(
    [b"\n", b"\n", b"##[group]", b"##[endgroup]", b"##[gr", b"a", b"B", b"c" * 9]
)


def groups_of(lines):
    groups, start = [], None
    for number, line in enumerate(lines, 1):
        closes = line.startswith("##[endgroup]")
        if closes or line.startswith("##[group]"):
            groups += [Group(start, number if closes else number - 1, closes)] if start else []
            start = None if closes else number
    return groups + ([Group(start, len(lines), False)] if start else [])


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(PIECES, max_size=60).map(b"".join), st.integers(1, 40), st.integers(1, 40))
def test_a_growing_log_reads_as_if_it_were_read_whole(
    tmp_path, monkeypatch, content, block, growth
):
    monkeypatch.setattr(log_file, "_BLOCK", block)
    path = tmp_path / "1.log"
    log = LogFile(path)
    for size in range(0, len(content) + growth, growth):
        path.write_bytes(content[:size])
        lines, outline = content[:size].decode().splitlines(), log.outline()
        assert (outline.lines, outline.groups) == (len(lines), groups_of(lines))
    for start in range(1, len(lines) + 2):
        read = [f"##[{line.mark}]" * bool(line.mark) + line.text for line in log.lines(start, 3)]
        assert read == lines[start - 1 : start + 2]
    assert list(log.search("b")) == [n for n, line in enumerate(lines, 1) if "B" in line]


def written(tmp_path, content):
    (tmp_path / "1.log").write_bytes(content)
    return LogFile(tmp_path / "1.log")


def test_a_huge_line_is_cut_and_the_next_is_whole(tmp_path):
    most, shown = MAX_LINE_BYTES, "x" * MAX_LINE_BYTES
    log = written(tmp_path, b"x" * 10**7 + b"\n\xff\0\n" + b"x" * most + b"\n" + b"x" * (most + 5))
    assert log.lines(1, 9) == [
        Line(1, shown, cut=10**7 - most),
        Line(2, "\ufffd\0"),
        Line(3, shown),
        Line(4, shown, cut=5),
    ]
    assert list(log.search("x")) == [1, 3, 4]


def test_search_sees_what_the_reader_sees(tmp_path):
    log = written(tmp_path, "##[group]Été\nte\x1b[31mst\x1b[0m\n##[endgroup]\na.c\nabc".encode())
    found = {query: list(log.search(query)) for query in ("éTÉ", "test", "31m", "group", "a.c")}
    assert found == {"éTÉ": [1], "test": [2], "31m": [], "group": [], "a.c": [4]}


def test_groups_past_the_limit_are_plain_lines(tmp_path):
    outline = written(tmp_path, b"##[group]a\n" * (MAX_GROUPS + 9)).outline()
    assert (len(outline.groups), outline.lines) == (MAX_GROUPS, MAX_GROUPS + 9)


def test_a_step_that_printed_nothing_has_no_lines(tmp_path):
    log = LogFile(tmp_path / "1.log")
    assert (log.outline().lines, log.lines(1, 9), list(log.search("a"))) == (0, [], [])
