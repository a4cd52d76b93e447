import subprocess

from tests.project import ROOST


def test_a_bar_is_one_line_whose_updates_keep_the_jobs_name(project):
    project.steps(r"- run: printf '\rbar 1\rbar 2\rbar 3\nnext\r\n'; exit 1")
    project.run(code=1)
    logs = subprocess.run([*ROOST, "logs", "last"], env=project.env, capture_output=True).stdout
    assert b"\n[a] \r[a] bar 1\r[a] bar 2\r[a] bar 3\n[a] next\n" in logs
    shown = [line.strip(" │|") for line in project.roost("show").stdout.splitlines()]
    assert [line for line in shown if line.startswith("bar")] == ["bar 3"]
