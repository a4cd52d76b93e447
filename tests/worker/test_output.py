"""Masking and line handling, whatever the reads that the output arrives in."""

import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.errors import RoostError
from roost.store.json_lines import Appender
from roost.store.run_folder import AttemptFolder
from roost.worker.output.masking import Masker
from roost.worker.output.recorder import Recorder
from roost.worker.output.stream import OutputStream
from roost.worker.runtime.env_files import parse_assignments

SECRET = 'p@ss "wörd"/<0123456789>'


def logged(folder, chunks, secrets=(SECRET,)):
    attempt = AttemptFolder(folder)
    appender = Appender(attempt.events)
    log = Recorder(attempt, appender, Masker(secrets)).start_step(1, "step", 1)
    stream = OutputStream(log, lambda line: False, {}, "/")
    for chunk in chunks:
        stream.feed(chunk)
    stream.close()
    log.end("success", "success")
    appender.close()
    return attempt.log(1).read_bytes()


@settings(max_examples=50)
@given(cuts=st.sets(st.integers(1, 45)))
def test_how_output_is_cut_changes_nothing(tmp_path_factory, cuts):
    data = f"a\r\nb {SECRET} c\rd::x\n\nlast".encode()
    edges = [0, *sorted(cuts), len(data)]
    chunks = filter(None, (data[a:b] for a, b in zip(edges, edges[1:], strict=False)))  # noqa: RUF007
    assert logged(tmp_path_factory.mktemp("log"), chunks) == b"a\nb *** c\nd::x\n\nlast\n"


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
