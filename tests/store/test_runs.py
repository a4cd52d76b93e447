import json
import os
import shutil
from pathlib import Path

from tests.project import statuses, wait_until, write


def test_a_torn_last_line_and_a_corrupt_summary_are_passed_over(project):
    project.steps("- run: echo kept")
    folder = project.roost_home / "runs" / project.run()["id"]
    project.roost("runs")
    for file in (folder / "journal.jsonl", folder / "summary.json", *folder.rglob("events.jsonl")):
        with file.open("ab") as opened:
            opened.write(b'{"type":"JobConcl\xff')
    assert statuses(project.show()) == {"a": "success"}
    assert "success" in project.roost("runs").stdout
    assert "[a] kept" in project.roost("logs").stdout


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_keys_and_kinds_of_a_later_release_are_passed_over(project):
    project.steps("- run: exit 1")
    run = project.run(code=1)
    folder = project.roost_home / "runs" / run["id"]
    journal, spec = folder / "journal.jsonl", folder / "jobs/ci+a/1.json"
    for file in (journal, spec):
        rewrite(file, '"runner":{', '"runner":{"reservation":"night",')
    rewrite(spec, '"host":{}', '"host":{"fixed-path":true}')
    journal.write_text('{"type":"JobMoved","key":"ci/a"}\n' + journal.read_text())
    shown = project.roost("show", "--json")
    assert (json.loads(shown.stdout), shown.stderr) == (run, "")
    assert project.roost("shell", "-c", "echo $RUNNER_NAME").stdout == "local\n"


def test_a_known_entry_that_cannot_be_read_is_reported(project):
    project.steps("- run: echo kept")
    folder = project.roost_home / "runs" / project.run()["id"]
    journal, events = folder / "journal.jsonl", folder / "jobs/ci+a/1/events.jsonl"
    rewrite(journal, '"key":"ci/a","status":"success"', '"key":"ci/a","status":7')
    rewrite(events, '"cpu_seconds"', '"seconds"')
    shown = project.roost("show", "--json")
    first, second = json.loads(shown.stdout)["unreadable"]
    assert first.startswith(f"{journal}:3: cannot read JobConcluded: ") and "$.status" in first
    assert second.startswith(f"{events}:7: cannot read Cleared: ") and "cpu_seconds" in second
    assert shown.stderr == f"roost: warning: {first}\nroost: warning: {second}\n"
    logs = project.roost("logs")
    assert "[a] kept" in logs.stdout and first in logs.stderr
    project.roost("runs")
    assert not (folder / "summary.json").exists()


def test_a_run_of_a_newer_format_is_refused_and_never_pruned(project):
    project.steps("- run: ':'")
    record = project.roost_home / "runs" / project.run()["id"] / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 999}))
    assert "newer Roost" in project.roost("show", code=2).output
    project.roost("prune", "--all")
    assert record.exists()


def test_prune_keeps_what_it_is_told_and_what_is_running(project):
    project.steps("- run: until [ ${{ vars.GO }} ]; do sleep 0.1; done; exit 1")
    running = project.run("--detach")["id"]
    wait_until((project.roost_home / "work" / running).exists)
    ids = [project.run("--var", "GO=1", code=1)["id"] for _ in range(2)]
    assert f"Would delete run {ids[0]}" in project.roost("prune", "--keep", "1", "-n").stdout
    assert len(os.listdir(project.roost_home / "runs")) == 3
    project.roost("prune", "--keep", "1")
    for folder in ("runs", "work"):
        assert sorted(os.listdir(project.roost_home / folder)) == [running, ids[1]]


def test_workspaces_are_pruned_to_their_budget_as_new_ones_end(project):
    scratch = project.folder / "scratch"
    project.config(f'[storage]\nruns-budget = "3M"\nscratch = "{scratch}"')
    project.steps("- run: head -c 1200000 /dev/zero > big; exit 1")
    ids = [project.run(code=1)["id"] for _ in range(2)]
    os.utime(project.roost_home / "pruned", (0, 0))
    ids.append(project.run(code=1)["id"])
    assert sorted(os.listdir(project.roost_home / "runs")) == ids
    assert sorted(os.listdir(scratch)) == ids[1:]


def test_a_run_stored_in_format_1_opens_whole(project):
    shutil.copytree(Path(__file__).with_name("format-1"), project.roost_home)
    run = project.show()
    assert statuses(run) == {"build (small)": "success", "test": "failure", "deploy": "skipped"}
    build = run["jobs"][0]
    assert build["outputs"] == {"answer": "42"}
    assert [step["status"] for step in build["steps"]] == ["success", "success"]
    assert build["annotations"][0]["message"] == "careful"
    assert build["records"][0]["data"]["value"] == 12.5
    assert "# Built" in project.roost("show").stdout
    assert "[test] broken" in project.roost("logs").stdout
    assert project.roost("logs", "--rank", "1").stdout == "from rank one\n"
    assert "model  1 file" in project.roost("artifacts").stdout
    assert f"{run['id']}  failure" in project.roost("runs").stdout


def test_prune_removes_the_secrets_of_a_run_that_was_killed_before_it_was_stored(project):
    old, new = (project.roost_home / "secrets" / f"2026010{day}-000000-abcdef" for day in (1, 2))
    draft = project.roost_home / "runs" / ".abcdef.tmp"
    for folder in (old, new, draft):
        write(folder / "run", "{}")
    for folder in (old, draft):
        os.utime(folder, (0, 0))
    project.roost("prune")
    assert [path.exists() for path in (old, new, draft)] == [False, True, False]
