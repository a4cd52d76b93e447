import os
import subprocess

from roost.sources.ancestry import rank_commits
from tests.project import git


def commit(folder, date, *parents):
    tree = git(folder, "hash-object", "-wt", "tree", os.devnull)
    person = f"A <a@example.com> {date} +0000"
    lines = [f"tree {tree}", *(f"parent {sha}" for sha in parents), f"author {person}"]
    text = "\n".join([*lines, f"committer {person}", "", "Change"])
    command = ["git", "-C", folder, "hash-object", "-wt", "commit", "--stdin"]
    return subprocess.check_output(command, input=text, text=True).strip()


def test_a_commit_ranks_after_its_ancestors_though_dates_are_equal_or_skewed(tmp_path):
    git(tmp_path, "init", "-q")
    line = []
    for date in (500, 500, 500, 100, 4_000_000_000, 600):
        line.append(commit(tmp_path, date, *line[-1:]))
    side = commit(tmp_path, 700, line[0])
    line.append(commit(tmp_path, 1, side, line[-1]))
    ranks = rank_commits(tmp_path, [side, *line])
    assert sorted(ranks, key=ranks.get) == [*line[:4], side, *line[4:]]
    assert rank_commits(tmp_path, [line[3]]) == {line[3]: ranks[line[3]]}


def test_what_is_no_commit_there_has_no_rank(tmp_path):
    git(tmp_path, "init", "-q")
    sha = commit(tmp_path, 500)
    assert list(rank_commits(tmp_path, [sha, "1" * 40, "--all", ""])) == [sha]
    assert rank_commits(tmp_path / "gone", [sha]) == {}
