"""Patterns for files, as @actions/glob reads them, and for artifacts' names."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from roost.errors import RoostError
from roost.worker.actions.builtins import Inputs
from roost.worker.actions.builtins.name_patterns import matches_name
from roost.worker.runtime import glob_tree
from roost.worker.runtime.globs import Glob


@pytest.fixture
def found(tmp_path):
    root = tmp_path / "work[1]"
    for name in ("top", "d/a", "d/sub/b", "x[0]", "x0"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "d/sub/loop").symlink_to("..")
    (root / "d/self").symlink_to("self")

    def find(lines):
        glob = Glob(lines.replace("ROOT", str(root)), str(root), "/home", Path, True)
        return " ".join(str(path.relative_to(root)) for path, _ in glob.files())

    return find


@pytest.mark.parametrize(
    ("lines", "files"),
    [
        ("d", "d/a d/sub/b"),
        ("*/", "d/a d/sub/b"),
        ("top/", ""),
        ("**\n!*/", "top x0 x[0]"),
        ("d\n!d/sub\nd/**/b", "d/a d/sub/b"),
        ("top\nd/a", "top d/a"),
        ("t*\nd/sub/b", "d/sub/b top"),
        ("**/?\n**/*0*\n!**/a\n!*]", "d/sub/b x0"),
        ("x[0]", "x0"),
        (r"x\[0\]", "x[0]"),
        (r"*\[0]", "x[0]"),
        ("x[[]0]", "x[0]"),
        ("x[^1]", "x0"),
        ("ROOT/t*", "top"),
    ],
)
def test_patterns_select_files(found, lines, files):
    assert found(lines) == files


@pytest.mark.parametrize("pattern", ["run-{}.*", "**/*-{}.log", "r??-{}.[a-z]og"])
def test_a_name_is_compared_with_few_of_many_patterns(tmp_path, monkeypatch, pattern):
    numbers = range(100, 400)
    for number in numbers:
        (tmp_path / f"run-{number}.log").touch()
    compare = Mock(wraps=glob_tree.fnmatchcase)
    monkeypatch.setattr(glob_tree, "fnmatchcase", compare)
    glob = Glob("\n".join(map(pattern.format, numbers)), str(tmp_path), "/home", Path, True)
    assert len(list(glob.files())) == len(numbers) == compare.call_count


@pytest.mark.parametrize("lines", ["a\0b", "\ud800"])
def test_a_path_that_cannot_exist_is_refused(found, lines):
    with pytest.raises(RoostError, match="a path may not"):
        found(lines)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("dist-*", "dist-a dist-b dist-12"),
        ("!dist-?", "dist-12 log.txt"),
        ("{dist-{a,b},log.*}", "dist-a dist-b log.txt"),
        ("dist-@(a|12)", "dist-a dist-12"),
        ("dist-+([0-9])", "dist-12"),
        ("dist-[!a]", "dist-b"),
        ("log?(.txt)", "log.txt"),
    ],
)
def test_patterns_select_names(pattern, names):
    every = ("dist-a", "dist-b", "dist-12", "log.txt")
    assert " ".join(name for name in every if matches_name(pattern, name)) == names


@pytest.mark.parametrize(
    ("ref", "version"),
    [("v4", (4, 99)), ("v4.3.1", (4, 3)), ("main", (99, 99)), ("4cec3d8aa0", (99, 99))],
)
def test_the_version_of_a_built_in_action_is_read_from_its_ref(ref, version):
    assert Inputs({}, ref).version == version
