"""Test data that is not Roost's to distribute. It is looked for in `../shared`."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def shared_files(folder, pattern):
    """Parameters for a test: the matching files, or one skip that says why there are none."""
    found = sorted((SHARED / folder).glob(pattern))
    absent = pytest.mark.skip(reason=f"the data in ../shared/{folder} is absent")
    return [pytest.param(path, id=path.stem) for path in found] or [
        pytest.param(None, marks=absent)
    ]
