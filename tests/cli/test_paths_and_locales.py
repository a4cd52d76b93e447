"""Odd folders and locales either work, or Roost says why they cannot."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import roost
from tests.project import ROOST, job, write

ODD = "a b'c\"d$HOME`id`\\N[x]*ë😀,#%j;&(="
LONG = "/".join(["long" * 50] * 5)
NOT_UTF8 = os.fsdecode(b"zo\xeb")
OWN_PYTHON = """
    - uses: actions/checkout@v4
    - run: |
        python -c 'import os, sys; assert sys.prefix.startswith(os.environ["ROOST_JOB_FOLDER"])'
        pip --version && pytest --version
        git log -1 && echo done >> "$TRACE"
"""


def doctor(project, subject, code, **env):
    report = project.roost("doctor", "--json", "--backend", "local", code=code, **env).stdout
    return next(f for f in json.loads(report)["this machine"] if f["subject"] == subject)


def install(folder):
    """A virtualenv with this Roost. Returns its Python."""
    packages = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"
    shutil.copytree(Path(roost.__file__).parent, packages / "roost")
    write(packages / "others.pth", sysconfig.get_path("purelib"))
    base = Path(sys.executable).resolve()
    write(folder / "pyvenv.cfg", f"home = {base.parent}\n")
    (folder / "bin").mkdir()
    (folder / "bin/python3").symlink_to(base)
    return folder / "bin/python3"


@pytest.fixture(scope="module")
def latin1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = f"localedef -i en_US -f ISO-8859-1 {folder}/en_US.ISO-8859-1"
    if subprocess.run(command, shell=True, capture_output=True).returncode:
        pytest.skip("localedef cannot make a Latin-1 locale here")
    return {"LOCPATH": str(folder), "LC_ALL": "en_US.ISO-8859-1"}


@pytest.fixture(params=["C", "latin1"])
def other_locale(request):
    if request.param == "C":
        return {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    return request.getfixturevalue("latin1")


@pytest.mark.parametrize("name", [ODD, LONG], ids=["odd", "long"])
def test_a_job_has_its_own_python_below_an_odd_folder(project, name):
    (folder := project.folder / name).mkdir(parents=True)
    project.root = project.root.rename(folder / "a:repo")
    project.steps(OWN_PYTHON)
    project.run(ROOST_HOME=str(folder / "roost"), TMPDIR=str(folder))
    assert project.trace == ["done"]


def test_the_users_python_may_be_in_an_odd_folder(project):
    python = install(project.folder / ODD)
    project.steps("""
        - run: python -c 'import roost; print(ascii(roost.__file__))' >> "$TRACE"
          env: {LC_ALL: C}
    """)
    project.run(PATH=f"{python.parent}:{project.env['PATH']}")
    assert ascii(ODD)[1:-1] in project.trace[0]


@pytest.mark.parametrize("setting", ["ROOST_HOME", "scratch"])
@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("a:b", 1, "has a colon"),
        ("a\nb", 2, "has a line break"),
        (NOT_UTF8, 2, r"zo\xeb is not a UTF-8 path"),
        ("/".join([LONG] * 4), 2, "too long"),
    ],
    ids=["colon", "line-break", "not-utf8", "too-long"],
)
def test_a_folder_that_cannot_work_is_refused_by_name(project, setting, name, code, words):
    project.steps(OWN_PYTHON)
    project.config('[storage]\nscratch = "$scratch"' if setting == "scratch" else "")
    env = {setting: str(project.folder / name)}
    output = project.roost("run", code=code, **env).output
    assert words in output and f"set {setting}" in output
    assert project.trace == []
    finding = doctor(project, setting, 1, **env)
    assert finding["state"] == "broken" and words in finding["detail"]


@pytest.mark.parametrize("way_out", ["scratch", "link"])
def test_a_home_with_a_colon_has_a_way_out(project, way_out):
    project.steps(f"{OWN_PYTHON}    - run: sudo true || [ $? = 126 ]")
    (home := project.folder / "a:b").mkdir()
    if way_out == "scratch":
        project.config(f'[storage]\nscratch = "{project.folder}/scratch"')
    else:
        (home := project.folder / "link").symlink_to("a:b")
    project.run(ROOST_HOME=str(home))
    assert project.trace == ["done"]
    assert doctor(project, "ROOST_HOME", 0, ROOST_HOME=str(home))["state"] == "ok"


def test_a_link_leads_to_a_home_that_is_not_utf8(project, latin1):
    project.steps(OWN_PYTHON)
    (home := project.folder / NOT_UTF8).mkdir()
    assert "such as a link" in project.roost("run", code=2, HOME=str(home), **latin1).stderr
    (link := project.folder / "link").symlink_to(home)
    project.run(HOME=str(link), ROOST_HOME=f"{link}/roost", **latin1)
    assert project.trace == ["done"]


def test_a_home_where_no_program_can_run_needs_a_scratch_folder(project):
    project.steps(OWN_PYTHON)
    project.roost_home.mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o noexec none "$0" && exec "$@"']
    mount.append(project.roost_home)
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    for scratch in ("", f'[storage]\nscratch = "{project.folder}/scratch"'):
        project.config(scratch)
        for command in (["run", "--env", f"TRACE={project.trace_file}"], ["doctor"]):
            done = subprocess.run(
                [*mount, *ROOST, *command], cwd=project.root, env=project.env, capture_output=True
            )
            expected = (0, False) if scratch else (1, True)
            assert (done.returncode, b"is mounted noexec" in done.stdout) == expected, done.stdout
    assert project.trace == ["done"]


def test_a_space_is_named_when_a_run_fails_and_by_doctor(project):
    home = str(project.folder / "my runs")
    project.steps("- run: echo A=1 >> $GITHUB_ENV")
    assert f"Note: {home}/work has a space" in project.roost("run", code=1, ROOST_HOME=home).output
    assert "it has a space" in doctor(project, "ROOST_HOME", 0, ROOST_HOME=home)["detail"]
    project.steps('- run: echo A=1 >> "$GITHUB_ENV"')
    assert "has a space" not in project.roost("run", ROOST_HOME=home).output


def test_what_is_not_utf8_is_named(project):
    project.steps("- run: ':'")
    assert "the variable TZ is not UTF-8" in project.roost("run", code=2, TZ=NOT_UTF8).output
    project.root = project.root.rename(project.folder / NOT_UTF8)
    assert r"zo\xeb is not a UTF-8 path" in project.roost("run", code=2).output


@pytest.mark.parametrize(("name", "code"), [(ODD, 0), ("a:b", 2)], ids=["odd", "colon"])
def test_training_from_an_odd_installation(project, name, code):
    project.write("train.py", "import roost_stop")
    command = [install(project.folder / name), "-m", "roost", "train", "script", "train.py"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert (done.returncode, b"has a colon" in done.stderr) == (code, bool(code))


def test_names_and_values_are_utf8_in_any_locale(project, other_locale):
    project.write("dé😀/note", "found\n")
    project.steps(
        """
        - uses: actions/checkout@v4
        - run: echo "HANDED=$TITLE $GIVEN" >> "$GITHUB_ENV"
        - name: Zoë 😀
          working-directory: dé😀
          run: cat note >> "$TRACE"; echo "$HANDED" >> "$TRACE"
        - uses: actions/upload-artifact@v4
          with: {name: ë, path: dé😀, if-no-files-found: error}
        """,
        "env: {TITLE: Zoë😀}",
    )
    run = project.run("--env", "GIVEN=é", ROOST_HOME=f"{project.roost_home}ë", **other_locale)
    assert project.trace == ["found", "Zoë😀 é"]
    assert job(run)["steps"][2]["name"] == "Zoë 😀"


def test_a_ranks_arguments_are_utf8_in_any_locale(project, other_locale):
    project.write("train.py", "import os, sys; print(os.fsencode(sys.argv[1]).hex())")
    output = project.roost("train", "script", "train.py", "ë😀", **other_locale).output
    assert "ë😀".encode().hex() in output


def test_steps_do_not_inherit_a_legacy_encoding(project, latin1):
    project.steps('- run: echo "$LANG,$LC_ALL" >> "$TRACE"')
    project.run(**latin1)
    project.run(LANG="de_DE.UTF-8", LC_ALL="C")
    assert project.trace == ["C.UTF-8,", "de_DE.UTF-8,C"]
    assert "yours is ISO-8859-1" in doctor(project, "locale", 0, **latin1)["detail"]
