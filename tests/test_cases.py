"""Each folder of `cases/` is a repository, with what GitHub's documentation and runner call for.

`expect.json` has `trace` (the lines that steps append to $TRACE, in any order) and `exit_code`,
and may have `event`, `inputs`, `secrets`, `output_has` and `output_lacks`.

Each case runs on this machine, and at a strict site: on a Slurm with accounts and limits, from a
coordinator behind a 30 s lookup cache. Where that cannot be set up, a plain Slurm takes its place.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.caching import LOOKUPS, behind_cache, can_cache

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/expect.json"))
# These wait for a timeout, or for the time that a cancelled step is given.
SLOW = ("job-timeout", "step-timeout", "fail-fast-cancels-siblings")


@pytest.fixture(params=["local", pytest.param("slurm", marks=pytest.mark.slow)])
def backend(request, project):
    can_be_strict = can_cache() and shutil.which("slurmdbd") and shutil.which("mariadbd")
    if request.param == "local":
        yield "local"
    elif can_be_strict or os.environ.get("ROOST_TEST_REQUIRE_PARTS"):
        project.env["SLURM_CONF"] = str(request.getfixturevalue("strict_slurm"))
        with behind_cache(project, LOOKUPS, seconds=30):
            yield "slurm"
    else:
        project.env["SLURM_CONF"] = str(request.getfixturevalue("slurm"))
        yield "slurm"


def parameter(case):
    marks = [pytest.mark.slow, pytest.mark.lengthy] if case.name in SLOW else []
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_case_behaves_as_on_github(backend, project, case):
    expect = json.loads((case / "expect.json").read_text())
    shutil.copytree(case, project.root, dirs_exist_ok=True, ignore=lambda *_: ["expect.json"])
    project.commit("case")
    options = ["--event", expect.get("event", "push"), "--backend", backend]
    for flag, key in (("--input", "inputs"), ("--secret", "secrets")):
        options += [f"{flag}={name}={value}" for name, value in expect.get(key, {}).items()]

    output = project.roost("run", "case.yml", *options, code=expect["exit_code"]).output

    assert sorted(project.trace) == sorted(expect["trace"])
    for text in expect.get("output_has", []):
        assert text in output
    for text in expect.get("output_lacks", []):
        assert text not in output
        assert project.stored_files_with(text) == []
    assert project.git("status", "--porcelain") == ""
