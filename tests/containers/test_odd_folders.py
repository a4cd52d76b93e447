"""Containers whose folders on the host have odd names."""

import pytest

from tests.containers.pieces import container


def run_below(project, name, code=0):
    project.env["ROOST_HOME"] = str(project.folder / name)
    project.write("note.txt", "from the checkout\n")
    project.steps(
        """
        - uses: actions/checkout@v4
        - run: cp note.txt "$HOME/copy"; cp "$HOME/copy" /in-the-image; cat /in-the-image
        """,
        container(project),
    )
    return project.roost("run", code=code).output


def test_a_long_path_with_spaces_will_do(boxed):
    name = "lë_$ng" if boxed.runtime == "enroot" else "lë $ng"
    assert "[a] from the checkout" in run_below(boxed, "/".join([name * 30] * 3))


def test_an_engine_takes_any_character(engine):
    assert "[a] from the checkout" in run_below(engine, "a:b'c\"d\\e,f=")


@pytest.mark.parametrize(
    ("name", "words"),
    [("a:b", "path has ':'"), ("a,b", "path has ','"), ("a'b", "with ' in its path")],
)
def test_apptainer_names_the_character_that_it_cannot_take(apptainer, name, words):
    assert words in run_below(apptainer, name, code=1)


def test_enroot_names_the_character_that_it_cannot_take_and_takes_others(enroot):
    assert "path has ' '" in run_below(enroot, "a b", code=1)
    assert "with ' in its path" in run_below(enroot, "a'b", code=1)
    assert "[a] from the checkout" in run_below(enroot, 'a:b"c,d=')
