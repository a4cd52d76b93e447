import shutil

import pytest

from tests.project import git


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
