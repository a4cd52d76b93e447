"""What `--freeze` copies, and what a Python that has the copies on its PYTHONPATH then sees."""

import os
import shutil
import subprocess
import sys

import pytest

from roost.errors import RoostError
from roost.sources import code_copy
from roost.sources.changes import PrivatePaths
from roost.sources.code_stamps import changed_files, write_stamps
from tests.project import git, write
from tests.training.steps import horovod_python


class Checkout:
    def __init__(self, folder, python):
        self.root, self.code, self.python = folder / "my repo", folder / "code", python
        self.root.mkdir()
        self.code.mkdir()
        git(self.root, "init", "-qb", "main")

    def write(self, files):
        for path, text in files.items():
            write(self.root / path, text)

    def listed(self, folder="", scripts=(), outputs=()):
        scripts, outputs = ([self.root / path for path in paths] for paths in (scripts, outputs))
        files = code_copy.files_to_freeze(self.root / folder, scripts, outputs, PrivatePaths())
        return {os.path.relpath(file, self.root) for file in files}

    def freeze(self, folder=""):
        files = [self.root / path for path in self.listed(folder)]
        code_copy.write_copies(files, self.root / folder, self.code)

    def run(self, *arguments, folder="", path=(), code=0):
        env = os.environ | {"PYTHONPATH": ":".join(map(str, [self.code, *path]))}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            [self.python, *arguments], cwd=self.root / folder, env=env, capture_output=True
        )
        assert done.returncode == code, done.stderr.decode()
        return (done.stdout + done.stderr).decode()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path, sys.executable)


@pytest.fixture(params=["own", "oldest"])
def frozen(request, tmp_path):
    python = sys.executable if request.param == "own" else horovod_python()
    return Checkout(tmp_path, python)


SHOWING = """
    import sys, pathlib, helper, pkg.inner, loose.part
    here = pathlib.Path(__file__).parent
    assert (here / "conf.yaml").exists()
    print(helper.WORD, pkg.inner.WORD, loose.part.WORD, open(here / "conf.yaml").read(), sys.argv[1:])
    print((here / "conf.yaml").read_text(), (here / "data/set.txt").read_text())
    (pathlib.Path(helper.__file__).parent / "new/deep").mkdir(parents=True)
    (here / "new/deep/result").write_text("done")
"""


@pytest.mark.parametrize("how", [["main.py"], ["-m", "main"]])
@pytest.mark.parametrize("change", ["edited", "removed"])
def test_code_is_as_it_was_and_data_and_outputs_are_the_users(frozen, how, change):
    old = dict.fromkeys(["sub/helper.py", "sub/pkg/inner.py", "sub/loose/part.py"], "WORD = 'old'")
    old |= {"sub/main.py": SHOWING, "sub/pkg/__init__.py": "", "sub/conf.yaml": "old"}
    frozen.write(old | {".gitignore": "data/", "sub/data/set.txt": "stale"})
    frozen.freeze("sub")
    frozen.write(dict.fromkeys(old, "WORD = 'new'") | {"sub/data/set.txt": "fresh"})
    for path in old if change == "removed" else ():
        (frozen.root / path).unlink()
    for path in ("sub/pkg", "sub/loose") if change == "removed" else ():
        (frozen.root / path).rmdir()
    assert frozen.run(*how, "x", folder="sub") == "old old old old ['x']\nold fresh\n"
    assert (frozen.root / "sub/new/deep/result").read_text() == "done"
    assert not list(frozen.root.rglob("*.pyc"))


def test_children_and_other_ways_into_the_checkout_are_frozen_too(frozen, tmp_path):
    main = """
        import importlib.util, inspect, multiprocessing, pickle, subprocess, sys, lib
        def work(): return "old " + lib.WORD
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work), flush=True)
            subprocess.run([sys.executable, "other.py"], check=True)
            spec = importlib.util.spec_from_file_location("other", "other.py")
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
            assert '"old "' in inspect.getsource(work)
            assert pickle.loads(pickle.dumps(open)) is open
    """
    files = {"main.py": main, "src/lib.py": "WORD = 'old'", "other.py": "print('old')"}
    frozen.write(files)
    frozen.freeze()
    frozen.write(dict.fromkeys(files, "WORD = 'new'"))
    (tmp_path / "link").symlink_to(frozen.root)
    assert frozen.run("main.py", path=[tmp_path / "link/src"]).split() == ["old"] * 4


def test_a_traceback_has_the_users_paths_and_the_frozen_lines(frozen):
    frozen.write({"main.py": "import helper", "helper.py": "1 / 0  # as it was"})
    frozen.freeze()
    frozen.write({"helper.py": "pass"})
    shown = frozen.run("main.py", code=1)
    assert f'"{frozen.root}/helper.py", line 1' in shown
    assert "# as it was" in shown


def test_what_the_program_changes_it_reads_back_in_every_attempt(frozen):
    changing = """
        import os, shutil
        open("log.txt", "a").write("+1")
        open("state.tmp", "w").write("5")
        os.replace("state.tmp", "state.json")
        shutil.rmtree("out")
    """
    reading = "import os; print(open('log.txt').read(), open('state.json').read(), os.path.exists('out/done'))"
    frozen.write({"a.py": changing, "log.txt": "0", "state.json": "0", "out/done": "yes"})
    frozen.freeze()
    frozen.run("a.py")
    assert frozen.run("-c", reading) == "0+1 5 False\n"


def test_ignored_modules_and_the_users_own_sitecustomize_still_load(frozen, tmp_path):
    frozen.write({".gitignore": "built.py", "pkg/__init__.py": "", "main.py": "import pkg.built"})
    frozen.freeze()
    frozen.write({"pkg/built.py": "print('built')"})
    write(tmp_path / "site/sitecustomize.py", "print('customized')")
    assert frozen.run("main.py", path=[tmp_path / "site"]) == "customized\nbuilt\n"


def add_submodule(checkout, tmp_path):
    write(tmp_path / "lib/core.py", "")
    git(tmp_path / "lib", "init", "-q")
    git(tmp_path / "lib", "add", "-A")
    git(tmp_path / "lib", "commit", "-qm", "Start")
    git(checkout.root, "submodule", "add", "-q", tmp_path / "lib", "vendor/lib")


def test_it_takes_submodules_and_leaves_data_secrets_and_environments(checkout, tmp_path):
    add_submodule(checkout, tmp_path)
    taken = {".gitignore": "data/", "a.py": "", "vendor/lib/new.py": "", "ckpt/tool.py": ""}
    left = {"data/x.txt": "", "last.pt": "\0", ".secrets": "A=b", "ckpt/step.json": "1"}
    checkout.write(taken | left | {"env/pyvenv.cfg": "", "env/lib/x.py": ""})
    (checkout.root / "latest").symlink_to("data/x.txt")
    assert checkout.listed(outputs=["ckpt"]) == {*taken, ".gitmodules", "vendor/lib/core.py"}


def test_a_plain_folder_and_an_ignored_script_are_frozen(checkout):
    files = {".gitignore": "try/", "try/a.py": "", "try/b.py": ""}
    checkout.write(files)
    assert checkout.listed(scripts=["try/a.py"]) == set(files)
    shutil.rmtree(checkout.root / ".git")
    assert checkout.listed() == {".gitignore"}
    assert not (checkout.root / ".git").exists()


def test_too_many_files_are_refused_by_their_folder(checkout, monkeypatch):
    monkeypatch.setattr(code_copy, "_MOST_FILES", 5)
    checkout.write({"a.py": "", **{f"set/images/{n}/x.txt": "" for n in range(6)}})
    with pytest.raises(RoostError, match=r"7 files.* most is in .*/set/images, so list data"):
        checkout.listed()


@pytest.mark.parametrize("has_git", [True, False])
def test_edits_are_noticed_and_outputs_and_touches_are_not(checkout, tmp_path, has_git):
    add_submodule(checkout, tmp_path)
    code = ["a.py", "new/deep/b.py", "conf.yaml", "named.json", "vendor/lib/core.py"]
    other = ["notes.md", "result.json", "ckpt/hparams.yaml", "data/x.txt"]
    checkout.write({".gitignore": "data/", **dict.fromkeys([*code, *other, "same.py"], "1")})
    checkout.write({"gone.py": ""})
    if not has_git:
        shutil.rmtree(checkout.root / ".git")
    root = checkout.root
    write_stamps(root, [root / "a.py"], ["--config=named.json"], [root / "ckpt"], checkout.code)
    assert not changed_files(checkout.code)
    checkout.write({**dict.fromkeys([*code, *other], "22"), "same.py": "1"})
    (root / "gone.py").unlink()
    assert set(changed_files(checkout.code)) == {*code, "gone.py"}
