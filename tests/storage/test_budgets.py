"""What a budget deletes, what it never does, and what Roost says of it."""

import json
import os
import shutil

import pytest

from tests.project import wait_until, write
from tests.storage.homes import MB, add_run, an_hour_passes, budgets, du, fill, named, stored


def run_when_a_prune_is_due(project):
    an_hour_passes(project)
    return project.roost("run").stderr


def test_training_over_the_budget_costs_neither_its_checkpoint_nor_older_runs(project):
    budgets(project, runs="2M")
    add_run(project)
    write(project.folder / "site/torch/__init__.py", "__version__ = '2.1'")
    save = "open(os.environ['ROOST_CHECKPOINT_DIR'] + '/model.pt', 'wb').write(os.urandom(3 << 20))"
    program = write(project.folder / "train.py", f"import os, torch; {save}")
    an_hour_passes(project)
    training = project.roost("train", "script", program, PYTHONPATH=str(project.folder / "site"))
    assert "cannot meet runs-budget" in training.stderr
    trained = stored(project)[-1]
    said = run_when_a_prune_is_due(project)
    assert len(stored(project)) == 3 and named(project.roost_home, "model.pt")
    assert "cannot meet runs-budget = 2M" in said
    assert f"3.1 MB  checkpoints; copy out what you need, then: roost prune {trained}" in said
    assert "with its checkpoints" in project.roost("prune", trained).stdout
    assert len(stored(project)) == 2 and not named(project.roost_home, "model.pt")


@pytest.mark.parametrize("folder", ["out/ckpt", "~/ckpt", "$TRACE.ckpt"])
def test_a_failed_jobs_workspace_stays_if_training_was_told_to_save_there(project, folder):
    write(project.folder / "site/torch/__init__.py", "__version__ = '2.1'")
    project.write("train.py", "import os; open(os.environ['ROOST_CHECKPOINT_DIR'] + '/a.pt', 'w')")
    project.steps(f"""
        - uses: actions/checkout@v4
        - run: touch big; roost train --framework torch --checkpoint-dir {folder} script train.py
          env: {{PYTHONPATH: {project.folder / "site"}}}
        - run: exit 1
    """)
    run = project.run(code=1)["id"]
    budgets(project, runs="1K")
    project.roost("prune")
    assert named(project.folder, "a.pt")
    assert bool(named(project.folder, "big")) == ("TRACE" not in folder)
    project.roost("prune", run)
    assert bool(named(project.folder, "a.pt")) == ("TRACE" in folder)


@pytest.mark.parametrize("damage", ["none", "run.json", "folder"])
def test_checkpoints_go_only_when_they_are_asked_for(project, damage):
    run = project.roost_home / "runs" / add_run(project, checkpoint=1, workspace=1)
    add_run(project)
    if damage == "run.json":
        (run / "run.json").write_text("{")
    elif damage == "folder":
        shutil.rmtree(run)
        os.utime(project.roost_home / "work" / run.name, (0, 0))
    budgets(project, runs="1K")
    said = project.roost("prune", "--keep", "1", "--older-than", "30d").stdout
    assert f"Run {run.name} stays: it has checkpoints; add --checkpoints" in said
    assert named(project.roost_home, "model.pt") and not named(project.roost_home, "big")
    project.roost("prune", "--keep", "1", "--checkpoints")
    assert not os.listdir(project.roost_home / "work") and len(stored(project)) == 1


def test_an_empty_or_short_argument_deletes_no_run(project):
    run = add_run(project, checkpoint=1)
    for slip in ("", "2", run[-3:]):
        assert "too short" in project.roost("prune", slip, code=2).stderr
    project.roost("prune", run[-6:])
    assert stored(project) == []


def test_a_damaged_run_takes_along_its_workspaces_in_an_earlier_scratch_folder(project):
    budgets(project, scratch=project.folder / "scratch")
    run = add_run(project, workspace=1)
    (project.roost_home / "runs" / run / "run.json").unlink()
    budgets(project)
    assert "damaged" in project.roost("prune").stdout
    assert stored(project) == os.listdir(project.folder / "scratch") == []


def test_workspaces_go_before_runs_and_no_more_runs_than_help(project):
    small, failed = add_run(project), add_run(project, workspace=2)
    large, newer = add_run(project, artifact=2), add_run(project, artifact=2)
    newest = add_run(project)
    budgets(project, runs="5M")
    assert f"Deleted the workspaces of run {failed}" in project.roost("prune").stdout
    assert stored(project) == [small, failed, large, newer, newest]
    assert "no longer there" in project.roost("shell", failed, "-c", ":", code=2).output
    budgets(project, runs="3M")
    said = run_when_a_prune_is_due(project)
    assert stored(project)[:-1] == [small, failed, newer, newest]
    assert f"Pruned run {large} (2.2 MB, for runs-budget)" in said and "warning" not in said
    assert du(project.roost_home) <= 3 * MB
    assert "The automatic prune deleted run" in project.roost("show", large, code=2).output


def test_the_latest_workspace_outlasts_the_automatic_prune_and_no_run_goes_for_it(project):
    older = add_run(project, artifact=2)
    budgets(project, runs="3M")
    an_hour_passes(project)
    said = project.roost("run", "--var=WORKSPACE=2", code=1).stderr
    assert "the latest run's workspaces" in said and named(project.roost_home, "big")
    assert project.roost("prune").stderr == "" and not named(project.roost_home, "big")
    assert older in stored(project) and len(stored(project)) == 2


def test_the_checkpoints_of_a_lost_run_go_by_the_name_that_the_warning_gives(project):
    run = add_run(project, checkpoint=1)
    shutil.rmtree(project.roost_home / "runs" / run)
    os.utime(project.roost_home / "work" / run, (0, 0))
    budgets(project, runs="500K")
    assert f"then: roost prune {run}" in project.roost("prune").stderr
    project.roost("prune", run)
    assert not named(project.roost_home, "model.pt")


def test_history_is_still_bounded_while_a_checkpoint_exceeds_the_budget(project):
    trained = add_run(project, checkpoint=4)
    _, second, newest = add_run(project, artifact=2), add_run(project, artifact=2), add_run(project)
    budgets(project, runs="3M")
    assert "cannot meet runs-budget" in project.roost("prune").stderr
    assert stored(project) == [trained, second, newest]


def test_sources_count_and_go_with_the_last_run_that_needs_them(project):
    small, ids = add_run(project), []
    for _ in range(2):
        fill(project.root / "weights", 2)
        ids += [add_run(project), add_run(project)]
    budgets(project, runs="3M")
    plan = project.roost("prune", "--dry-run").stdout
    assert plan.count("Would delete run") == 2 and len(stored(project)) == 5
    project.roost("prune")
    assert stored(project) == [small, *ids[2:]] and du(project.roost_home) <= 3 * MB
    project.roost("rerun", ids[2])


def test_a_commit_that_a_run_names_stays_though_no_branch_leads_to_it(project):
    project.steps("[uses: actions/checkout@v4, run: 'git fetch origin ${{ vars.COMMIT }}']")
    project.commit()
    dropped = project.commit()
    project.git("reset", "-q", "HEAD^")
    project.run(f"--var=COMMIT={dropped}")
    project.roost("prune")
    project.roost("rerun")


def test_caches_go_by_last_use_and_the_users_own_count_but_stay(project):
    cache = project.roost_home / "cache"
    users = fill(cache / "huggingface/model", 1, age=300)
    older, newer = (fill(cache / f"entries/scope/{age}/files.tar", 1, age) for age in (200, 100))
    budgets(project, cache="2500K")
    assert "Deleted cache entries/scope/200" in project.roost("prune").stdout
    assert [file.exists() for file in (users, older, newer)] == [True, False, True]


def test_a_kept_run_is_marked_and_outlasts_every_prune(project):
    kept, other = add_run(project, workspace=1), add_run(project)
    project.roost("keep", kept)
    listed = json.loads(project.roost("runs", "--json").stdout)
    assert [(run["id"], run["kept"]) for run in listed] == [(other, False), (kept, True)]
    assert project.roost("runs").stdout.count("[kept]") == 1
    assert project.show(kept)["kept"] and "[kept]" in project.roost("show", kept).stdout
    budgets(project, runs="500K")
    assert f"roost keep --undo {kept}" in project.roost("prune").stderr
    project.roost("prune", "--all", "--older-than", "0m")
    project.roost("prune", kept, code=1)
    assert stored(project) == [kept]
    project.roost("shell", kept, "-c", "test -s big && git fsck")
    project.roost("keep", "--undo", kept)
    project.roost("prune", "--all")
    assert stored(project) == os.listdir(project.roost_home / "sources") == []


@pytest.mark.parametrize("scratch", ["", "shared", "roost/cache/scratch", "."])
def test_every_byte_counts_once(project, scratch):
    folder = project.folder / scratch if scratch else project.roost_home / "work"
    budgets(project, scratch=scratch and folder)
    run = add_run(project, checkpoint=3, artifact=1, workspace=2)
    project.roost("rerun", "--failed", code=1)
    for path in ("serve/hub/a+b/mirror.git/pack", "checkpoints/slurm-1-0/model.pt", "stray"):
        fill(project.roost_home / path, 0.1)
    os.link(fill(project.roost_home / "cache/packages/trusted/uv/wheel", 1), folder / "link")
    report = json.loads(project.roost("du", "--json").stdout)
    assert report["total"] == du(project.folder if scratch == "." else project.roost_home, folder)
    kinds = report["budgets"]["runs-budget"]["kinds"]
    assert [kinds[kind] // MB for kind in ("checkpoints", "workspaces", "runs")] == [6, 6, 2]
    assert f"3.1 MB  checkpoints  {folder / run}/ci+a/checkpoint" in project.roost("du").stdout
    budgets(project, runs="1K", cache="1K", scratch=scratch and folder)
    project.roost("prune")
    assert len(named(project.folder, "model.pt")) == 3


def test_what_is_not_this_homes_stays_in_a_shared_scratch_folder(project):
    scratch = project.folder / "scratch"
    budgets(project, runs="1M", scratch=scratch)
    add_run(project, workspace=1)
    foreign = ["data/set", "20200101-000000-abcdef/ci+a/1/file", ".abcdef.tmp/file"]
    for path in foreign:
        fill(scratch / path, 1)
        os.utime(scratch / path.partition("/")[0], (0, 0))
    said = project.roost("prune", "--all").stderr
    assert f"files that Roost does not delete, most in {scratch}" in said
    assert sorted(os.listdir(scratch)) == sorted(path.partition("/")[0] for path in foreign)


def test_a_home_spares_another_whose_scratch_folder_lies_in_it(project):
    budgets(project, scratch=project.folder / "other/work")
    run = add_run(project, workspace=1)
    os.utime(project.folder / "other/work" / run, (0, 0))
    project.roost("prune", ROOST_HOME=str(project.folder / "other"))
    assert named(project.folder, "big")


def test_pruning_a_copy_of_a_home_leaves_the_original(project):
    add_run(project, checkpoint=1)
    copy = shutil.copytree(project.roost_home, project.folder / "copy")
    project.roost("prune", "--all", ROOST_HOME=str(copy))
    assert named(project.roost_home, "model.pt") and not named(copy, "model.pt")


def test_what_a_detached_run_pruned_is_told_once_by_a_later_command(project):
    large = add_run(project, artifact=2)
    budgets(project, runs="1M")
    an_hour_passes(project)
    add_run(project, "--detach")
    wait_until((project.roost_home / "prune.news").exists)
    assert f"Pruned run {large}" in project.roost("runs").stderr
    assert project.roost("runs").stderr == ""
    assert f"The automatic prune deleted run {large}" in project.roost("du").stdout


def test_a_server_logs_what_was_pruned_after_a_run_without_a_terminal(project):
    large = add_run(project, artifact=2)
    budgets(project, runs="1M")
    an_hour_passes(project)
    server = project.start("serve", "--port", "0")
    add_run(project, "--detach")
    wait_until(lambda: f"Pruned run {large}" in server.log.read_text())


def test_a_run_that_the_forge_has_yet_to_hear_of_stays(project):
    run, newest = add_run(project, artifact=1), add_run(project)
    report = write(project.roost_home / "serve/hub/team+models/reports" / run, "{}")
    budgets(project, runs="600K")
    assert "has yet to report" in project.roost("prune").stderr
    report.unlink()
    project.roost("prune")
    assert stored(project) == [newest]
