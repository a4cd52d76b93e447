import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roost.ansi import printable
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


RED, PLAIN, UP = "\x1b[31m", "\x1b[39m", "\x1b[A"
DRAWING = st.sampled_from(["\n", "\n", "\r", "a", "b", RED, PLAIN, UP])


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(DRAWING, max_size=40).map("".join), st.integers(1, 20))
def test_bars_and_colours_read_alike_from_any_line(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr(log_file, "_BLOCK", block)
    log, expected, printed = written(tmp_path, f"{content}b\n".encode()), [], ""
    for line in f"{content}b".replace(f"{UP}\n", f"{UP}\r").split("\n"):
        updates = line.split("\r")
        last = max((n for n, update in enumerate(updates) if printable(update)), default=0)
        before = printed + "".join(updates[:last])
        style = RED if before.rfind(RED) > before.rfind(PLAIN) else ""
        expected.append((printable(updates[last]), style))
        printed += line
    for start in range(len(expected)):
        read = [(printable(line.text), line.style) for line in log.lines(start + 1, 99)]
        assert read == expected[start:]
        assert "".join(log.shown(start + 1)) == "".join(f"{text}\n" for text, _ in read)


def test_each_attribute_holds_until_its_own_end(tmp_path):
    log = written(tmp_path, b"\x1b[1;38;2;0;0;9;44m\n\x1b[49m\x1b[4m\n\x1b[22;38:5:0m\n\x1b[m\n.")
    styles = [set(re.findall(r"38;2;0;0;9|38;5;0|\d+", line.style)) for line in log.lines(2, 4)]
    assert styles == [{"1", "38;2;0;0;9", "44"}, {"1", "38;2;0;0;9", "4"}, {"38;5;0", "4"}, set()]


def test_a_bar_of_megabytes_shows_its_last_update(tmp_path):
    bar = b"".join(b"\rstep %d." % number for number in range(300_000))
    log = written(tmp_path, RED.encode() + bar + b"\nnext\n" + bar + b"\r")
    assert log.lines(1, 9) == [
        Line(1, "step 299999.", style=RED),
        Line(2, "next", style=RED),
        Line(3, "step 299999.\r", style=RED),
    ]
    assert (list(log.search("step 299999.")), list(log.search("step 1"))) == ([1, 3], [])
    assert list(log.search("step", start=2)) == [3]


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
