"""The far side runs on the same source as a local run, and is sent only what it lacks."""

import json
import os
import shutil

from tests.project import git, wait_until, write
from tests.real_parts import program

CHECKOUT = """
    - uses: actions/checkout@v4
      with: {%s}
    - id: it
      run: |
        echo "facts=$(echo "$FACTS" $(%s))" >> "$GITHUB_OUTPUT"
      env:
        FACTS: ${{ github.sha }} ${{ github.ref }} ${{ github.repository }} ${{ github.actor }} ${{ github.event.before }} ${{ github.event.repository.default_branch }}
    """


def reports(laptop, command, options=""):
    laptop.steps(CHECKOUT % (options, command), "outputs:\n  facts: ${{ steps.it.outputs.facts }}")


def facts(laptop, *arguments):
    """What the far job reports, which must be what a local one does."""
    there, here = laptop.run(*arguments), laptop.locally("run", "--json", *arguments)
    assert there["jobs"][0]["outputs"] == here["jobs"][0]["outputs"]
    return there["jobs"][0]["outputs"]["facts"]


def test_edits_history_and_origin_are_as_in_a_local_run(laptop, far):
    reports(laptop, "git describe --tags; ls -F; cat edited", "fetch-depth: 0")
    for name in ("edited", "deleted"):
        laptop.write(name, "old")
    laptop.write(".gitignore", "ignored\n")
    laptop.commit()
    laptop.git("tag", "-am", "One", "v1")
    laptop.git("remote", "add", "origin", "https://me:hunter2@example.com/lab/model.git")
    laptop.git("update-ref", "refs/remotes/origin/trunk", "HEAD")
    laptop.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    laptop.git("switch", "-qc", "topic")
    laptop.commit()
    laptop.write("edited", "new")
    laptop.write("ignored", "")
    laptop.write("a é/tool", "").chmod(0o755)
    (laptop.root / "link").symlink_to("edited")
    (laptop.root / "deleted").unlink()
    status = laptop.git("status", "--porcelain")

    seen = facts(laptop, "-C", "a é")
    assert "refs/heads/topic lab/model" in seen and "trunk v1-2-" in seen
    assert seen.endswith("edited link@ new")
    assert "refs/pull/1/merge" in facts(laptop, "--event", "pull_request", "--force")
    assert laptop.git("status", "--porcelain") == status
    assert "hunter2" not in next(far.roost_home.glob("mirrors/*/git/*/config")).read_text()

    laptop.git("switch", "-qf", "--detach", "v1")
    assert facts(laptop).endswith("deleted edited link@ old")


def test_only_what_is_lacking_is_sent(laptop, far):
    def sent():
        before = far.network.bytes_up
        laptop.roost("plan")
        return far.network.bytes_up - before

    laptop.steps("- run: ':'")
    for number in range(150):
        laptop.write(f"committed/{number}", os.urandom(2000).hex())
    laptop.commit()
    text = os.urandom(300_000).hex()
    laptop.write("untracked", text)
    far.network.cut_after_bytes = 200_000
    assert sent() > 600_000
    assert sent() < 10_000
    laptop.write("untracked", f"{text} and more")
    assert sent() < 10_000
    assert (far.mirror / "untracked").read_text() == f"{text} and more"
    laptop.commit()
    shutil.rmtree(laptop.roost_home / "sources")
    assert sent() < 10_000


def test_a_plain_folder_and_an_unborn_branch_work(laptop):
    reports(laptop, "cat file")
    laptop.write("file", "unborn")
    laptop.write(".gitignore", "ci.yml\n")
    assert facts(laptop).endswith("unborn")
    shutil.rmtree(laptop.root / ".git")
    laptop.write("file", "plain")
    assert facts(laptop).endswith("plain")


def test_a_worktree_of_a_shallow_partial_clone_works_and_can_be_deepened(laptop):
    reports(laptop, "git rev-list --count HEAD; cat file", "fetch-depth: 0")
    for text in ("one", "two", "three"):
        laptop.write("file", text)
        laptop.commit()
    laptop.git("config", "uploadpack.allowFilter", "true")
    laptop.git("config", "uploadpack.allowAnySHA1InWant", "true")
    clone, worktree = laptop.folder / "clone", laptop.folder / "worktree"
    git(laptop.folder, "clone", "--depth=1", "--filter=blob:none", laptop.root.as_uri(), clone)
    git(clone, "worktree", "add", "-b", "topic", worktree)
    assert facts(laptop, "-C", str(worktree)).endswith("1 three")
    git(clone, "fetch", "--unshallow")
    assert facts(laptop, "-C", str(worktree)).endswith("3 three")
    git(worktree, "reset", "--hard", "HEAD~2")
    assert facts(laptop, "-C", str(worktree)).endswith("one")


def test_submodules_and_large_files_need_no_server(laptop, far):
    program("git-lfs")
    library = laptop.publish("lab/library", {"code": "from the library"})
    laptop.git("submodule", "add", str(library), "library")
    laptop.git("lfs", "install", "--local")
    laptop.write(".gitattributes", "*.bin filter=lfs -text\n")
    laptop.write("committed.bin", "large")
    reports(laptop, "cat library/code *.bin", "submodules: true, lfs: true")
    laptop.commit()
    laptop.write("new.bin", "r still")
    write(laptop.root / "library/edit", "for a training")
    assert facts(laptop).endswith("from the librarylarger still")
    assert (far.mirror / "library/edit").read_text() == "for a training"
    assert (far.mirror / "committed.bin").read_text() == "large"


def test_commands_at_once_each_run_their_own_files(laptop, far):
    laptop.steps('- uses: actions/checkout@v4\n- run: echo "$NAME $(cat file)" >> "$TRACE"')
    # Each has frozen its files, and waits at the login until the other has too.
    far.login_script.write_text(f"until [ -e {far.folder}/go ]; do sleep 0.05; done")
    started = []
    for name in ("one", "two"):
        laptop.write("file", name)
        started.append(laptop.start("run", "--env", f"NAME={name}"))
        blob = laptop.git("hash-object", "file")
        wait_until(
            lambda blob=blob: list(laptop.roost_home.glob(f"sources/*/objects/*/{blob[2:]}"))
        )
    far.write("go", "")
    assert [process.wait(60) for process in started] == [0, 0]
    assert sorted(laptop.trace) == ["one one", "two two"]


def test_a_mirror_is_counted_and_goes_with_prune_all(laptop, far):
    laptop.steps("- run: ':'")
    laptop.run()
    usage = json.loads(laptop.roost("du", "--json").stdout)
    assert usage["budgets"]["runs-budget"]["kinds"]["mirrors"] > 0
    laptop.roost("keep")
    laptop.roost("prune", "--all")
    assert far.mirror.is_dir()
    laptop.roost("keep", "--undo")
    assert "Deleted mirror" in laptop.roost("prune", "--all").stdout
    assert os.listdir(far.roost_home / "mirrors") == []
    assert laptop.run()["status"] == "success"
