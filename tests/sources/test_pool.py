"""Sweeping a pool of frozen sources."""

import os
import shutil
from pathlib import Path

import pytest

from roost.sources import pool as pools
from roost.sources.pool import in_use, unreferenced
from roost.store.files import tree_size
from roost.store.home import Home
from tests.real_parts import program

SIZE = 300_000


@pytest.fixture
def home(project):
    project.steps("[uses: actions/checkout@v4, run: git fsck && cksum < model.bin >> $TRACE]")
    project.commit()
    return Home(project.roost_home)


def run_with_new_model(project, home, commit=False):
    (project.root / "model.bin").write_bytes(os.urandom(SIZE))
    if commit:
        project.commit()
        project.git("gc", "-q", "--prune=now")
    project.run()
    return home.run(home.run_ids()[0])


def snapshots(home):
    return [home.run(run_id).read_record().snapshot for run_id in home.run_ids()]


def the_pool(home):
    (pool,) = (home.root / "sources").iterdir()
    return pool


def assert_reruns(project, run):
    project.roost("rerun", run.id)
    assert project.trace[-1] in project.trace[:-1]


def test_only_the_files_of_deleted_runs_go(project, home):
    old, kept = (run_with_new_model(project, home) for _ in range(2))
    assert unreferenced(the_pool(home), snapshots(home)).size == 0
    shutil.rmtree(old.path)
    garbage = unreferenced(the_pool(home), snapshots(home))
    assert SIZE < garbage.size == garbage.remove() < 1.1 * SIZE
    assert_reruns(project, kept)


def test_a_pool_without_runs_goes_whole(project, home):
    shutil.rmtree(run_with_new_model(project, home).path)
    unreferenced(the_pool(home), []).remove()
    assert not list((home.root / "sources").iterdir())


def test_a_run_that_was_stored_after_the_measuring_is_spared(project, home):
    shutil.rmtree(run_with_new_model(project, home).path)
    garbage = unreferenced(the_pool(home), [])
    late = run_with_new_model(project, home)
    assert garbage.remove() > SIZE
    assert_reruns(project, late)


def test_a_starting_run_keeps_a_sweep_out_and_stops_one_under_way(project, home, monkeypatch):
    shutil.rmtree(run_with_new_model(project, home).path)
    pool, plan = the_pool(home), pools._plan
    garbage = unreferenced(pool, [])
    with in_use(pool):
        assert garbage.remove() == 0

    def plan_and_be_overtaken(*arguments):
        planned = plan(*arguments)
        project.run()
        return planned

    monkeypatch.setattr(pools, "_plan", plan_and_be_overtaken)
    garbage.remove()
    assert_reruns(project, home.run(home.run_ids()[0]))


def test_packs_that_the_checkout_has_replaced_go(project, home):
    first = run_with_new_model(project, home, commit=True)
    run_with_new_model(project, home, commit=True)
    assert unreferenced(the_pool(home), snapshots(home)).remove() > SIZE
    assert tree_size(the_pool(home)) < 2.2 * SIZE
    assert_reruns(project, first)


@pytest.mark.parametrize("renames", [0, 1, 2, 3, 100])
def test_a_pack_is_cut_down_to_what_is_needed_and_may_be_interrupted(
    project, home, monkeypatch, renames
):
    project.git("checkout", "-qb", "dropped")
    (project.root / "data").write_bytes(os.urandom(3 * SIZE))
    project.commit()
    project.git("checkout", "-q", "main")
    old = run_with_new_model(project, home, commit=True)
    project.git("branch", "-D", "dropped")
    project.run()
    shutil.rmtree(old.path)
    shutil.rmtree(project.root / ".git")
    rename, left = Path.rename, iter(range(renames))

    def rename_until_killed(path, target):
        next(left)
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_until_killed)
        try:
            unreferenced(the_pool(home), snapshots(home)).remove()
        except StopIteration:
            assert_reruns(project, home.run(home.run_ids()[0]))
    unreferenced(the_pool(home), snapshots(home)).remove()
    assert tree_size(the_pool(home)) < 1.2 * SIZE
    assert_reruns(project, home.run(home.run_ids()[0]))


def test_large_files_of_deleted_runs_go(project, home):
    program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.steps("""
        - {uses: actions/checkout@v4, with: {lfs: true}}
        - run: cksum < model.bin >> $TRACE
    """)
    old, kept = (run_with_new_model(project, home) for _ in range(2))
    shutil.rmtree(old.path)
    assert SIZE < unreferenced(the_pool(home), snapshots(home)).remove() < 1.1 * SIZE
    assert_reruns(project, kept)


def test_the_pool_of_a_shallow_clone_is_swept(project, home):
    project.commit()
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), project.folder / "shallow")
    project.root = project.folder / "shallow"
    old, kept = (run_with_new_model(project, home) for _ in range(2))
    shutil.rmtree(old.path)
    assert unreferenced(the_pool(home), snapshots(home)).remove() > SIZE
    assert_reruns(project, kept)
