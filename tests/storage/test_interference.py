"""Prunes that fail, are killed, or meet runs and other prunes."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from roost.cli.main import main
from roost.config import StorageSettings
from roost.sources.pool import in_use
from roost.storage.deletion import carry_out
from roost.storage.inventory import Inventory
from roost.storage.plan import Plan, Request
from roost.storage.pruning import pruning
from roost.store.home import Home
from roost.store.lease import Lease
from tests.project import ROOST, git, wait_until
from tests.storage.homes import AS_USER, add_run, an_hour_passes, budgets, fill, named, stored

KILLS = int(os.environ.get("ROOST_TEST_KILLS", "20"))
_CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"}


def as_user(project, *arguments):
    if AS_USER and subprocess.run([*AS_USER, "true"], capture_output=True).returncode:
        pytest.skip("this needs user namespaces")
    command = [*AS_USER, *ROOST, *arguments]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done


def files_in(*folders):
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_a_read_only_home_is_refused_and_left_whole(project):
    add_run(project, workspace=1)
    before = files_in(project.roost_home)
    subprocess.run(["chmod", "-R", "a-w", project.roost_home], check=True)
    done, looks = as_user(project, "prune", "--all"), as_user(project, "du")
    subprocess.run(["chmod", "-R", "u+w", project.roost_home], check=True)
    assert (done.returncode, looks.returncode) == (2, 0) and "read-only" in done.stderr
    assert files_in(project.roost_home) == before


def test_read_only_folders_like_those_of_go_modules_are_deleted(project):
    add_run(project, workspace=1)
    workspace = named(project.roost_home, "big")[0].parent
    for top in (project.roost_home / "cache/packages/trusted/go", workspace):
        module = fill(top / "mod/example@v1/go.mod", 0.01).parent
        for folder, mode in ((module, 0), (module.parent, 0o555), (top, 0o555)):
            folder.chmod(mode)
    assert as_user(project, "prune", "--all").returncode == 0
    assert not named(project.roost_home, "mod") and stored(project) == []


@pytest.mark.parametrize("locked", ["work", "sources/*", "cache/entries/scope"])
def test_what_cannot_be_deleted_is_reported_and_the_next_prune_finishes(project, locked):
    add_run(project, workspace=1)
    fill(project.roost_home / "cache/entries/scope/key/files.tar", 0.1)
    [folder] = project.roost_home.glob(locked)
    folder.chmod(0o555)
    done = as_user(project, "prune", "--all")
    folder.chmod(0o755)
    assert done.returncode == 1 and "roost: cannot delete" in done.stderr
    add_run(project)
    assert as_user(project, "prune", "--all").returncode == 0
    for emptied in ("runs", "work", "sources", "cache/entries/scope"):
        assert os.listdir(project.roost_home / emptied) == []


def test_a_failing_automatic_prune_warns_and_the_run_succeeds(project):
    add_run(project)
    an_hour_passes(project)
    (project.roost_home / "pruning").write_text("in the way of the lock")
    assert "warning: the automatic prune failed" in project.roost("run").stderr


def test_a_prune_frees_a_disk_that_has_no_room_for_its_lock(project):
    project.steps("- run: head -c 1M /dev/zero > big; exit 1")
    project.roost_home.mkdir()
    script = """
        mount -t tmpfs -o size=4M,nr_inodes=500 none "$ROOST_HOME" || exit 77
        "$@" run
        cat /dev/zero > "$ROOST_HOME/filler"
        while mktemp -p "$ROOST_HOME"; do :; done > /dev/null
        "$@" prune --all && ls "$ROOST_HOME/runs" | wc -l
    """
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *ROOST]
    if subprocess.run([*command[:2], "true"], capture_output=True).returncode:
        pytest.skip("this needs user namespaces")
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip("a tmpfs cannot be mounted here")
    assert done.returncode == 0 and done.stdout.endswith("\n0\n"), done.stdout + done.stderr


def test_a_run_does_not_wait_for_a_prune_and_a_second_prune_does(project):
    add_run(project)
    an_hour_passes(project)
    with pruning(Home(project.roost_home), pytest.fail):
        add_run(project)
        second = project.start("prune", "--all")
        wait_until(
            lambda: f"another prune to end: process {os.getpid()} on" in second.log.read_text()
        )
        assert len(stored(project)) == 2
    assert second.wait() == 0 and stored(project) == []


def test_what_comes_into_use_after_the_plan_is_spared(project):
    fill(project.root / "weights", 0.1)
    old, kept = add_run(project), add_run(project, workspace=1)
    entry = fill(project.roost_home / "cache/entries/scope/key/files.tar", 0.1)
    inventory = Inventory(Home(project.roost_home), StorageSettings())
    plan = Plan(inventory, Request(keep=0, caches=True))
    project.roost("keep", kept)
    fill(project.root / "weights", 0.1)
    started = add_run(project, "--detach", wait=1)
    assert [removal.name for removal in carry_out(plan) if removal.kind == "run"] == [old]
    project.release()
    project.roost("attach", started)
    assert entry.exists() and named(project.roost_home, "big")


@pytest.mark.parametrize("before_renaming", ["1", "the run"])
def test_a_run_that_is_kept_while_it_is_being_deleted_stays(project, monkeypatch, before_renaming):
    run, rename = add_run(project, checkpoint=1, workspace=1), Path.rename
    inventory = Inventory(Home(project.roost_home), StorageSettings())

    def keep_and_rename(path, target):
        if path.name == before_renaming.replace("the run", run):
            project.roost("keep", run)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", keep_and_rename)
    [removal] = carry_out(Plan(inventory, Request(keep=0, checkpoints=True)))
    assert "was kept" in removal.error and project.show(run)["kept"]
    assert bool(named(project.roost_home, "model.pt")) == (before_renaming == "1")


def test_no_workspace_goes_for_sources_that_a_starting_run_shields(project):
    weights = fill(project.root / "weights", 2)
    shutil.rmtree(project.roost_home / "runs" / add_run(project))
    weights.unlink()
    add_run(project, workspace=1)
    budgets(project, runs="2M")
    with in_use(*project.roost_home.glob("sources/*")):
        project.roost("prune")
    assert "Deleted the unreferenced sources" in project.roost("prune").stdout
    assert named(project.roost_home, "big")


@pytest.mark.parametrize("fate", ["interrupted", "its journal is lost", "given up"])
def test_a_run_stays_while_its_job_is_pending_in_slurm(slurm, project, fate):
    def pending():
        return subprocess.check_output(["squeue", "-h", "-tPD", "-o%i"], text=True).split()

    project.config("""
        [[runner]]
        name = "cluster"
        backend = "slurm"
        labels = ["ubuntu-latest"]
        sbatch = ["--hold"]
    """)
    project.steps("- run: ':'")
    coordinator = project.start("run")
    wait_until(lambda: len(pending()) == 2, explain=coordinator.log.read_text)  # and its follow-up
    try:
        coordinator.kill()
        coordinator.wait()
        [run] = stored(project)
        if fate == "its journal is lost":
            (project.roost_home / "runs" / run / "journal.jsonl").write_text("")
        elif fate == "given up":  # on a machine without Slurm's commands
            project.roost("cancel", PATH=str(project.home))
            assert project.show()["status"] == "cancelled"
        assert f"Run {run} stays: it is at work" in project.roost("prune", "--all").stdout
    finally:
        subprocess.run(["scancel", *sorted(pending(), key=int, reverse=True)], check=True)
    wait_until(lambda: project.roost("prune", "--all") and not stored(project))


@pytest.mark.parametrize("damaged", [None, "run.json", "journal.jsonl"])
def test_a_job_that_outlives_its_coordinator_is_left_alone(project, damaged):
    add_run(project)
    coordinator = project.start("run", "--var=WAIT=1")
    wait_until(lambda: project.trace)
    coordinator.kill()
    coordinator.wait()
    run = project.roost_home / "runs" / stored(project)[-1]
    saved = {run / damaged: (run / damaged).read_bytes()} if damaged else {}
    for file in saved:
        file.write_text("{")
    try:
        assert f"Run {run.name} stays: it is at work" in project.roost("prune", "--all").stdout
        for file, content in saved.items():
            file.write_bytes(content)
    finally:
        project.release()
    project.roost("attach", run.name)


def test_caches_stay_once_an_interrupted_run_is_taken_over(project):
    folder = Home(project.roost_home).run(add_run(project))
    folder.journal.write_text("")
    entry = fill(project.roost_home / "cache/entries/scope/key/files.tar", 0.1)
    plan = Plan(Inventory(Home(project.roost_home), StorageSettings()), Request(caches=True))
    assert plan.caches and Lease.take(folder)
    assert list(carry_out(plan)) == [] and entry.exists()
    shutil.rmtree(folder.path)


def test_a_workspace_stays_while_a_shell_is_open_in_it(project):
    run = add_run(project, workspace=1)
    wait = 'echo open >> "$TRACE"; until [ -e "$TRACE.go" ]; do sleep 0.1; done; test -s big'
    shell = project.start("shell", "-c", wait)
    try:
        wait_until(lambda: project.trace)
        assert f"Run {run} stays: it is at work" in project.roost("prune", "--all").stdout
    finally:
        project.release()
    assert shell.wait() == 0
    project.roost("prune", "--all")
    assert stored(project) == []


def prune_in_a_child(project, arguments, kill_at=None):
    """Kills it before its Nth change to a file or folder. Returns how many changes it made."""
    tally = project.folder / "changes"
    if not (child := os.fork()):
        try:
            changes = itertools.count()

            def count(event, _):
                if event in _CHANGES and next(changes) == kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)

            os.environ.update(project.env)
            sys.argv = ["roost", "prune", *arguments]
            sys.addaudithook(count)
            code = main()
            tally.write_text(str(next(changes)))
            os._exit(code)
        finally:
            os._exit(99)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code == (0 if kill_at is None else -signal.SIGKILL)
    return int(tally.read_text())


@pytest.mark.parametrize("arguments", [(), ("--all",)])
def test_a_killed_prune_leaves_all_usable_and_the_next_one_finishes(project, arguments):
    home, scratch = project.roost_home, project.folder / "scratch"
    budgets(project, runs="3M", cache="1M", scratch=scratch)
    add_run(project, checkpoint=1, workspace=1)
    for sizes in ({"artifact": 1, "workspace": 1}, {"artifact": 1}, {}):
        fill(project.root / "weights", 0.1)
        add_run(project, **sizes)
    for age, name in itertools.product((1, 2), "abc"):
        fill(home / f"cache/entries/scope/{age}/{name}", 0.2, 100 * age)
    wholes = [*home.glob("runs/*"), *home.glob("cache/entries/*/*"), *scratch.glob("*/*/*")]
    contents = {folder: files_in(folder) for folder in wholes}
    backups = {top: shutil.copytree(top, f"{top}.saved", symlinks=True) for top in (home, scratch)}

    def what_is_left():
        return files_in(scratch, *(home / name for name in ("runs", "cache", "sources")))

    changes = prune_in_a_child(project, arguments)
    finished = what_is_left()
    assert len(stored(project)) == (0 if arguments else 3)
    for point in random.Random(12).sample(range(changes), min(KILLS, changes)):
        for top, backup in backups.items():
            shutil.rmtree(top)
            shutil.copytree(backup, top, symlinks=True)
        prune_in_a_child(project, arguments, kill_at=point)
        for folder in filter(os.path.exists, wholes):
            assert files_in(folder) == contents[folder], point
        for source in home.glob("runs/2*/source.git"):
            git(source, "rev-list", "--objects", "--all")
        prune_in_a_child(project, arguments)
        assert what_is_left() == finished, point
