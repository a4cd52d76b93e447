"""Finds the real programs that tests need. Without one, a test skips and says so."""

import os
import shutil
from pathlib import Path

import pytest

# `.ci/run` installs conda-forge's programs here, one environment a folder.
PARTS = Path(os.environ.get("ROOST_TEST_PARTS") or "/var/tmp/roost-test-parts")


def missing(reason):
    """Skips the test, or fails it where every part is meant to be installed."""
    if os.environ.get("ROOST_TEST_REQUIRE_PARTS"):
        pytest.fail(f"{reason}, and ROOST_TEST_REQUIRE_PARTS is set", pytrace=False)
    pytest.skip(reason)


def program(name, environment=None):
    """The path of `name`: in that folder of PARTS if it is there, or else on PATH."""
    if environment and (installed := PARTS / environment / "bin" / name).exists():
        return str(installed)
    return shutil.which(name) or missing(f"{name} is not installed")
