"""Reading JUnit XML: each tool's dialect, and reports that are damaged or hostile."""

import io
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.worker.output.masking import Masker
from roost.worker.testing import junit
from roost.worker.testing.cases import LONGEST_MESSAGE
from roost.worker.testing.junit import BadReportError, read_report
from roost.worker.testing.node_ids import NodeIds, PythonFiles
from tests import real_parts
from tests.project import write
from tests.testing.reports import report


def read(xml, files=(), near=()):
    content = xml.encode() if isinstance(xml, str) else xml
    ids = NodeIds(PythonFiles(files, ["/w"]), near)
    return read_report(io.BytesIO(content), len(content), ids)


DIALECTS = {
    "gtest": (
        """<testsuites name="AllTests"><testsuite name="Gemm">
        <testcase name="Square" status="run" result="completed" time="0.5" classname="Gemm"/>
        <testcase name="DISABLED_Huge" status="notrun" result="suppressed" time="0" classname="Gemm"/>
        <testcase name="Tall/1" value_param="8" status="run" result="completed" time="0" classname="Sizes/Gemm">
        <failure message="gemm.cc:9&#x0A;Expected equality" type=""><![CDATA[gemm.cc:9]]></failure>
        <failure message="a second one"/></testcase></testsuite></testsuites>""",
        {"Gemm.Square": 0.5},
        {"Sizes/Gemm.Tall/1": "gemm.cc:9\nExpected equality"},
    ),
    "jest": (
        """<testsuites name="jest tests"><testsuite name="sum">
        <testcase classname="sum adds" name="sum adds" time="0.002"> </testcase>
        <testcase classname="sum later" name="sum later" time="0"><skipped/></testcase>
        <testcase classname="sum carries" name="sum carries" time="0.01">
        <failure>Error: expected 3</failure></testcase></testsuite></testsuites>""",
        {"sum adds": 0.002},
        {"sum carries": "Error: expected 3"},
    ),
    "surefire": (
        """<testsuite name="org.a.AppTest"><properties><property name="a" value="b"/></properties>
        <testcase name="slow" classname="org.a.AppTest" time="1,234.5"/>
        <testcase name="bad" classname="org.a.AppTest" time="0">
        <error type="java.lang.NullPointerException">java.lang.NullPointerException</error>
        <rerunError message="again"><stackTrace>at</stackTrace></rerunError>
        <system-out>noise</system-out></testcase></testsuite>""",
        {"org.a.AppTest::slow": 1234.5},
        {"org.a.AppTest::bad": "java.lang.NullPointerException"},
    ),
    "go": (
        """<testsuites><testsuite name="example.com/m/io">
        <testcase classname="example.com/m/io" name="TestRead/empty" time="0.010000"></testcase>
        <testcase classname="example.com/m/io" name="TestWrite" time="nan">
        <failure message="Failed" type="">io_test.go:12: short write</failure></testcase>
        </testsuite></testsuites>""",
        {"example.com/m/io::TestRead/empty": 0.01},
        {"example.com/m/io::TestWrite": "io_test.go:12: short write"},
    ),
    "nested suites without classes": (
        """<testsuites><testsuite name="all"><testsuite name="inner"><testcase name="a"/>
        <testcase name="b"><failure/></testcase></testsuite></testsuite></testsuites>""",
        {"inner::a": None},
        {"inner::b": ""},
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_tools_report_gives_its_tests(dialect):
    xml, passed, failed = DIALECTS[dialect]
    cases = read(xml)
    assert (cases.times.passed, cases.messages) == (passed, failed)


def test_a_real_ctests_failure_has_its_output_as_the_message(tmp_path):
    write(
        tmp_path / "CTestTestfile.cmake",
        'add_test(good true)\nadd_test(bad sh -c "echo off by one; exit 1")\n',
    )
    command = [real_parts.program("ctest"), "--output-junit", "r.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    cases = read((tmp_path / "r.xml").read_bytes())
    assert list(cases.times.passed) == ["good"] and cases.messages == {"bad": "off by one\n"}


def test_a_retry_that_passed_is_a_pass_that_is_marked():
    flaky = '<testcase classname="A" name="b"><flakyFailure message="x"/></testcase>'
    cases = read(f"<testsuite>{flaky}</testsuite>")
    assert cases.retried == {"A::b"} == cases.times.passed.keys() and not cases.messages


@pytest.mark.parametrize(
    ("classname", "files", "near", "expected"),
    [
        ("tests.test_a.TestB", ["/w/tests/test_a.py"], [], "tests/test_a.py::TestB::t"),
        ("tests.Test_a.b", ["/w/sub/tests/Test_a.py"], [], "sub/tests/Test_a.py::b::t"),
        ("v1.2.test_a", ["/w/v1.2/test_a.py"], [], "v1.2/test_a.py::t"),
        ("test_a", ["/w/x/test_a.py", "/w/y/test_a.py"], ["/w/y"], "y/test_a.py::t"),
        ("test_a", ["/w/x/test_a.py", "/w/y/test_a.py"], [], "test_a.py::t"),
        ("tests.test_a.TestB.TestC", [], [], "tests/test_a.py::TestB::TestC::t"),
        ("docs.guide.md", [], [], "docs/guide.md::t"),
        ("", [], [], "t"),
    ],
)
def test_pytests_class_becomes_a_path_that_pytest_takes(classname, files, near, expected):
    xml = f'<testsuite name="pytest"><testcase classname="{classname}" name="t"/></testsuite>'
    assert list(read(xml, files, near).times.passed) == [expected]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + report("é").encode(),
        report("é").encode("utf-16"),
        b'\r\n  <?xml version="1.0" encoding="iso-8859-1"?>\r\n' + report("é").encode("latin-1"),
        b"<!DOCTYPE testsuite><!-- a comment -->" + report("é").encode(),
        report("é").replace("<testsuite>", '<testsuite xmlns="urn:junit">').encode(),
    ],
    ids=["a mark", "utf-16", "latin-1 after a blank line", "a bare doctype", "a namespace"],
)
def test_a_report_reads_the_same_however_it_was_saved(content):
    assert read(content).messages == {"suite::é": "boom"}


def test_other_xml_is_no_report():
    assert read("<coverage><testcase name='a'/></coverage>") is None


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><testsuite name="&e12;"/>', "DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "file:secret">]><testsuite>&e;</testsuite>', "DOCTYPE"),
        ('<!DOCTYPE testsuite SYSTEM "file:secret"><testsuite/>', "DOCTYPE"),
        ("<testsuite>" * 10_000, "nest more than 100 deep"),
        ("\n<testsuite>\n<testcase name='a'>\n", "line 4: no element found"),
        ("<testsuite><testcase name='\x1b[2J'/></testsuite>", "line 1: not well-formed"),
        ('<?xml version="1.0" encoding="nope"?><testsuite/>', "unknown encoding"),
        ("<testsuite name='" + "a" * 10 * 1024**2, "a tag is over 8 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_hostile_report_is_refused_with_its_cause(xml, cause):
    with pytest.raises(BadReportError, match=cause) as caught:
        read(xml)
    assert caught.value.is_surely_report


def test_a_report_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(BadReportError, match="over 256 MiB"):
        read_report(io.BytesIO(b"<testsuite>"), junit.MAX_BYTES + 1, None)
    monkeypatch.setattr(junit, "MAX_ELEMENTS", 3)
    with pytest.raises(BadReportError, match="more than 3 elements"):
        read(report(passed="abc"))


@settings(max_examples=100)
@given(
    st.sampled_from(list(DIALECTS)), st.integers(0, 600), st.integers(0, 40), st.binary(max_size=4)
)
def test_a_damaged_report_is_read_or_refused(dialect, start, length, junk):
    content = DIALECTS[dialect][0].encode()
    try:
        cases = read(content[:start] + junk + content[start + length :])
    except BadReportError as error:
        assert str(error).startswith("line ")
    else:
        assert cases is None or not cases.messages.keys() & cases.times.passed.keys()


def test_secrets_are_masked_before_text_is_cut_or_cleaned():
    secret = "s3cr<t-value"
    cases = read(report([f"t[{secret}]"], [f"u[{secret}]\n\x9b2J"]))
    cases.add_failure("long", "x" * (LONGEST_MESSAGE - 6) + secret + "y" * 50_000)
    cases.add_failure("coloured", f"{secret[:4]}\x1b[0m{secret[4:]}")
    safe = cases.made_safe(Masker([secret]))
    assert list(safe.times.passed) == ["suite::u[***] 2J"]
    assert safe.messages == {
        "suite::t[***]": "boom",
        "long": "x" * (LONGEST_MESSAGE - 6) + "***yy…",
        "coloured": "***",
    }
