"""What a short run leaves out, and that nothing is the worse for it."""

import subprocess
import sys

STILL_WHOLE = """
import re, sys
from roost.lean_imports import import_msgspec, import_yaml

compile = re.compile
import_msgspec()
import_yaml()
assert "typing_extensions" not in sys.modules and re.compile is compile

import platform, textwrap, typing_extensions, yaml
assert yaml.safe_load("a: [1, yes, 2001-01-01]")["a"][:2] == [1, True]
assert textwrap.wrap(textwrap.dedent("  one two"), 3) == ["one", "two"]
assert platform.python_version_tuple()[0] == "3" and platform.platform()
"""


def test_libraries_work_in_full_after_a_lean_import():
    subprocess.run([sys.executable, "-c", STILL_WHOLE], check=True)


def test_a_plain_run_imports_no_heavy_library(project):
    project.steps("- run: ':'")
    report = project.roost("run", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "roost.worker.keeper" in imported
    assert not imported & {
        "asyncio",
        "inspect",
        "rich",
        "httpx",
        "roost.executors.container",
        "tempfile",
    }
