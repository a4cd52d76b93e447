import os
import shutil
import time

import pytest

from roost.ci.state.mirror import Mirror
from tests.project import git, write


@pytest.mark.parametrize("has_merge_tree", [True, False], ids=["git 2.38", "an older git"])
def test_a_merge_has_both_sides_and_a_conflict_has_none(project, monkeypatch, has_merge_tree):
    project.write("file", "one\ntwo\nthree\nfour\n")
    start, tips = project.commit(), {}
    for branch, old, new in [("base", "one", "1"), ("clean", "four", "4"), ("clash", "one", "I")]:
        project.git("checkout", "-qb", branch, start)
        project.write("file", (project.root / "file").read_text().replace(old, new))
        tips[branch] = project.commit()
    mirror = Mirror(project.folder / "mirror.git", str(project.root), lambda: "")
    mirror.create()
    mirror.refresh(time.time())
    if not has_merge_tree:
        script = f'#!/bin/sh\n[ "$3" != merge-tree ] && exec {shutil.which("git")} "$@"\n'
        write(project.folder / "bin/git", script).chmod(0o755)
        monkeypatch.setenv("PATH", f"{project.folder / 'bin'}:{os.environ['PATH']}")

    merge = mirror.merge(tips["base"], tips["clean"])
    assert git(mirror.git_dir, "show", f"{merge}:file").split() == ["1", "two", "three", "4"]
    assert git(mirror.git_dir, "rev-parse", f"{merge}^@").split() == [tips["base"], tips["clean"]]
    assert mirror.merge(tips["base"], tips["clash"]) is None
