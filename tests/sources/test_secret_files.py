"""What stays out of a snapshot."""

import os
import shutil

import pytest

from tests.project import git

SECRET = "TOKEN=hunter2\n"
FORGE = '[[serve.forge]]\nname = "f"\nkind = "github"\n'


@pytest.fixture(autouse=True)
def workflow(project):
    project.steps("""
        - uses: actions/checkout@v4
        - run: git ls-files | grep -v ^.github | xargs -r grep -H '' >> $TRACE
    """)
    project.commit()
    project.write("edit", "kept\n")


def assert_kept_out(project, *others):
    assert sorted(project.trace) == sorted(["edit:kept", *others])
    (pool,) = (project.roost_home / "sources").iterdir()
    listing = git(pool, "cat-file", "--batch-all-objects", "--batch-check").splitlines()
    blobs = [git(pool, "cat-file", "blob", line.split()[0]) for line in listing if " blob " in line]
    assert "kept" in blobs
    assert not any("hunter2" in blob for blob in blobs)


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_secret_file_stays_out_under_any_name(project, is_repository):
    if not is_repository:
        shutil.rmtree(project.root / ".git")
    real = project.write("conf/[real].env", SECRET)
    (project.root / "link.env").symlink_to(real)
    os.link(real, project.root / "second-name")
    project.write(".secrets", SECRET)
    project.write("sub/.secrets", SECRET)
    project.write(".secrets.baseline", "plain\n")
    project.run("--secret-file", "conf/../link.env")
    assert_kept_out(project, ".secrets.baseline:plain")


def test_the_files_that_the_configuration_names_stay_out(project):
    for name in ("production.env", "served.env", "token", "hook"):
        project.write(name, SECRET)
    config = project.write(
        "roost.toml",
        f'''[environments.production]\nsecret-file = "production.env"\nsecrets.A = "hunter2"
{FORGE}token-file = "{project.root}/token"\nwebhook-secret-file = "~/../my repo/hook"
[[serve.repository]]\nname = "a/b"\nsecret-file = "served.env"\n''',
    )
    project.run(ROOST_CONFIG=str(config))
    assert_kept_out(project)


@pytest.mark.parametrize("staged", [False, True])
def test_a_tracked_secret_file_is_checked_out_as_it_was_committed(project, staged):
    project.write(".env", "TOKEN=\n")
    project.commit()
    project.write(".env", SECRET)
    if staged:
        project.git("add", ".env")
    project.run("--secret-file", ".env")
    assert_kept_out(project, ".env:TOKEN=")


def test_a_committed_secret_file_is_left_out_with_a_warning(project):
    project.write(".env", SECRET)
    project.commit()
    warning = ".env is left out, but it is committed"
    assert warning in project.roost("plan", "--secret-file", ".env").output
    assert warning in project.roost("run", "--secret-file", ".env").output
    assert project.trace == ["edit:kept"]


@pytest.mark.parametrize("undone", [False, True])
def test_a_secret_file_that_was_staged_stays_out_of_the_pool(project, undone):
    project.write(".secrets", SECRET)
    project.git("add", ".secrets")
    if undone:
        project.git("reset")
    project.run()
    assert_kept_out(project)


@pytest.mark.parametrize("name", [".secrets", "named.env"])
def test_a_secret_file_that_was_staged_and_is_now_ignored_stays_out_of_the_pool(project, name):
    project.write(name, SECRET)
    project.git("add", name)
    project.git("reset")
    project.write(".git/info/exclude", name)
    project.run(*["--secret-file", name] if name != ".secrets" else [])
    assert_kept_out(project)


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_committed_file_with_the_content_of_a_secret_file_is_not_lost(project, is_ignored):
    project.write(".git/info/exclude", ".secrets" if is_ignored else "")
    project.write("example.env", "TOKEN=\n")
    project.commit()
    project.write(".secrets", "TOKEN=\n")
    project.run()
    assert_kept_out(project, "example.env:TOKEN=")


def test_a_secret_file_alone_is_no_change(project):
    head = project.commit()
    project.write(".secrets", SECRET)
    project.run()
    assert head in next(project.roost_home.glob("runs/*/source.git/packed-refs")).read_text()


@pytest.mark.parametrize("scratch", ["scratch", "."])
def test_roosts_own_folders_stay_out(project, scratch):
    (project.folder / "link").symlink_to(project.root)
    project.roost_home = project.folder / "link/.roost"
    project.env["ROOST_HOME"] = str(project.roost_home)
    project.config(f'[storage]\nscratch = "{scratch}"')
    project.steps("""
        - uses: actions/checkout@v4
        - run: git ls-files | grep -v ^.github >> $TRACE; touch ../kept; exit 1
    """)
    for _ in range(2):
        assert "warning" not in project.roost("run", code=1).output
    assert project.trace == ["edit", "edit"]
