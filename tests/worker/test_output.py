"""Masking and line handling, whatever the reads that the output arrives in."""

import base64
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.errors import RoostError
from roost.server.readers.log_file import LogFile
from roost.store.json_lines import Appender
from roost.store.run_folder import AttemptFolder
from roost.worker.output.masking import Masker
from roost.worker.output.recorder import Recorder
from roost.worker.output.stream import OutputStream
from roost.worker.runtime.env_files import parse_assignments

SECRET = 'p@ss "wörd"/<0123456789>'


class Step:
    """A step's log and its two streams. Lines that start with `::` count as commands."""

    def __init__(self, folder, secrets=(SECRET,)):
        self.attempt, self.commands = AttemptFolder(folder), []
        self.appender = Appender(self.attempt.events)
        recorder = Recorder(self.attempt, self.appender, Masker(secrets))
        self.log = recorder.start_step(1, "step", 1)
        self.out, self.err = (OutputStream(self.log, self.handle, {}, "/") for _ in range(2))

    def handle(self, line):
        self.commands += [line] if line.startswith(b"::") else []
        return line.startswith(b"::")

    @property
    def stored(self):
        return self.attempt.log(1).read_bytes() if self.attempt.log(1).exists() else b""

    def end(self):
        self.out.close()
        self.err.close()
        self.log.end("success", "success")
        self.appender.close()
        return self.stored


def logged(folder, chunks):
    step = Step(folder)
    for chunk in chunks:
        step.out.feed(chunk)
    return step.end()


@settings(max_examples=50)
@given(cuts=st.sets(st.integers(1, 45)))
def test_how_output_is_cut_changes_nothing(tmp_path_factory, cuts):
    data = f"a\r\nb {SECRET} c\rd::x\n\nlast".encode()
    edges = [0, *sorted(cuts), len(data)]
    chunks = filter(None, (data[a:b] for a, b in zip(edges, edges[1:], strict=False)))  # noqa: RUF007
    assert logged(tmp_path_factory.mktemp("log"), chunks) == b"a\nb *** c\rd::x\n\nlast\n"


PIECES = st.sampled_from([b"\r", b"\r", b"\n", b"5%", b" ", SECRET.encode(), SECRET[:3].encode()])


@given(st.lists(PIECES, max_size=20).map(b"".join), st.integers(1, 9))
def test_a_bar_is_stored_as_printed_and_never_shows_half_a_secret(tmp_path_factory, data, size):
    step = Step(tmp_path_factory.mktemp("log"))
    expected = step.log.masker.mask(data.replace(b"\r\n", b"\n"))
    for start in range(0, len(data), size):
        step.out.feed(data[start : start + size])
        assert expected.replace(b"*", b"").startswith(step.stored.replace(b"*", b""))
    assert re.sub(rb"\*+", b"*", step.end()).rstrip(b"\r\n") == re.sub(
        rb"\*+", b"*", expected
    ).rstrip(b"\r\n")


def test_a_bars_newest_update_is_stored_at_once_unless_it_may_be_a_command(tmp_path):
    step = Step(tmp_path)
    step.err.feed(b"\r10%\r20%")
    assert step.stored == b"\r10%\r20%"
    for byte in b"\r::add-mask::hunter2\r+ echo ::add-mask::hunter3\r30%":
        step.err.feed(bytes([byte]))
    assert step.commands == [b"::add-mask::hunter2"]
    assert step.end() == b"\r10%\r20%\r+ echo ::add-mask::***\r30%\n"


def test_other_output_goes_above_a_bar_and_hides_none_of_it(tmp_path):
    step = Step(tmp_path)
    step.err.feed(b"\r10%")
    step.out.feed(b"epoch 1\n")
    step.err.feed(b"\r100%")
    step.out.feed(b"epoch 2\n")
    step.err.feed(b"\n\n\rinner\x1b[A")
    assert step.log.say_marked("error", "stop") == 6
    step.end()
    shown = "".join(LogFile(step.attempt.log(1)).shown())
    assert shown == "epoch 1\nepoch 2\n100%\n\ninner\nError: stop\ninner\n"


@pytest.mark.parametrize("before_end", [1, 10, 24, 25, 40])
def test_a_secret_is_masked_where_a_huge_line_is_released(tmp_path, before_end):
    secret = SECRET.encode()
    data = b"x" * 2_000_000 + secret + b"y" * 100
    cut = 2_000_000 + len(secret) + 15 - before_end
    assert logged(tmp_path, [data[:cut], data[cut:]]) == data.replace(secret, b"***") + b"\n"


@pytest.mark.parametrize("encode", [quote, quote_plus, lambda text: json.dumps(text)[1:-1]])
def test_escaped_secrets_are_masked(encode):
    assert Masker([SECRET]).mask_text(f"<{encode(SECRET)}>") == "<***>"


@pytest.mark.parametrize("prefix", ["", "u", "u:", "us:"])
@pytest.mark.parametrize("suffix", ["", "\n", "ab"])
def test_base64_is_masked_at_every_alignment(prefix, suffix):
    encoded = base64.b64encode(f"{prefix}{SECRET}{suffix}".encode()).decode()
    assert len(Masker([SECRET]).mask_text(encoded).replace("***", "")) <= 10


def test_overlapping_secrets_and_each_line_of_a_long_one_are_masked():
    assert Masker(["abcd", "cdef"]).mask_text("-abcdef-") == "-***-"
    assert Masker(["first\n  second\n"]).mask_text("second, first") == "***, ***"


def test_the_earlier_of_equals_and_heredoc_decides():
    text = "a=1<<2\nb<<x=y\nline\n\nx=y\nc=\n"
    assert list(parse_assignments(text, "F")) == [("a", "1<<2"), ("b", "line\n"), ("c", "")]


@pytest.mark.parametrize("text", ["words", "a<<END\nnever ends\n", "<<END\nEND\n"])
def test_a_malformed_env_file_is_refused(text):
    with pytest.raises(RoostError, match="GITHUB_ENV"):
        list(parse_assignments(text, "GITHUB_ENV"))
