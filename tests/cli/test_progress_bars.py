import io
import subprocess

import pytest

from roost.cli.display.lines import LineDisplay
from roost.store.home import Home
from roost.store.view import RunView
from tests.project import ROOST


def test_a_bar_is_one_line_whose_updates_keep_the_jobs_name(project):
    project.steps(r"- run: printf '\rbar 1\rbar 2\rbar 3\nnext\r\n'; exit 1")
    project.run(code=1)
    logs = subprocess.run([*ROOST, "logs", "last"], env=project.env, capture_output=True).stdout
    assert b"\n[a] \r[a] bar 1\r[a] bar 2\r[a] bar 3\n[a] next\n" in logs
    shown = [line.strip(" │|") for line in project.roost("show").stdout.splitlines()]
    assert [line for line in shown if line.startswith("bar")] == ["bar 3"]


@pytest.mark.parametrize(("term", "is_erased"), [("xterm", True), ("dumb", False)])
def test_an_update_erases_the_last_only_on_a_terminal_that_can(
    project, monkeypatch, term, is_erased
):
    project.steps(r"- run: printf 'a long bar\rshort\n'")
    run = RunView.read(Home(project.roost_home).run(project.run()["id"]))
    terminal = io.TextIOWrapper(io.BytesIO())
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", term)
    LineDisplay(terminal).update(run.jobs)
    assert (b"\x1b[Kshort" in terminal.buffer.getvalue()) == is_erased
