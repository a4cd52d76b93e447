import hashlib
import html
import io
import re
import zipfile
from pathlib import Path

import pytest

from roost.server.app import ROUTES
from tests.project import wait_until
from tests.server.served import MARKUP


def subjects(runs):
    return [run["subject"] for run in runs]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [MARKUP, "Reach 84", "Reach 110", "Reach 100"]),
        ({"status": "failure"}, [MARKUP]),
        ({"branch": "main"}, ["Reach 110", "Reach 100"]),
        ({"workflow": "Bench", "branch": "<b>slow</b>"}, ["Reach 84"]),
        ({"q": "REACH bench", "limit": 1}, ["Reach 84"]),
        ({"event": "schedule"}, []),
        ({"repository": "other/one"}, []),
    ],
)
def test_runs_are_filtered_newest_first(history, query, expected):
    assert subjects(history.get("/api/runs", **query)) == expected


def test_the_link_header_leads_through_the_pages(history):
    first = history.client.get("/api/runs", params={"limit": 2, "workflow": "Bench"})
    second = history.client.get(first.url.join(first.links["next"]["url"]))
    assert subjects(first.json() + second.json()) == ["Reach 84", "Reach 110", "Reach 100"]
    assert not second.links


def test_a_run_is_what_show_prints(history):
    assert history.get(f"/api/runs/{history.ci}") == history.project.show(history.ci)


def test_a_log_has_sections_lines_matches_and_text(history):
    log = f"/api/runs/{history.ci}/log"
    colours, aside, *_ = history.get(log, job="ci/build")["sections"]
    assert (colours["name"], colours["lines"], colours["status"]) == ("Colours", 5, "success")
    assert colours["groups"] == [{"start": 2, "end": 4, "closed": True}]
    assert (aside["step"], aside["name"], aside["status"]) == ("1.rank-1", "rank-1", None)
    assert colours["script"].startswith("printf 'plain") and aside["script"] == ""
    lines = history.get(f"{log}/lines", job="ci/build", step=1, start=2, count=2)
    assert all(colours["started"] - 0.01 <= line.pop("time") <= colours["ended"] for line in lines)
    assert lines == [
        {"number": 2, "text": "Packages", "mark": "group"},
        {"number": 3, "text": "hidden needle"},
    ]
    found = history.get(f"{log}/search", job="ci/build", q="NEEDLE")
    assert found == {"matches": [{"step": "1", "line": 3}, {"step": "1", "line": 5}], "more": False}
    text = history.client.get(f"{log}/text", params={"job": "ci/build"}).text
    assert "far away\n##[section]Colours rank-1\nfrom the other rank\n" in text
    assert history.get(log, job="ci/publish")["sections"] == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/runs?limit=0", 400),
        ("/api/runs?limit=many", 400),
        ("/api/runs/nothing", 404),
        ("/api/runs/%2e%2e", 404),
        ("/api/runs/a%00b", 404),
        ("/api/runs/RUN/log", 400),
        ("/api/runs/RUN/log?job=nothing", 404),
        ("/api/runs/RUN/log?job=ci/build&attempt=2", 404),
        ("/api/runs/RUN/log/lines?job=ci/build", 400),
        ("/api/runs/RUN/log/lines?job=ci/build&step=1&start=0", 400),
        ("/api/runs/RUN/log/text?job=ci/build&step=../../../run.json", 404),
        ("/api/runs/RUN/log/search?job=ci/build", 400),
        ("/api/runs/RUN/artifacts/%2e%2e/zip", 404),
        ("/api/runs/RUN/cancel", 405),
        ("/api/nothing", 404),
    ],
)
def test_a_bad_request_is_explained_in_json(history, path, status):
    response = history.client.get(path.replace("RUN", history.ci))
    assert response.status_code == status
    assert response.json()["error"]


def test_an_artifact_downloads_whole_or_by_file(history):
    [artifact] = history.get(f"/api/runs/{history.ci}/artifacts")
    assert (artifact["name"], artifact["job"]) == ("my model", "ci/build")
    assert [file["path"] for file in artifact["files"]] == ["a.html", "inner/model.bin"]
    address = f"/api/runs/{history.ci}/artifacts/{artifact['id']}"
    content = history.client.get(f"{address}/zip").content
    assert hashlib.sha256(content).hexdigest() == artifact["digest"]
    archive = zipfile.ZipFile(io.BytesIO(content))
    assert archive.read("inner/model.bin") == b"weights\n"
    page = history.client.get(f"{address}/files/a.html")
    assert page.text == f"{MARKUP}\n"
    assert page.headers["content-type"] == "application/octet-stream"
    assert page.headers["content-disposition"].startswith("attachment;")


def test_artifact_paths_stay_inside_their_folder(project, served):
    project.steps("""
        - run: echo fine > a.txt
        - uses: actions/upload-artifact@v4
          with: {name: files, path: a.txt}
    """)
    run_id = project.run()["id"]
    private = project.write("private/key", "private")
    [folder] = project.roost_home.glob("runs/*/artifacts/*/*/files")
    (folder / "link").symlink_to(private)
    (folder / "linked").symlink_to(private.parent)
    (folder / "loop").symlink_to("loop")
    [artifact] = served.get(f"/api/runs/{run_id}/artifacts")
    assert artifact["files"] == [{"path": "a.txt", "size": 5}]
    address = f"/api/runs/{run_id}/artifacts/{artifact['id']}"
    for path in ("link", "linked/key", "loop", "%2e%2e/about.json", private, "%00", "a" * 999, ""):
        assert served.client.get(f"{address}/files/{path}").status_code == 404, path
    archive = zipfile.ZipFile(io.BytesIO(served.client.get(f"{address}/zip").content))
    assert archive.namelist() == ["a.txt"]


def test_throughput_is_a_series_over_commits_without_malformed_records(history):
    [series] = history.get("/api/throughput")
    assert (series["name"], series["unit"]) == ("net", "images/s")
    points = [(point["value"], point["base"]) for point in series["points"]]
    assert points == [(100, True), (110, True), (84, False)]
    assert len(history.get("/api/throughput", branch="main")[0]["points"]) == 2


def test_a_slurm_job_is_listed_with_its_node_and_gpus(slurm, project, served):
    project.steps("- run: sleep 600", "runs-on: [self-hosted, gpus=2]")
    run_id = project.run("--backend", "slurm", "--detach")["id"]
    [job] = wait_until(lambda: served.get("/api/gpus")["running"])
    assert (job["run"], job["backend"], job["gpus_wanted"]) == (run_id, "slurm", 2)
    page = served.get("/gpus")
    assert job["node"] and f"on {job['node']}" in page and "GPU 0, 1" in page
    assert job["slurm_job"].isdigit() and f"Slurm job {job['slurm_job']}" in page


def test_a_hold_shows_on_the_gpus_page_and_a_resumed_run_is_marked(backend, project, served):
    project.config(f'[gpus]\ndevices = ["0"]\nleases = "{project.folder}/leases"')
    project.steps("- run: 'true'\n- run: 'false'", "runs-on: [self-hosted, gpu]")
    first = project.run("--backend", backend, "--hold", "10m", code=1)["id"]
    project.roost("resume", code=1)
    [job], resumed = served.get("/api/gpus")["held"], served.get("/api/runs")[0]
    assert (job["run"], job["backend"], job["gpus"]) == (resumed["id"], backend, ["0"])
    assert "On hold" in served.get("/gpus") and job["held_until"] > resumed["ended"]
    assert resumed["resumed_from"] == first and ">resumed<" in served.get("/")
    assert "Only a new run proves a pass" in served.get(f"/runs/{resumed['id']}")
    project.roost("cancel")
    assert served.get("/api/gpus")["held"] == [] and "On hold" not in served.get("/gpus")


def test_a_damaged_run_is_left_out_and_explained(project, served):
    project.steps("- run: 'true'")
    whole, damaged = project.run()["id"], project.run()["id"]
    (project.roost_home / "runs" / damaged / "run.json").write_text("{")
    assert [run["id"] for run in served.get("/api/runs")] == [whole]
    page = served.client.get(f"/runs/{damaged}")
    assert page.status_code == 422 and "roost prune removes it" in page.text


def test_a_known_entry_that_cannot_be_read_is_reported(project, served):
    project.steps("- run: 'true'")
    run_id = project.run()["id"]
    assert "lacks a part of the run" not in served.get(f"/runs/{run_id}")
    journal = project.roost_home / "runs" / run_id / "journal.jsonl"
    concluded = '"key":"ci/a","status":'
    journal.write_text(journal.read_text().replace(f'{concluded}"success"', f"{concluded}7"))
    [line] = served.get(f"/api/runs/{run_id}")["unreadable"]
    assert line.startswith(f"{journal}:3: cannot read JobConcluded: ") and "$.status" in line
    for page in (f"/runs/{run_id}", f"/runs/{run_id}/jobs/ci/a"):
        assert f"This page lacks a part of the run. {line}" in html.unescape(served.get(page))


def test_the_manual_has_every_route():
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    routes = {
        f"{method} " + re.sub(r"{(\w+)}", lambda name: name[1].upper(), route.path_format)
        for route in ROUTES
        if route.path.startswith("/api/")
        for method in route.methods - {"HEAD"}
    }
    assert set(re.findall(r"^\| `(\w+ /api/[^`]*)`", manual, re.MULTILINE)) == routes
