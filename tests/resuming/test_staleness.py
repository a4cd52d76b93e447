"""When a resume goes back to an earlier step, and when it need not."""

from pathlib import Path

import pytest

from roost.worker.resuming.named_files import EditedFiles
from roost.worker.runtime.traces import Mention
from tests.project import job
from tests.resuming.steps import CHECKOUT, TEST, failing, fix, notices, resume, says, write_package

CHECK = "- {name: Test, run: python tests/check.py}"
PIP = "pip install --quiet --no-index --disable-pip-version-check"


def test_an_edit_to_an_installed_package_reaches_the_test_and_one_to_the_test_is_quick(project):
    write_package(project)
    failing(project, says("before"), says("install", f"{PIP} ."), says("after"), CHECK)
    project.write("tests/check.py", "import lib.added\nassert lib.ANSWER == 3\n")
    project.write("train.py", "")
    resume(project, code=1)
    assert project.trace == []
    project.write("lib/__init__.py", "ANSWER = 3\n")
    resume(project, code=1)
    assert project.trace == ["install", "after"]
    project.write("lib/added.py", "")
    assert notices(job(resume(project))) == [
        'Going back to "install", because it installed a copy of the package that lib/added.py '
        "belongs to."
    ]


def test_a_copy_in_a_target_folder_is_replaced(project):
    write_package(project)
    check = "- run: PYTHONPATH=vendor python tests/check.py"
    failing(project, says("install", f"{PIP} --target vendor ."), check)
    project.write("lib/__init__.py", "ANSWER = 2\n")
    resume(project)
    assert project.trace == ["install"]


def test_an_editable_install_is_reused(project):
    write_package(project)
    failing(project, says("install", f"{PIP} -e ."), CHECK)
    project.write("lib/__init__.py", "ANSWER = 2\n")
    resume(project)
    assert project.trace == []


def test_a_wheel_is_built_again_and_the_failed_step_installs_it_over_the_same_version(project):
    write_package(project)
    build = says(
        "build", 'mkdir -p dist; python -c "import backend; backend.build_wheel(\\"dist\\")"'
    )
    failing(project, build, says("install", f"{PIP} dist/*.whl; python tests/check.py"))
    project.write("lib/__init__.py", "ANSWER = 2\n")
    resume(project)
    assert project.trace == ["build", "install"]


def test_it_refuses_a_package_that_another_job_built(project):
    write_package(project)
    project.workflow(f"""
        on: push
        jobs:
          build:
            runs-on: linux
            steps:
              {CHECKOUT}
              - run: python -c 'import backend; backend.build_wheel(".")'
              - {{uses: actions/upload-artifact@v4, with: {{path: '*.whl'}}}}
          a:
            runs-on: linux
            needs: build
            steps:
              {CHECKOUT}
              - uses: actions/download-artifact@v4
              - run: {PIP} artifact/*.whl
              {CHECK}
    """)
    project.run(code=1)
    project.write("lib/__init__.py", "ANSWER = 2\n")
    assert "was built by another job" in job(resume(project, code=1))["reason"]


@pytest.mark.parametrize(
    ("step", "edited", "reason"),
    [
        ("- {name: It, run: sh setup.sh}", "data/needs.txt", "it reads data/needs.txt"),
        ("- {name: It, run: cat $FILE}", "data/needs.txt", "it reads data/needs.txt"),
        ("- {name: It, if: \"hashFiles('**/*.lock')\", run: ':'}", "new.lock", "it reads new.lock"),
        ("- {name: It, uses: ./action}", "action/action.yml", "it reads action/action.yml"),
        ("- {name: It, uses: ./action}", "data/needs.txt", "it reads data/needs.txt"),
        ("- {name: It, run: 'sleep .1; date >> $(echo nrev | rev)'}", "vern", "it changed vern"),
        ("- {name: It, run: 'sleep 600 >&- 2>&- &'}", "other", "it left sleep running"),
        ("- {name: It, background: true, run: ':'}", "other", "it was still running"),
    ],
)
def test_it_goes_back_to_a_step_whose_results_are_stale(project, step, edited, reason):
    project.write("setup.sh", "cat data/needs.txt\n")
    project.write("data/needs.txt", "")
    project.write("vern", "")
    action = "runs: {using: composite, steps: [{shell: sh, run: cat data/needs.txt}]}\n"
    project.write("action/action.yml", action)
    failing(project, says("before"), step, says("after"), TEST, job="env: {FILE: data/needs.txt}")
    fix(project)
    with open(project.root / edited, "a") as file:
        file.write("# edited\n")
    (notice,) = notices(job(resume(project)))
    assert notice.startswith(f'Going back to "It", because {reason}')
    assert project.trace == ["after", "test right"]


def test_a_change_to_a_steps_text_counts_and_one_to_its_layout_does_not(project):
    failing(project, says("first"), says("second"), TEST)
    moved = '# A comment.\n- name: first\n  run: "echo first >> $TRACE; "'
    project.steps("\n".join([CHECKOUT, moved, says("second", ":"), TEST]))
    resume(project, code=1)
    assert project.trace == ["second", "test wrong"]
    project.steps("\n".join([CHECKOUT, moved, says("second", ":"), TEST]), "env: {NEW: one}")
    resume(project, code=1)
    assert project.trace == ["first", "second", "test wrong"]


def test_a_checkout_that_a_step_has_moved_is_made_again(project):
    commit = says("commit", "git -c user.name=a -c user.email=a@b commit -qm x --allow-empty")
    failing(project, commit, TEST)
    fix(project)
    assert "a later step has moved it" in notices(job(resume(project)))[0]
    assert project.trace == ["commit", "test right"]


@pytest.mark.parametrize(
    ("script", "edit", "is_named"),
    [
        ("pip install -r requirements/dev.txt", "requirements/dev.txt", True),
        ("pip install --requirement=./dev.txt", "dev.txt", True),
        ("cd app && pip install -r dev.txt", "app/dev.txt", True),
        ("cat '/w/my notes.txt'", "my notes.txt", True),
        ("cp -r src /opt", "src/a/b.py", True),
        ("cp -r . /opt", "b.py", True),
        ("python -m tools.generate", "tools/generate.py", True),
        ("make -j4", "csrc/kernel.cu", True),
        ("uv sync", "uv.lock", True),
        ("cat conf/*.yml", "conf/a.yml", True),
        ("cd app && pip install -r dev.txt", "app/test_a.py", False),
        ("pip install '.[tests]'", "tests/test_a.py", False),
        ("pip install -e ./app", "app/a.py", False),
        ("echo preparing tests  # for tests", "tests/test_a.py", False),
        ("apt-get install make cmake", "kernel.cu", False),
        ("ruff check .", "a.py", False),
        ("ls .. / *", "a.py", False),
    ],
)
def test_which_files_a_script_names(script, edit, is_named):
    found = EditedFiles([edit], "/w", Path("/nowhere")).named_in([Mention(script, "/w")])
    assert found == (edit if is_named else "")
