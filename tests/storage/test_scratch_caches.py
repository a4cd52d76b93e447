"""Caches follow the scratch setting."""

import json
import os
import shutil

import pytest

from roost.errors import RoostError
from roost.store.caches import link_caches
from tests.storage.homes import MB, budgets, du

_STEPS = """
    - {uses: actions/checkout@v4, with: {repository: acme/data, path: other}}
    - id: cache
      uses: actions/cache@v4
      with: {path: big, key: "k-${{ vars.KEY }}", restore-keys: k-}
    - run: |
        echo "[${{ steps.cache.outputs.cache-hit }}] $(cat other/set.csv)" >> "$TRACE"
        for folder in . "$PIP_CACHE_DIR" "$HF_HUB_CACHE"; do
          mkdir -p "$folder"; head -c 1M /dev/urandom > "$folder/big"
        done
"""


@pytest.fixture
def scratch(project):
    project.publish("acme/data", {"set.csv": "rows"})
    project.steps(_STEPS)
    return project.folder / "scratch"


def cached_megabytes(project, **env):
    report = json.loads(project.roost("du", "--json", **env).stdout)
    return report["budgets"]["cache-budget"]["used"] // MB


def test_caches_are_private_in_scratch_and_are_found_after_the_setting_goes(project, scratch):
    budgets(project, scratch=scratch)
    project.run()
    (cache,) = scratch.iterdir()
    assert du(project.roost_home) < MB
    assert cache.stat().st_mode & 0o777 == 0o700
    assert cached_megabytes(project) == 3
    budgets(project)
    assert cached_megabytes(project) == 3
    copy = shutil.copytree(project.roost_home, project.folder / "copy", symlinks=True)
    assert cached_megabytes(project, ROOST_HOME=str(copy)) == 0
    assert "cache packages/trusted/pip" in project.roost("prune", "--all").output
    assert os.listdir(scratch) == []


def test_what_was_cached_in_the_home_is_still_used_and_pruned(project, scratch):
    project.run("--var=KEY=old")
    budgets(project, scratch=scratch)
    shutil.rmtree(project.mirror / "acme")
    project.run("--var=KEY=old")
    project.run("--var=KEY=new")
    assert project.trace == ["[] rows", "[true] rows", "[false] rows"]
    assert [entry.name for entry in scratch.glob("*/entries/*/*")] == ["k-new"]
    assert cached_megabytes(project) == 6
    budgets(project, cache="1K", scratch=scratch)
    project.roost("prune")
    assert cached_megabytes(project) == 0


def test_caches_recover_from_a_purge_of_scratch(project, scratch):
    budgets(project, scratch=scratch)
    project.run()
    for folder, _, names in os.walk(scratch):
        for name in set(names) - {"entry.json"}:
            os.unlink(f"{folder}/{name}")
    project.run()
    project.run()
    assert project.trace == ["[] rows", "[] rows", "[true] rows"]


def test_a_cache_folder_that_another_user_made_is_refused(tmp_path):
    if os.getuid():
        pytest.skip("only root can be two users")
    (theirs := tmp_path / "cache-0").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        tmp_path.chmod(0o777)
        os.seteuid(65534)
        try:
            with pytest.raises(RoostError, match="is another user's"):
                link_caches(tmp_path / "own", theirs.relative_to(tmp_path))
        finally:
            os.seteuid(0)
