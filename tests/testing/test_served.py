"""Verdicts in a pull request's comment and on the dashboard, and who may influence or see them."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from starlette.requests import Request

from roost.server.principals import Principal
from roost.server.routes.tests import ROUTES
from roost.store.home import Home
from roost.store.testing.ranking import rankings
from roost.store.testing.trials import all_trials
from roost.store.testing.verdicts import failed_tests
from roost.store.view import RunView
from tests.ci.conftest import github, site  # noqa: F401
from tests.ci.serving import ended_runs
from tests.project import GATE, job, wait_until
from tests.server.conftest import browser, page, visit  # noqa: F401
from tests.server.served import MARKUP, Served
from tests.testing.reports import WRITES_REPORT, report, verdicts

HOSTILE = f"@team `` ` [a](//b) {MARKUP} #1"
COPIES_REPORT = """
    on: [push, pull_request, pull_request_target]
    jobs:
      a:
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v4
          - run: cp report.txt junit.xml; ! grep -q "<failure" junit.xml
"""


def judged(run):
    return {test.id[7:]: test.verdict for test in failed_tests(run, run.jobs).get("ci/a", ())}


def listed_for(project, principal):
    """What /api/tests gives them."""
    app = SimpleNamespace(
        state=SimpleNamespace(roost=SimpleNamespace(home=Home(project.roost_home)))
    )
    scope = {"type": "http", "app": app, "user": principal, "query_string": b"", "path_params": {}}
    [route] = [route for route in ROUTES if route.path == "/api/tests"]
    with ThreadPoolExecutor() as thread:  # Playwright may have an event loop in this one.
        return json.loads(thread.submit(asyncio.run, route.endpoint(Request(scope))).result().body)


def test_the_comment_leads_with_new_failures_whose_text_stays_text(site, project):  # noqa: F811
    project.workflow(COPIES_REPORT.replace(", pull_request_target", ""))
    project.workflow("on: pull_request\njobs: {b: {runs-on: x, steps: [run: ':']}}", "a.yml")
    project.write("report.txt", report("k", "n"))
    site.start()
    site.push()
    ended_runs(project, 1)
    project.write("report.txt", report(["k", HOSTILE], message=f"```\n# {HOSTILE}\n\n```"))
    site.push_pull()
    site.settle()
    text = site.comment_text()
    assert text.index("**1 new failure**") < text.index("**1 known failure**") < text.index("| Job")
    html = MarkdownIt().render(text.partition("| Job")[0])
    assert html.count("<pre>") == 1 and html.count("<a ") == 1 and "<img" not in html
    outside_code = [part.partition("</code>")[2] for part in html.split("<code>")]
    assert "@team" in html and "@" not in "".join(outside_code)

    # A local run of the same name has a history of its own.
    project.git("checkout", "-qb", "local")
    name = ended_runs(project, 2)[0].record.event.repository
    local = project.run("ci.yml", "--repository", name, code=1)
    assert set(verdicts(job(local)).values()) == {"unknown"}
    assert len(json.loads(project.roost("tests", "--json").stdout)) == 2
    mirrors = {ended_runs(project, 3)[0].record.directory: name}
    [seen] = listed_for(project, Principal(roles={name: "viewer"}, mirrors=mirrors))
    assert seen["directory"] is None and [test["id"] for test in seen["known"]] == ["suite::k"]
    assert listed_for(project, Principal(roles={"an/other": "viewer"}, mirrors=mirrors)) == []


def test_the_comment_takes_in_a_run_of_the_base_that_ends_later(site, project):  # noqa: F811
    project.workflow(f"""
        on: [push, pull_request]
        env: {{TRACE: "{project.trace_file}"}}
        jobs:
          a:
            runs-on: ubuntu-latest
            steps:
              - {{if: github.event_name == 'push', run: '{GATE}'}}
              - uses: actions/checkout@v4
              - run: cp report.txt junit.xml; false
    """)
    project.write("report.txt", report("k"))
    site.start()
    site.push()
    site.push_pull()
    wait_until(lambda: "1 failure of unknown origin" in str(site.github.comments))
    project.release()
    site.settle()
    assert "**1 known failure**" in site.comment_text()


@pytest.mark.parametrize("kind", ["a fork's", "pull_request_target"])
def test_a_strangers_code_makes_no_test_flaky_or_known(project, kind):
    project.workflow(WRITES_REPORT)
    project.commit()
    home = Home(project.roost_home)
    reports = (report("k", "n"), report("n", "k"))
    base, other = (home.run(project.run(f"--env=REPORT={r}", code=1)["id"]) for r in reports)
    # The second run has the first one's tree and branch, and becomes a stranger's.
    record = other.read_record()
    payload = record.event.payload | {"pull_request": {"number": 7, "head": {"sha": "f" * 40}}}
    record = replace(record, event=replace(record.event, payload=payload))
    if kind == "a fork's":
        other.write_record(replace(record, options=replace(record.options, trusted=False)))
    else:
        other.write_record(replace(record, event=replace(record.event, name=kind)))
    (home.root / "catalogues/trials.jsonl").unlink()
    assert judged(RunView.read(base)) == {"k": "unknown"}
    assert judged(RunView.read(other)) == {"n": "flaky" if kind == "a fork's" else "new"}
    [ranking] = rankings(home, all_trials(home), 10)
    assert not ranking.flakiest and [test.id for test in ranking.known] == ["suite::k"]


def test_the_pages_show_failures_as_text_and_fit_a_phone(project, page, visit):  # noqa: F811
    project.workflow(WRITES_REPORT)
    known = "k" * 150 + MARKUP
    sha = project.commit()
    project.run(f"--env=REPORT={report([known], 'fn', MARKUP)}", code=1)
    project.git("checkout", "-qb", "topic")
    project.write("code", "an edit")
    project.run(f"--env=REPORT={report([known, 'n'], 'f')}", code=1)
    run = project.run(f"--env=REPORT={report([known, 'f', 'n'], '', MARKUP)}", code=1)
    page.set_viewport_size({"width": 375, "height": 700})
    fits = (
        "document.documentElement.scrollWidth <= innerWidth && !document.querySelector('.injected')"
    )
    with Served(project) as served:
        visit(served, f"/runs/{run['id']}")
        titles = page.locator("main .card h2").all_inner_texts()
        assert titles[:3] == ["1 new failure", "1 known failure", "1 flaky failure"]
        assert page.inner_text("#tests-new pre") == MARKUP and page.evaluate(fits)
        page.goto(f"{served.url}/tests")
        assert known in page.inner_text(".known") and sha[:7] in page.inner_text(".known")
        assert "suite::f\nFlaked in 1 of 3 runs" in page.inner_text(".flakiest")
        assert page.evaluate(fits)
        page.goto(f"{served.url}/tests?repository=an/other")
        page.select_option("[name=repository]", run["repository"])
        page.wait_for_selector(".known")
        page.select_option("[name=repository]", "")
        page.wait_for_selector("[name=repository]", state="detached")
        page.go_back()
        assert page.input_value("[name=repository]") == run["repository"]
        [ranking] = served.get("/api/tests", limit=1)
        assert len(ranking["slowest"]) == 1 and ranking["known"][0]["first_failing_commit"] == sha
        assert served.get("/api/tests", repository="an/other") == []
