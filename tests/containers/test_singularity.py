"""`singularity` as another name for Apptainer."""

import os

from roost.executors.container.runtimes import available_runtimes
from tests.containers.pieces import container
from tests.project import write
from tests.real_parts import program

# SingularityCE's differences, over the real Apptainer: its name, variables and flags.
SINGULARITY_CE = """
    #!/bin/bash
    [ "$1" != --version ] || {{ echo singularity-ce version {version}; exit; }}
    [[ "$*" != *--ignore-fakeroot-command* ]] || exit 255
    unset ${{!APPTAINER@}}
    for name in ${{!SINGULARITY@}}; do export "APPTAINER${{name#SINGULARITY}}=${{!name}}"; done
    unset ${{!SINGULARITY@}}
    for word; do
      shift; set -- "$@" "$word"
      [ "$word" != --fakeroot ] || set -- "$@" --ignore-fakeroot-command
    done
    PATH=$PATH:{folder} exec {folder}/apptainer "$@"
"""


def put_singularity_ce(folder, version):
    real = os.path.dirname(program("apptainer", "apptainer"))
    write(folder / "singularity", SINGULARITY_CE.format(version=version, folder=real)).chmod(0o755)


def test_the_setting_and_the_flag_take_the_name_for_apptainer(apptainer):
    apptainer.runtime = "singularity"
    apptainer.config()
    apptainer.steps("- run: grep bob /etc/passwd", container(apptainer))
    assert "Containers run on apptainer 1." in apptainer.roost("run").output
    assert "bob:x:1234" in apptainer.roost("run", "--containers", "singularity").output


def test_singularity_itself_is_found_and_given_its_own_variables(apptainer, private_image):
    put_singularity_ce(apptainer.folder / "bin", "4.1.5-jammy")
    apptainer.env["PATH"] = f"{apptainer.folder}/bin:/usr/bin:/bin"
    apptainer.steps(
        f"""
        - run: echo "root is $(id -u)"; test ! -e /added
        - uses: docker://{apptainer.site.image()}
          with: {{args: env, word: passed}}
        """,
        f"container: {{image: '{private_image}', credentials: {{username: ada, password: open-sesame}}}}",
    )
    adds = {"SINGULARITY_BIND": f"{apptainer.shared}:/added"}
    output = apptainer.roost("run", **adds).output
    assert "Containers run on singularity 4.1.5-jammy" in output
    assert "root is 0" in output
    assert "INPUT_WORD=passed" in output


def test_an_old_singularity_is_refused_by_its_version(tmp_path):
    put_singularity_ce(tmp_path, "3.8.7")
    reasons = [runtime.reason for runtime in available_runtimes({"PATH": str(tmp_path)})]
    assert "it is version 3.8.7, and Roost needs 3.11.4 or later" in reasons
