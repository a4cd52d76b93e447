"""Resuming, holding and preparing a job that has a container, on real runtimes."""

import ensurepip
import shutil
import signal
from pathlib import Path

from roost.store.holds import Holds
from roost.store.home import Home
from tests.containers.sandbox import only_on
from tests.containers.test_services import web_service
from tests.ports import free_port
from tests.project import job, wait_until
from tests.real_parts import missing
from tests.resuming.steps import (
    CHECKOUT,
    closed_nodes,
    failing,
    fix,
    index_with,
    notices,
    resume,
    reused,
    write_package,
)

INSTALL = """- name: Install
  run: echo layer > /usr/local/left; echo temporary > /tmp/left; rm /bin/yes; echo 1 >> /count"""
TEST = """- name: Test
  run: |
    echo "got $(cat /usr/local/left /tmp/left /count | xargs) $(ls /bin/yes 2>/dev/null)."
    echo 2 >> /count; grep -qx right answer"""


def log(project):
    return project.roost("logs").stdout


def with_pip(project):
    """The job's keys for an image with Python, and the command of a real pip in it."""
    wheels = [*Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")]
    wheels += Path("/usr/share/python-wheels").glob("pip-*.whl")
    if not wheels:
        missing("this Python has no wheel of pip")
    shutil.copy(wheels[0], project.shared / "pip.whl")
    volumes = f"['{project.shared}:/shared']"
    keys = f"container: {{image: '{project.site.image('python_without_tar')}', volumes: {volumes}}}"
    return keys, "python3 /shared/pip.whl/pip install --root-user-action=ignore"


def test_the_containers_own_files_are_there_at_each_resume_and_in_a_shell(boxed):
    failing(boxed, INSTALL, TEST, job=f"container: {boxed.site.image()}")
    assert reused(job(resume(boxed, code=1))) == ["Run actions/checkout@v4", "Install"]
    assert boxed.roost("shell", "-c", "cat /usr/local/left").stdout == "layer\n"
    fix(boxed)
    resume(boxed)
    assert "got layer temporary 1 2 2 ." in log(boxed)
    assert boxed.site.leftovers() == boxed.site.processes_with(boxed.folder.name) == []


@only_on("podman")
def test_all_steps_run_again_if_the_containers_files_are_lost(boxed):
    failing(boxed, INSTALL, TEST, job=f"container: {boxed.site.image()}")
    (layer,) = boxed.roost_home.glob("work/*/*/*/containers/layer.tar")
    layer.unlink()
    fix(boxed)
    assert "changed in the container is lost" in notices(job(resume(boxed)))[0]
    assert "got layer temporary 1 ." in log(boxed)


def test_a_hold_keeps_the_container_and_its_services_and_without_it_they_start_again(boxed):
    port = free_port()
    keys = web_service(boxed, port, first="cat /proc/sys/kernel/random/uuid > /tmp/index.html")
    ask = f'echo "service $(wget -qO- web:{port})"'
    test = f"- name: Test\n  run: {ask}; cat /usr/local/left; sleep 600 >&- 2>&- & grep -qx right answer"
    keys += f"    container: {boxed.site.image()}"

    def service():
        return next(line[4:] for line in log(boxed).splitlines() if "] service " in line)

    failing(boxed, INSTALL, test, job=keys, options=("--hold", "10m"))
    first = service()
    assert len(reused(job(resume(boxed, code=1)))) == 2
    assert service() == first == boxed.roost("shell", "-c", ask).stdout.strip()
    assert boxed.site.processes_with("sleep 600") == []
    boxed.roost("cancel")
    assert boxed.site.leftovers() == boxed.site.processes_with(boxed.folder.name) == []
    assert len(reused(job(resume(boxed, code=1)))) == 2
    assert service() != first
    fix(boxed)
    resume(boxed)
    assert "[a] layer" in log(boxed)
    wait_until(lambda: not boxed.site.processes_with(boxed.folder.name))
    assert boxed.site.leftovers() == []


@only_on("podman", "enroot")
def test_a_cancel_removes_the_services_of_a_hold_whose_keeper_was_killed(boxed):
    failing(boxed, "- run: exit 1", job=web_service(boxed, free_port()), options=("--hold", "10m"))
    keeper = Holds(Home(boxed.roost_home)).read()[0].claim.keeper
    keeper.signal(signal.SIGKILL)
    wait_until(lambda: not keeper.is_alive())
    assert boxed.site.processes_with(boxed.folder.name)
    boxed.roost("cancel")
    wait_until(lambda: not boxed.site.processes_with(boxed.folder.name), 20)
    assert boxed.site.leftovers() == []


@only_on("podman", "apptainer")
def test_an_edit_reaches_a_package_that_pip_copied_into_an_image_without_tar(boxed):
    write_package(boxed)
    keys, pip = with_pip(boxed)
    install = f"- {{name: Install, run: {pip} -q --no-index --no-build-isolation .}}"
    failing(boxed, install, "- run: python3 tests/check.py", job=keys)
    boxed.write("lib/__init__.py", "ANSWER = 2\n")
    assert 'Going back to "Install"' in notices(job(resume(boxed)))[0]


def test_apptainer_is_prepared_for_nodes_that_cannot_reach_the_index(slurm, apptainer):
    apptainer.env["SLURM_CONF"] = str(slurm)
    apptainer.config(closed_nodes(apptainer, apptainer.site.python))
    keys, pip = with_pip(apptainer)
    with index_with(apptainer.folder / "index", "needed") as index:
        apptainer.steps(
            f"""
            {CHECKOUT}
            - {{name: Install, run: {pip} {index} needed}}
            - run: |
                ! {pip} {index} --force-reinstall needed || exit 1
                python3 -c 'import needed; print(needed.WORD, needed.__file__)'
            """,
            keys,
        )
        assert job(apptainer.run())["slurm_job"]
    assert "[a] installed /usr/" in log(apptainer)
