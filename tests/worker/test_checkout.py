import shutil
from base64 import b64encode

import pytest

from tests.ports import free_port
from tests.project import git, write
from tests.real_parts import program


def fingerprint(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_checkout_gives_the_working_tree_and_leaves_the_users_untouched(project):
    for name in ("changed", "deleted"):
        project.write(name, "old")
    project.write(".gitignore", "ignored")
    project.commit("First")
    (project.root / "deleted").unlink()
    for name in ("changed", "ignored", "néw file"):
        project.write(name, "new")
    project.steps("""
        - {uses: actions/checkout@v4, with: {fetch-depth: 0}}
        - run: |
            echo * "$(cat changed) [$(git status --porcelain)] $(git branch --show-current)" >> "$TRACE"
            test "$(git rev-parse HEAD)" = "$GITHUB_SHA"; git log --format=%s >> "$TRACE"
            git -c user.name=x -c user.email=x@x commit --allow-empty -m Mine; git push
    """)
    before = fingerprint(project.root)
    project.run()
    assert project.trace == ["changed néw file new [] main", "Uncommitted changes", "First"]
    assert fingerprint(project.root) == before


@pytest.mark.parametrize(("depth", "facts"), [(1, "1 []"), (2, "2 []"), (0, "4 [v1]")])
def test_fetch_depth_cuts_history_and_tags(project, depth, facts):
    project.commit()
    project.git("tag", "v1")
    project.steps(f"""
        - {{uses: actions/checkout@v4, with: {{fetch-depth: {depth}}}}}
        - run: echo "$(git rev-list --count HEAD) [$(git tag)]" >> "$TRACE"
        - run: git fetch --unshallow || true; git rev-list --count HEAD >> "$TRACE"
    """)
    for _ in range(3):
        project.commit()
    project.run()
    assert project.trace == [facts, "4"]


def test_a_pull_request_is_the_merge_of_the_branch_into_its_base(project):
    project.workflow("""
        on: {pull_request: {branches: [main], paths: ['*.py']}}
        jobs:
          a:
            if: github.event.pull_request.base.repo.full_name == 'up/stream' && !github.event.pull_request.draft
            runs-on: ubuntu-latest
            steps:
              - {uses: actions/checkout@v4, with: {fetch-depth: 0}}
              - run: |
                  git fetch origin main
                  echo $GITHUB_REF $GITHUB_HEAD_REF * $(git diff --name-only origin/main...HEAD) >> "$TRACE"
              - {uses: actions/checkout@v4, with: {ref: '${{ github.event.pull_request.head.sha }}'}}
              - run: echo * >> "$TRACE"
    """)
    project.commit()
    project.git("branch", "feature")
    project.write("later.txt", "")
    project.commit()
    project.git("checkout", "-q", "feature")
    project.write("mine.py", "")
    project.commit()
    project.run("--event", "pull_request", "--repository", "up/stream", "--base", "main")
    assert project.trace == ["refs/pull/1/merge feature later.txt mine.py mine.py", "mine.py"]


def test_ref_path_sparse_and_other_repositories(project):
    project.publish("acme/data", {"set.csv": "rows"})
    project.write("a/one", "1")
    project.write("b/two", "2")
    project.commit()
    project.git("tag", "old")
    project.write("a/one", "changed")
    project.steps("""
        - {uses: actions/checkout@v4, with: {ref: old, path: x, sparse-checkout: a}}
        - {uses: actions/checkout@v4, with: {repository: acme/data, path: y}}
        - run: echo */* "$(cat x/a/one)" >> "$TRACE"
        - {uses: actions/checkout@v4, with: {path: ../out}}
    """)
    assert "outside the workspace" in project.roost("run", code=1).output
    assert project.trace == ["x/a y/set.csv 1"]


def test_submodules_come_from_the_users_own_clones(project):
    inner = project.publish("acme/inner", {"deep": ""})
    outer = project.publish("acme/outer", {"shallow": ""})
    git(outer, "submodule", "add", str(inner), "inner")
    git(outer, "commit", "-qm", "Add inner")
    project.git("submodule", "add", str(outer), "lib")
    project.git("submodule", "update", "--init", "--recursive")
    project.steps("""
        - {uses: actions/checkout@v4, with: {submodules: recursive}}
        - run: echo lib/shallow* lib/inner/* >> "$TRACE"
    """)
    project.commit()
    shutil.rmtree(project.mirror / "acme")
    project.run()
    assert project.trace == ["lib/shallow lib/inner/deep"]


def test_a_plain_folder_runs_and_its_run_outlives_it(project):
    shutil.rmtree(project.root / ".git")
    project.write("file", "frozen\n")
    project.steps("[uses: actions/checkout@v4, run: cat file >> $TRACE]")
    project.run()
    (project.root / "file").unlink()
    project.roost("rerun")
    assert project.trace == ["frozen", "frozen"]


def test_without_clean_only_untracked_files_of_the_same_repository_stay(project):
    project.publish("acme/data", {"rows": ""})
    project.commit()
    project.git("tag", "empty")
    project.write("tracked", "")
    project.steps("""
        - uses: actions/checkout@v4
        - run: touch built
        - {id: old, uses: actions/checkout@v4, with: {ref: empty, clean: false}}
        - run: echo ${{ steps.old.outputs.ref }} * >> "$TRACE"
        - {uses: actions/checkout@v4, with: {repository: acme/data, clean: false}}
        - run: echo * >> "$TRACE"
    """)
    project.run()
    assert project.trace == ["empty built", "rows"]


def track_with_lfs(folder):
    program("git-lfs")
    git(folder, "lfs", "install", "--local")
    git(folder, "lfs", "track", "*.bin")


def test_lfs_files_come_from_the_users_checkout_if_they_are_asked_for(project):
    track_with_lfs(project.root)
    project.write("a/old.bin", "committed\n")
    project.write("b/other.bin", "elsewhere\n")
    project.commit()
    project.write("a/new.bin", "uncommitted\n")
    project.steps("""
        - uses: actions/checkout@v4
        - run: head -c 7 a/old.bin >> "$TRACE"; echo >> "$TRACE"
        - {uses: actions/checkout@v4, with: {lfs: true, sparse-checkout: a}}
        - run: cat */*.bin >> "$TRACE"; git status --porcelain >> "$TRACE"
    """)
    before = fingerprint(project.root)
    project.run()
    assert project.trace == ["version", "uncommitted", "committed"]
    assert fingerprint(project.root) == before


def test_another_repositorys_lfs_files_are_fetched_and_a_lost_one_is_named(project):
    data = project.publish("acme/data", {"README": ""})
    track_with_lfs(data)
    write(data / "set.bin", "rows\n")
    git(data, "add", "-A")
    git(data, "commit", "-qm", "Add data")
    project.steps("""
        - {uses: actions/checkout@v4, with: {repository: acme/data, lfs: true}}
        - run: cat set.bin >> "$TRACE"
    """)
    project.run()
    assert project.trace == ["rows"]
    shutil.rmtree(data / ".git/lfs/objects")
    assert "Error downloading object: set.bin" in project.roost("run", code=1).output


def test_a_failed_lfs_download_leaves_the_token_in_no_kept_workspace(project):
    track_with_lfs(project.root)
    project.write(
        "set.bin", f"version https://git-lfs.github.com/spec/v1\noid sha256:{0:064}\nsize 1\n"
    )
    server = project.env["ROOST_ACTIONS_URL"] = f"http://127.0.0.1:{free_port()}"
    project.steps("""
        - {uses: actions/checkout@v4, with: {lfs: true}, continue-on-error: true}
        - run: exit 1
    """)
    output = project.roost("run", "--secret", "GITHUB_TOKEN=sesame", code=1).output
    assert f"{server}/local/my-repo.git/info/lfs" in output
    assert list(project.roost_home.glob("work/**/.git/lfs"))
    assert project.stored_files_with(b64encode(b"x-access-token:sesame").decode()) == []
