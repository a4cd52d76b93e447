"""Freezing the working trees that people really have."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from roost.store.files import tree_size
from tests.project import git, wait_until, write
from tests.real_parts import program

FILES = "git -c core.quotePath=false ls-files | grep -av ^.github | xargs"


@pytest.fixture(autouse=True)
def workflow(project):
    project.steps(f"- uses: actions/checkout@v4\n- run: {FILES} >> $TRACE")


def test_every_kind_of_change_arrives(project):
    for name in ("to-folder", "to-file/a", "to-link/a", "unstaged", "untracked-again", "tool"):
        project.write(name, name)
    project.commit()
    (project.root / "to-folder").unlink()
    project.write("to-folder/a", "")
    shutil.rmtree(project.root / "to-file")
    project.write("to-file", "")
    shutil.rmtree(project.root / "to-link")
    (project.root / "to-link").symlink_to("to-folder")
    project.git("rm", "--cached", "untracked-again")
    (project.root / "unstaged").unlink()
    (project.root / "tool").chmod(0o755)
    project.write("intended", "text")
    project.git("add", "-N", "intended")
    for name in ("-n", ":(glob)*", "new\nline", " tab\t", os.fsdecode(b"latin-\xe9")):
        project.write(name, "odd")
    project.steps("[uses: actions/checkout@v4, run: 'git rev-parse HEAD^{tree} >> $TRACE']")
    project.run()
    project.git("add", "-A")
    assert project.trace == [project.git("write-tree")]


def test_a_merge_in_conflict_runs_as_it_stands(project):
    project.commit()
    project.git("branch", "other")
    for branch in ("other", "main"):
        project.git("checkout", "-q", branch)
        project.write("both", branch)
        project.commit()
    project.workflow(
        (project.root / ".github/workflows/ci.yml").read_text().replace("push", "pull_request")
    )
    output = project.roost("run", "--event", "pull_request", "--base", "other").output
    assert "does not merge cleanly" in output
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "other")
    project.run("--event", "pull_request")
    assert project.trace == ["both", "both"]


@pytest.mark.parametrize("event", ["push", "pull_request"])
def test_a_branch_without_commits_runs_beside_others(project, event):
    project.commit()
    project.git("checkout", "-q", "--orphan", "fresh")
    project.write("new", "")
    project.run("--event", event, "--force")
    assert project.trace == ["new"]


def test_a_submodule_that_git_status_ignores_is_at_the_commit_checked_out(project):
    library = project.publish("org/library", {"version": "1\n"})
    project.git("submodule", "add", "-q", library, "library")
    project.git("config", "submodule.library.ignore", "all")
    project.steps("""
        - {uses: actions/checkout@v4, with: {submodules: true}}
        - run: cat library/version >> $TRACE
    """)
    project.commit()
    git(project.write("library/version", "2\n").parent, "commit", "-qam", "Two")
    project.run()
    assert project.trace == ["2"]


def test_odd_files_are_passed_over(project, monkeypatch):
    project.write("tracked", "")
    project.commit()
    (project.root / "tracked").unlink()
    for name in ("tracked", "fifo"):
        os.mkfifo(project.root / name)
    monkeypatch.chdir(project.root)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    git(project.write("empty-repository/file", "").parent, "init", "-q")
    output = project.roost("run").output
    assert "empty-repository/ is a git repository of its own" in output
    assert "tracked (it is not a regular file)" in output
    assert project.trace == ["tracked"]


def test_unreadable_files_are_named_and_passed_over(project):
    project.commit()
    project.write("closed/file", "").parent.chmod(0)
    project.write("private", "x").chmod(0)
    project.write("open", "")
    command = [sys.executable, "-m", "roost", "run", "--env", f"TRACE={project.trace_file}"]
    if os.getuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root reads everything, and setpriv is not installed")
        command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *command]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    (project.root / "closed").chmod(0o700)
    assert "private (Permission denied)" in done.stdout + done.stderr
    assert "the folder closed/" in done.stdout + done.stderr
    assert project.trace == ["open"]


TRAINING = """
import itertools, os
for n in itertools.count():
    with open(f"out/{n}.tmp", "wb") as file:
        file.write(os.urandom(1000))
    os.rename(f"out/{n}.tmp", f"out/{n}.pt")
    if n > 20:
        os.unlink(f"out/{n - 20}.pt")
    with open("out/log", "a") as file:
        file.write("step")
    for name in ("out/last.pt", "tracked.pt"):
        with open(name, "wb") as file:
            file.write(os.urandom(500_000))
"""


def test_files_that_a_training_is_writing_do_not_stop_a_run(project):
    project.steps("[uses: actions/checkout@v4, run: git fsck && test -x out/edit && ls out/log]")
    (project.root / "tracked.pt").write_bytes(os.urandom(500_000))
    project.commit()
    project.write("out/edit", "").chmod(0o755)
    project.write("out/log", "")
    with subprocess.Popen([sys.executable, "-c", TRAINING], cwd=project.root) as training:
        try:
            for _ in range(4):
                project.run()
        finally:
            training.kill()


@pytest.mark.parametrize("is_repository", [True, False])
def test_large_untracked_data_is_named_by_plan_and_by_run(project, is_repository):
    project.write("src/code.py", "")
    project.commit()
    if not is_repository:
        shutil.rmtree(project.root / ".git")
    os.truncate(project.write("data/train/rows", ""), 60 * 10**6)
    for number in range(1000):
        project.write(f"src/images/{number}", "")
    (warning,) = json.loads(project.roost("plan", "--json").stdout)["warnings"]
    assert "data/ (60 MB)" in warning["message"]
    assert ("src/images/ (1,000 files)" if is_repository else "src/ (1,001") in warning["message"]
    assert not (project.roost_home / "sources").exists()
    project.write(".gitignore", "images")
    assert "data/ (60 MB); list data in .gitignore" in project.roost("run").output
    project.write(".gitignore", "images\ndata")
    assert "warning" not in project.roost("plan").output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_long_copy_is_announced_and_may_be_ended(project, ending):
    """A filter holds git up at the last file, and ends when git does."""
    project.commit()
    waiting = project.folder / "waiting"
    project.git("config", "filter.slow.process", f"touch '{waiting}'; cat > /dev/null")
    project.write("data/.gitattributes", "z filter=slow")
    project.write("data/a", "").write_bytes(os.urandom(500_000))
    os.truncate(project.write("data/z", ""), 60 * 10**6)
    with subprocess.Popen(
        [sys.executable, "-m", "roost", "run"],
        cwd=project.root,
        env=project.env,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        try:
            assert b"copies the untracked data/" in run.stdout.readline()
            wait_until(waiting.exists)
        finally:
            os.killpg(run.pid, ending)
    (pool,) = (project.roost_home / "sources").iterdir()
    assert tree_size(pool if ending == signal.SIGINT else pool / "objects") < 400_000
    (project.root / "data/z").unlink()
    project.run()
    assert project.trace == ["data/.gitattributes data/a"]


def test_large_files_that_are_being_written_go_to_git_lfs(project):
    program("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.pt")
    project.steps("""
        - {uses: actions/checkout@v4, with: {lfs: true}}
        - run: git lfs ls-files -n | grep edit && cat out/edit.pt >> $TRACE
    """)
    project.write("tracked.pt", "")
    project.commit()
    project.write("out/edit.pt", "weights\n")
    with subprocess.Popen([sys.executable, "-c", TRAINING], cwd=project.root) as training:
        try:
            project.run()
        finally:
            training.kill()
    assert project.trace == ["weights"]


def test_a_filter_that_fails_is_the_cause_that_is_given(project):
    project.commit()
    project.git("config", "filter.big.clean", "no-such-filter")
    project.git("config", "filter.big.required", "true")
    project.write(".gitattributes", "*.bin filter=big")
    project.write("new.bin", "x")
    assert "no-such-filter: " in project.roost("run", code=2).stderr


def test_dubious_ownership_comes_with_gits_remedy(project):
    project.commit()
    output = project.roost("run", code=2, GIT_TEST_ASSUME_DIFFERENT_OWNER="1").stderr
    assert "dubious ownership" in output
    assert "git config --global --add safe.directory" in output


def test_a_damaged_head_is_not_taken_for_an_empty_repository(project):
    head = project.commit()
    damaged = project.root / ".git/objects" / head[:2] / head[2:]
    damaged.unlink()
    write(damaged, "")
    assert head[2:] in project.roost("run", code=2).stderr


def test_a_sha256_repository_runs(project):
    shutil.rmtree(project.root / ".git")
    project.git("init", "-qb", "main", "--object-format=sha256")
    project.steps(f"""
        - {{uses: actions/checkout@v4, with: {{fetch-depth: 0}}}}
        - run: git fetch && echo ${{#GITHUB_SHA}} $({FILES}) >> $TRACE
    """)
    project.write("gone", "")
    project.run()
    project.commit()
    project.run()
    (project.root / "gone").rename(project.root / "new")
    project.run()
    assert project.trace == ["64 gone", "64 gone", "64 new"]
