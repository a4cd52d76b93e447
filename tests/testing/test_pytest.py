"""What real pytest reports and prints, however it is called."""

import io
import os
import subprocess
import sys

import pytest

from roost.worker.output.masking import Masker
from roost.worker.testing.junit import read_report
from roost.worker.testing.node_ids import NodeIds, PythonFiles
from roost.worker.testing.pytest_log import calls_in
from tests.project import write

SUITE = """
    import pytest

    @pytest.fixture
    def gpu():
        raise OSError("no gpu")

    @pytest.fixture
    def leaky():
        yield
        raise OSError("leak")

    def test_ok(): pass
    def test_setup(gpu): pass
    def test_teardown(leaky): pass

    def test_both(leaky):
        print("FAILED tests/test_a.py::test_ok - printed\\n=== results ===\\n3 passed in 0.1s")
        raise ValueError("a message that is much too long for one line of the summary " * 2 + "end")

    @pytest.mark.parametrize("x", ["a - b", "c [d] - e"])
    def test_p(x):
        raise ValueError("one\\nFAILED two - x")

    class TestX:
        def test_m(self): assert 0
        @pytest.mark.xfail
        def test_xfail(self): assert 0
        @pytest.mark.skip
        def test_skip(self): pass
"""
FAILED = {
    "tests/test_b.py": "ModuleNotFoundError: No module named 'nope'",
    "tests/test_a.py::test_setup": "OSError: no gpu",
    "tests/test_a.py::test_teardown": "OSError: leak",
    "tests/test_a.py::test_both": "ValueError: "
    + "a message that is much too long for one line of the summary " * 2
    + "end",
    "tests/test_a.py::test_p[a - b]": "ValueError: one",
    "tests/test_a.py::test_p[c [d] - e]": "ValueError: one",
    "tests/test_a.py::TestX::test_m": "assert 0",
}


def call_pytest(folder, *options, ci="true"):
    env = {"PATH": os.environ["PATH"], "CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", *options]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True).stdout


def first_lines(cases):
    return {id: message.partition("\n")[0] for id, message in cases.messages.items()}


@pytest.fixture
def suite(tmp_path):
    write(tmp_path / "tests/test_a.py", SUITE)
    write(tmp_path / "tests/test_b.py", "import nope")
    return tmp_path


@pytest.mark.parametrize(
    ("options", "ci"),
    [
        ("-q --color=yes", ""),  # Outside CI, the summary cuts messages short.
        ("-rs --tb=short", "true"),
        ("-v -p xdist -n1", "true"),
    ],
)
def test_the_log_names_each_failure_with_its_message(suite, options, ci):
    [call] = calls_in(call_pytest(suite, *options.split(), ci=ci))
    assert first_lines(call.cases) == FAILED
    assert call.ran == 8
    assert list(call.cases.times.passed) == ["tests/test_a.py::test_ok"] * ("-v" in options)


@pytest.mark.parametrize("family", ["xunit1", "xunit2"])
def test_report_and_log_give_the_same_ids_from_any_folder(suite, family):
    write(suite / "pytest.ini", f"[pytest]\njunit_family = {family}\njunit_suite_name = unit")
    folder = suite / "tests"
    [call] = calls_in(call_pytest(folder, "-rA", "--junitxml=r.xml", "--durations=0", "-vv"))
    files = PythonFiles(map(str, folder.glob("*.py")), [str(suite)])
    content = (folder / "r.xml").read_bytes()
    reported = read_report(io.BytesIO(content), len(content), NodeIds(files, []))
    printed = call.cases.made_safe(Masker(), NodeIds(files, []).of_printed)
    assert first_lines(reported) == first_lines(printed) == FAILED
    assert list(reported.times.passed) == list(printed.times.passed) == ["tests/test_a.py::test_ok"]
    assert call.report == str(folder / "r.xml") and call.root == str(suite) and call.is_whole
    assert None not in printed.times.passed.values()


def test_a_call_that_stops_early_is_not_whole(suite):
    [call] = calls_in(call_pytest(suite, "-x", "tests/test_a.py"))
    assert list(call.cases.messages) == ["tests/test_a.py::test_setup"] and not call.is_whole


def test_the_pytest_that_a_test_runs_is_not_the_jobs(tmp_path):
    write(
        tmp_path / "test_plugin.py",
        """
        def test_outer(pytester):
            pytester.makepyfile("def test_inner(): assert 0")
            assert pytester.runpytest().ret == 0
        """,
    )
    output = call_pytest(tmp_path, "-p", "pytester")
    calls = calls_in(output + b"other output\n" + output)
    assert [list(call.cases.messages) for call in calls] == [["test_plugin.py::test_outer"]] * 2


def test_other_output_is_not_taken_for_pytests():
    output = b"FAILED a.py::b - c\nERROR could not connect\n3 files in 0.5s\na::b PASSED\n"
    assert calls_in(output) == []
